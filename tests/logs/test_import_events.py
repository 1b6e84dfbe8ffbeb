import json
from dataclasses import replace

import pandas as pd
import pytest

import tracekit
from tracekit import TracekitError
from ways_in import make_corpus, traces, write_jsonl

HEADER = "id,time_ms,text,is_final\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, name="log.csv", **options):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return tracekit.import_logs(name, **options).attrs["summary"]


def test_the_last_final_is_no_partial_and_times_are_put_in_order():
    summary = load(HEADER + "a,900,call my mum,1\nb,5,lost,0\na,600,call my,1\na,300,call,0\n")
    assert (summary["imported"], summary["without_final"]) == (1, 1)
    trace = traces("run")["a"]
    assert trace.partials == ((300, "call", None), (600, "call my", None))
    assert (trace.final, trace.speech, trace.speech_end_ms) == ("call my mum", None, None)


def test_any_row_may_describe_the_turn(tmp_path):
    rows = [
        {"id": 7, "time_ms": 300, "text": "да", "speaker": "s", "site": "north"},
        {"id": 7, "time_ms": None, "text": "Да.", "is_final": True, "language": "ru-RU", "speech_end_ms": 280},
    ]
    tracekit.import_logs(write_jsonl(tmp_path / "log.jsonl", rows))
    trace = traces("run")["7"]
    assert (trace.speaker, trace.language, trace.speech_end_ms) == ("s", "ru", 280)
    assert (trace.extra, trace.final) == ({"site": "north"}, "Да.")


def test_unusual_columns_are_named_by_flag(tmp_path, cli):
    (tmp_path / "log.csv").write_text("turn,at,hyp,is_final\na/b,300,hi,no\na/b,600,Hi.,yes\n")
    cli("import", "log.csv", "--column", "id=turn", "--column", "time_ms=at", "--column", "text=hyp")
    assert traces("run")["a/b"].final == "Hi."


@pytest.mark.parametrize(
    "rows, message",
    [
        ("a,300,x,0\na,600,x y,1\na,300,z,0\na,700,z w,1\n", "ends and then starts again"),
        ("a,1700000000000,x,1\n", "line 2: time_ms is 1700000000000"),
        ("a,-5,x,1\n", "line 2: time_ms is -5"),
        ("a,0.3,x,0\na,1.2,x y,1\n", "as if in seconds"),
        ("a,soon,x,1\n", "line 2: time_ms is 'soon'"),
        ("a,300,x,maybe\n", "line 2: is_final"),
        (",300,x,1\n", "line 2: id is empty"),
        ("a,300,x,0\n", "has a final"),
        ("a,300,well, yes,1\n", "line 2: 5 cells"),
        ('a,300,"open,1\nb,300,x,1\n', "line 2"),
        pytest.param(f"a,300,{'x' * 100_001},1\n", "the limit is 100,000", id="long text"),
        pytest.param("a" * 16_000_001, "over 16,000,000 characters", id="long line"),
    ],
)
def test_a_bad_log_gets_one_line_and_stores_nothing(tmp_path, rows, message):
    with pytest.raises(TracekitError, match=message):
        load(HEADER + rows)
    assert not (tmp_path / "run").exists()


def test_numbers_from_a_spreadsheet_in_another_locale():
    header = HEADER.replace(",", ";")
    load(header + "a;300,4;hi;0\na;1250;hi;1\n")
    assert traces("run")["a"].partials[0].time_ms == 300
    with pytest.raises(TracekitError, match="may be in thousands"):
        load(header + "a;300;hi;0\na;1.250;hi;1\n")


def test_a_log_changes_its_own_turns_and_no_others(tmp_path):
    load(HEADER + "a,300,one,1\nb,300,two,1\n")
    load(HEADER + "a,300,won,1\n")
    assert {key: trace.final for key, trace in traces("run").items()} == {"a": "won", "b": "two"}
    with pytest.raises(TracekitError, match="--append"):
        load(HEADER + "c,300,three,1\n", "other.csv")
    with pytest.raises(TracekitError, match="'a' is already in run"):
        load(HEADER + "a,300,three,1\n", "other.csv", append=True)
    load(HEADER + "c,300,three,1\n", "other.csv", append=True)
    (tmp_path / "log.csv").unlink()
    load(HEADER + "a,300,won,1\nd,300,four,1\n", "moved.csv")
    assert sorted(traces("run")) == ["a", "b", "c", "d"]


def test_a_turn_may_go_on_in_the_next_file_but_not_end_twice(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/1.csv").write_text(HEADER + "a,300,one,0\n")
    (tmp_path / "logs/2.csv").write_text(HEADER + "a,600,one two,1\n")
    tracekit.import_logs("logs")
    assert len(traces("run")["a"].partials) == 1
    (tmp_path / "logs/3.csv").write_text(HEADER + "a,300,again,1\n")
    with pytest.raises(TracekitError, match="already ended in"):
        tracekit.import_logs("logs")


def test_speech_lists_give_the_pauses(tmp_path):
    rows = [
        {"id": 1, "time_ms": 600, "text": "set a", "speech": [{"start_ms": 100, "end_ms": 400}]},
        {"id": 1, "time_ms": 700, "speech": [{"start_ms": 100, "end_ms": 500}]},
        {"id": 1, "time_ms": 1900, "text": "Set a timer.", "is_final": 1, "speech": [{"start": 1.2, "end": 1.5}]},
    ]
    with pytest.raises(TracekitError, match=r"line 3: speech must be a list of \{start_ms, end_ms\}"):
        tracekit.import_logs(write_jsonl(tmp_path / "log.jsonl", rows))
    rows[2]["speech"] = [{"start_s": 1.2, "end_s": 1.5}]
    tracekit.import_logs(write_jsonl(tmp_path / "log.jsonl", rows))
    trace = traces("run")["1"]
    assert (trace.speech, trace.pauses, len(trace.partials)) == (((100, 500), (1200, 1500)), [(500, 1200)], 1)

    pd.DataFrame([row | {"speech": json.dumps(row["speech"])} for row in rows]).to_csv("log.csv", index=False)
    pd.DataFrame(rows).to_parquet("log.parquet")
    for name in ("log.csv", "log.parquet"):
        tracekit.import_logs(name, run=f"{name}.run")
        assert replace(traces(f"{name}.run")["1"], corpus=trace.corpus) == trace


@pytest.mark.parametrize(
    "rows, speech",
    [
        ("100,,,1 600,go,,1 700,,,0 1200,,,1 1500,,,0 1900,Go.,1,", ((100, 700), (1200, 1500))),
        ("600,go,, 700,,,0 1200,,,1 1500,,,0 1900,Go.,1,0", ((0, 700), (1200, 1500))),
        ("100,,,1 600,go,, 900,Go.,1,", ((100, 900),)),
        ("600,go,,0 900,Go.,1,0", None),
    ],
    ids=["whole", "begins in speech", "ends in speech", "never heard"],
)
def test_speaking_flags_give_the_pauses_and_no_partials(rows, speech):
    load("id,time_ms,text,is_final,speaking\n" + "".join(f"a,{row}\n" for row in rows.split()))
    trace = traces("run")["a"]
    assert (trace.speech, trace.partials) == (speech, ((600, "go", None),))


def test_real_meetings_keep_their_pauses_speakers_and_context(data):
    tracekit.import_logs(data / "meetings/events.jsonl.gz")
    found = tracekit.Run(keep_untrusted=True).traces()
    assert (len(found), sum(len(t.pauses) for t in found), len({t.speaker for t in found})) == (9118, 5714, 52)
    assert all(trace.speech and trace.context for trace in found)


def test_text_that_starts_afresh_after_a_final_is_refused_or_joined():
    log = HEADER + "1,600,book a,0\n1,1200,Book a table,1\n1,1800,for two,0\n1,2400,for two at eight.,1\n"
    with pytest.raises(TracekitError, match=r"afresh after its final 'Book a table'.*--one-turn.*id of its own"):
        load(log)
    load(log, one_turn=True)
    trace = traces("run")["1"]
    assert trace.final == "Book a table for two at eight."
    assert trace.partials[-1] == (1800, "Book a table for two", "Book a table")


@pytest.mark.parametrize("rows", ["1,900,book a cable,1\n1,2400,Book a table for 2.,1", "1,900,two,1\n1,990,2.,1"])
def test_a_final_may_be_revised(rows):
    load(HEADER + rows)
    assert traces("run")["1"].final.endswith("2.")


def test_a_corpus_adds_speech_times(tmp_path):
    make_corpus(tmp_path / "calls", 1)
    (tmp_path / "calls/turn-01.txt").write_text("Set a timer for twelve minutes.")
    load(HEADER + "turn-01,900,set a,0\nturn-01,3500,set a timer,1\n", corpus="calls")
    trace = traces("run")["turn-01"]
    assert len(trace.pauses) == 1 and trace.reference.startswith("Set") and trace.audio
    with pytest.raises(TracekitError, match="cannot be lined up with its recording"):
        load("id,time_epoch_ms,text,is_final\nturn-01,1772357400900,x,1\n", corpus="calls")
    with pytest.raises(TracekitError, match="no recording 'turn-9'"):
        load(HEADER + "turn-9,900,x,1\n", corpus="calls")


def test_a_turn_whose_speech_outlasts_its_rows_is_left_out(tmp_path):
    # speech   ########..########
    # turn-01     ^ final            left out
    # turn-02                     ^  kept
    # turn-03  a final with no time  kept
    make_corpus(tmp_path / "calls", 3)
    with pytest.raises(TracekitError, match=r"the turn 'turn-01' ends at 0\.9 s, but the speech in .* goes on to"):
        load(HEADER + "turn-01,900,set a,1\n", corpus="calls")
    rows = "turn-01,900,set a,1\nturn-02,9000,all of it,1\nturn-03,900,all,0\nturn-03,,all of it,1\n"
    summary = load(HEADER + rows, corpus="calls")
    assert list(traces("run")) == ["turn-02", "turn-03"]
    assert (summary["imported"], len(summary["cut_short"])) == (2, 1)
