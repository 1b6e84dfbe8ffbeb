"""Ordinary tables that are easy to misread. The files in tables/ are model-written."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit import TracekitError
from tracekit.corpus import segments_table as segments
from tracekit.corpus.reading import read_corpus
from tracekit.labelling.clean_text import read_clean
from tracekit.logs.events import read_events
from tracekit.tables import name_columns
from ways_in import make_corpus

TABLES = Path(__file__).parents[1] / "tables/cases"
EPOCH_MS = 1_772_357_400_000
SPELLINGS = {
    "ms": str,
    "s": lambda ms: ms / 1000,
    "clock": lambda ms: timedelta(milliseconds=ms),
    "epoch_ms": lambda ms: EPOCH_MS + ms,
    "epoch_s": lambda ms: (EPOCH_MS + ms) / 1000,
}


def events(path, **columns):
    return list(read_events([path], columns))


def spans(path, **columns):
    return [stretch[:2] for stretch in segments.read_segments(path, name_columns(segments.COLUMNS, columns))[None]]


def save(folder, *lines):
    (folder / "table.csv").write_text("\n".join(lines))
    return folder / "table.csv"


@pytest.mark.parametrize("name", ["events-segment-finals.csv", "events-one-id-per-call.csv"])
def test_no_words_are_lost_to_a_later_final(name):
    with pytest.raises(TracekitError, match="starts afresh after its final 'Book a table"):
        events(TABLES / name)


@pytest.mark.parametrize(
    "name, time, first_ms, speech_end_ms",
    [
        ("events-speech-end-seconds.csv", "speech_end", 600, 1350),
        ("events-seconds-one-long.csv", "time", 600, None),
        ("events-whole-seconds.csv", "time", 1000, None),
    ],
)
def test_seconds_under_milliseconds_are_refused_with_advice_that_works(name, time, first_ms, speech_end_ms):
    with pytest.raises(TracekitError, match=f"--column {time}_s={time}_ms"):
        events(TABLES / name)
    trace = events(TABLES / name, **{f"{time}_s": f"{time}_ms"})[0]
    assert (trace.partials[0].time_ms, trace.speech_end_ms) == (first_ms, speech_end_ms)


def test_seconds_are_noticed_in_long_turns_in_speech_lists_and_in_manifests(tmp_path):
    for lines, message in [
        (["id,time_ms,text,is_final", f"1,130,{'word ' * 300},1"], "time_ms"),
        (["id,time_ms,text,is_final,speech", '1,900,hi,1,"[{""start_ms"":0.1,""end_ms"":0.6}]"'], r"speech\.end_s\.$"),
        (["id,time_epoch_ms,text,is_final", "1,1772357400,hi,1"], "no Unix time in that unit"),
        (["id,time_epoch_ms,text,is_final", "1,1.77236E+12,hi,1"], "rounded"),
    ]:
        with pytest.raises(TracekitError, match=message):
            events(save(tmp_path, *lines))
    with pytest.raises(TracekitError, match="--column duration_s=duration_ms"):
        read_corpus(save(tmp_path, "file_name,start_ms,duration_ms", "a.wav,0,2.5"))


def test_segments_in_seconds_or_clock_form():
    with pytest.raises(TracekitError, match="--column start_s=start_ms --column end_s=end_ms"):
        spans(TABLES / "segments-seconds-in-ms.csv")
    assert spans(TABLES / "segments-seconds-in-ms.csv", start_s="start_ms", end_s="end_ms") == [(6800, 7400)]
    assert spans(TABLES / "segments-clock-times.csv") == [(6800, 7400)]


@given(st.sampled_from(list(SPELLINGS)), st.integers(0, 900_000), st.integers(200, 900_000))
def test_every_unit_gives_the_same_times_in_every_table(tmp_path_factory, unit, start_ms, length_ms):
    folder, end_ms = tmp_path_factory.getbasetemp(), start_ms + length_ms
    start, end = SPELLINGS[unit](start_ms), SPELLINGS[unit](end_ms)
    origin = EPOCH_MS if "epoch" in unit else ""
    table = save(folder, f"start_{unit},end_{unit},recording_start_epoch_ms", f"{start},{end},{origin}")
    assert spans(table) == [(start_ms, end_ms)]
    table = save(folder, f"path,start_{unit},end_{unit},recording_start_epoch_ms", f"a.wav,{start},{end},{origin}")
    assert read_corpus(table)[0].audio[1:3] == (start_ms, end_ms)
    header = f"id,time_{unit},text,is_final,speech_end_{unit},turn_start_epoch_ms"
    (trace,) = events(save(folder, header, f"a,{start},hi,0,,", f"a,{end},Hi.,1,{end},{origin}"))
    assert (trace.partials[0].time_ms, trace.speech_end_ms) == (start_ms, end_ms)


@pytest.mark.parametrize(
    "column, spell",
    [
        ("time_epoch_ms", SPELLINGS["epoch_ms"]),
        ("time_clock", lambda ms: timedelta(hours=14, milliseconds=ms)),
        ("time_clock", lambda ms: datetime.fromtimestamp((EPOCH_MS + ms) / 1000, UTC).isoformat()),
    ],
)
def test_times_of_day_count_from_the_turn_s_first_row(tmp_path, column, spell):
    rows = [f"a,{spell(0)},,,1", f"a,{spell(600)},go,,", f"a,{spell(700)},,,0", f"a,{spell(900)},Go.,1,"]
    path = save(tmp_path, f"id,{column},text,is_final,speaking", *rows)
    (trace,) = events(path)
    assert (trace.partials[0].time_ms, trace.speech) == (600, ((0, 700),))
    with pytest.raises(TracekitError, match=r"lined up with its recording\. Add turn_start_epoch_ms"):
        tracekit.import_logs(path, corpus=make_corpus(tmp_path / "audio", 1), run=tmp_path / "run")
    with pytest.raises(TracekitError, match="lined up with its other times"):
        events(save(tmp_path, f"id,{column},text,is_final,speech_end_ms", f"a,{spell(900)},Go.,1,700"))


def test_missing_values_as_r_writes_them(tmp_path):
    assert events(TABLES / "events-r-na.csv")[0].speech_end_ms == 1350
    (trace,) = events(save(tmp_path, "id,time_ms,text,is_final,language,context", "1,300,NA,NA,NA,NA", "1,600,NA,T,,"))
    assert (trace.final, trace.language, trace.context) == ("NA", None, ())


def test_a_message_made_of_parts_is_their_text():
    assert events(TABLES / "events-context-parts.jsonl")[0].context == (("assistant", "Shall I?"),)


def test_only_rows_labelled_complete_are_clean_turns(tmp_path):
    assert [sentence.raw_transcript for sentence, _ in read_clean(TABLES / "clean-labels.csv")] == ["Set a timer."]
    with pytest.raises(TracekitError, match="line 2: label is 'cut off'"):
        read_clean(save(tmp_path, "text,label", "I would,cut off"))


def test_compressed_clean_text_is_read_as_a_table():
    ((sentence, _),) = read_clean(TABLES / "clean.jsonl.gz")
    assert (sentence.raw_transcript, sentence.agent, sentence.language) == ("Set a timer.", "How can I help?", "en")
