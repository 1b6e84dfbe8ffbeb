import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tracekit
from tracekit import TracekitError
from tracekit.storage.trace_store import TraceWriter
from ways_in import ENVIRONMENT, FAST, LOUDNESS, make_corpus, quiet, speech, traces, write, write_jsonl

COUNTER = "recognizers_for_tests:Counter"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])


def replay(corpus="calls", recognizer=LOUDNESS, **options):
    return tracekit.replay(corpus, recognizer=recognizer, **{"workers": 1, **options}).attrs["summary"]


def counts(summary):
    return summary["replayed"], summary["unchanged"], len(summary["failed"])


def test_a_partial_has_heard_exactly_the_audio_before_it(tmp_path):
    write(tmp_path / "calls/a.wav", np.concatenate([speech(1), quiet(3)]))
    replay(recognizer=COUNTER, step_ms=250, tail_ms=700)
    trace = traces("run")["a"]
    assert [p.time_ms for p in trace.partials] == list(range(250, trace.speech_end_ms + 701, 250))
    assert all(int(p.text) == p.time_ms * 16 for p in trace.partials)
    assert int(trace.final) == (trace.speech_end_ms + 700) * 16


def test_a_short_file_gets_its_tail_unless_the_gate_is_off(tmp_path):
    write(tmp_path / "calls/a.wav", speech(1))
    replay(recognizer=COUNTER, tail_ms=5000)
    replay(recognizer=COUNTER, tail_ms=5000, vad=False, run="plain")
    assert int(traces("run")["a"].final) == (traces("run")["a"].speech_end_ms + 5000) * 16
    assert int(traces("plain")["a"].final) == len(speech(1))


def test_without_the_gate_a_recording_is_decoded_though_no_speech_is_found(tmp_path):
    write(tmp_path / "calls/a.wav", quiet(1))
    replay(recognizer=COUNTER, vad=False, pause_decode=True)
    trace = traces("run")["a"]
    assert (trace.final, len(trace.partials), trace.speech) == ("16000", 3, None)

    replay(vad=False, run="wordless")
    silent = traces("wordless")["a"]
    assert silent.is_silent and counts(replay(vad=False, run="wordless")) == (0, 1, 0)
    store = tracekit.Run("wordless").store
    with TraceWriter(store, store.header()) as writer:
        writer.add([replace(silent, stream_start_ms=None)])  # As 0.1.0 stored it, without decoding.
    assert counts(replay(vad=False, run="wordless")) == (1, 0, 0)


def test_pause_decode_adds_a_partial_200_ms_into_each_silence(tmp_path):
    write(tmp_path / "calls/a.wav", speech(1))  # "Set a timer for ... twelve minutes."
    replay(recognizer=COUNTER, pause_decode=True)
    trace = traces("run")["a"]
    assert trace.pauses
    wanted = {pause.start_ms + 200 for pause in trace.pauses} | {trace.speech_end_ms + 200}
    assert {p.time_ms for p in trace.partials if p.time_ms % 300} == {ms for ms in wanted if ms % 300}


def test_only_new_and_changed_audio_is_replayed(tmp_path):
    corpus = make_corpus(tmp_path / "calls", 4)
    assert counts(replay(limit=2)) == (2, 0, 0)
    assert sorted(traces("run")) == ["turn-01", "turn-02"]
    assert counts(replay()) == (2, 2, 0)
    digest = tracekit.Run("run").traces_digest()
    assert counts(replay()) == (0, 4, 0)
    assert tracekit.Run("run").traces_digest() == digest

    shutil.copy(corpus / "turn-04.opus", corpus / "turn-01.opus")
    (corpus / "turn-02.opus").unlink()
    assert counts(replay()) == (1, 2, 0)
    assert traces("run")["turn-01"].partials == traces("run")["turn-04"].partials
    assert sorted(pd.read_parquet("run/traces")["id"]) == [f"turn-0{n}" for n in (1, 2, 3, 4)]


def test_a_changed_manifest_changes_the_rows_without_a_replay(tmp_path):
    corpus = make_corpus(tmp_path / "calls", 1)
    write_jsonl(corpus / "metadata.jsonl", [{"file_name": "turn-01.opus", "id": "../../a\\b", "speaker": "s1"}])
    replay()
    write_jsonl(corpus / "metadata.jsonl", [{"file_name": "turn-01.opus", "id": "../../a\\b", "speaker": "s2"}])
    assert counts(replay(corpus / "metadata.jsonl")) == (0, 1, 0)
    assert traces("run")["../../a\\b"].speaker == "s2"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls", "run"]


def test_other_settings_and_corpora_are_refused_by_name(tmp_path):
    make_corpus(tmp_path / "calls", 1)
    make_corpus(tmp_path / "more", 1, first=2)
    write(tmp_path / "clash/turn-01.wav", speech(3))
    replay()
    for options, message in [
        ({"step_ms": 500}, r"step-ms 300 \(now 500\)"),
        ({"options": {"prefix": "x"}}, "options"),
        ({"recognizer": COUNTER}, "recognizer .*Loudness"),
        ({"split_at_ms": 400}, r"one turn per recording \(now --split-at-ms 400\)"),
        ({"corpus": "more"}, "holds the corpus .*calls.*--append"),
        ({"corpus": "clash", "append": True}, "'turn-01' is already in run"),
    ]:
        with pytest.raises(TracekitError, match=message):
            replay(**options)
    replay("more", append=True)
    assert sorted(traces("run")) == ["turn-01", "turn-02"]
    assert counts(replay()) == (0, 1, 0)


def test_a_moved_corpus_is_not_replayed_again(tmp_path):
    make_corpus(tmp_path / "calls", 2)
    replay()
    (tmp_path / "calls").rename(tmp_path / "moved")
    assert counts(replay("moved")) == (0, 2, 0)
    assert traces("run")["turn-01"].audio.path == str(tmp_path / "moved/turn-01.opus")


def test_a_deleted_recording_is_mentioned_until_its_turns_are_dropped(tmp_path, cli):
    corpus = make_corpus(tmp_path / "calls", 3)
    make_corpus(tmp_path / "more", 1, first=4)
    replay()
    replay("more", append=True)
    assert replay(limit=1)["missing"] == replay(shard=(0, 2))["missing"] == []
    (corpus / "turn-02.opus").unlink()
    shutil.rmtree(tmp_path / "more")
    corpus.rename(tmp_path / "moved")
    assert replay("moved")["missing"] == ["turn-02"]
    assert "'turn-02'. Such turns stay in the run" in " ".join(cli("replay", "moved", *FAST).stderr.split())
    assert "1 turn was dropped" in cli("replay", "moved", *FAST, "--drop-missing").stdout
    assert sorted(traces("run")) == ["turn-01", "turn-03", "turn-04"]


def test_a_deleted_file_that_the_manifest_still_lists_is_dropped_with_all_its_turns(tmp_path):
    write(tmp_path / "calls/a.wav", np.concatenate([speech(2), quiet(3), speech(2)]))
    write_jsonl(tmp_path / "calls/metadata.jsonl", [{"file_name": "a.wav"}])
    assert replay(split_at_ms=2000)["missing"] == []
    (tmp_path / "calls/a.wav").unlink()
    assert replay(split_at_ms=2000, drop_missing=True)["dropped"] == ["a/0001", "a/0002"]
    assert not list(tracekit.Run("run").store)


def test_outside_a_clone_the_packaged_sample_is_replayed_and_named(tmp_path, cli):
    assert "packaged sample" in " ".join(cli("replay", *FAST, "--limit", 1).stderr.split())
    assert "No corpus at corpora" in cli("replay", "corpora", *FAST, code=1).stderr
    make_corpus(tmp_path / "corpora", 1, first=5)
    replay(None, run="own")
    assert list(traces("own")) == ["turn-05"]


def test_a_run_that_stored_a_language_by_name_goes_on(tmp_path):
    make_corpus(tmp_path / "calls", 1)
    replay(language="Swedish")
    store = tracekit.Run("run").store
    header = store.header()
    assert header["settings"]["language"] == traces("run")["turn-01"].language == "sv"
    header["settings"]["language"] = "swedish"  # As 0.1.0 stored it.
    with TraceWriter(tracekit.Run("old").store, header) as writer:
        writer.add(store)
    assert counts(replay(language="Swedish", run="old")) == (0, 1, 0)


def test_bad_files_are_reported_and_the_rest_are_done(tmp_path, cli):
    corpus = make_corpus(tmp_path / "calls", 1)
    write(corpus / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 32_000))
    (corpus / "broken.mp3").write_text("not audio")
    result = cli("replay", "calls", *FAST, "--json", code=1)
    assert list(result.json["failed"]) == ["broken"]
    assert "broken.mp3 is not readable audio" in result.stderr
    assert (result.json["turns"], result.json["no_speech"]) == (2, 1)
    hiss = traces("run")["hiss"]
    assert (hiss.speech, hiss.partials, hiss.final) == ((), (), "")


def test_workers_and_shards_give_the_same_rows(tmp_path):
    make_corpus(tmp_path / "calls", 8)
    replay()
    replay(run="three", workers=3)
    done = [replay(run="shards", shard=(index, 3))["replayed"] for index in range(3)]
    assert sum(done) == 8 and max(done) < 8
    assert traces("run") == traces("three") == traces("shards")


def test_a_plug_in_loads_from_the_current_folder_and_takes_options(tmp_path, cli):
    make_corpus(tmp_path / "calls", 1)
    source = (
        "class Echo:\n    def __init__(self, word, times): self.text = word * times\n"
        "    def reset(self, language): pass\n    def feed(self, samples): return self.text\n"
        "    def finish(self): return self.text\n"
    )
    (tmp_path / "mine.py").write_text(source)
    arguments = ("replay", "calls", "--recognizer", "mine:Echo", "--option", "word=ha", "--option", "times=2")
    assert "Not checked" not in cli(*arguments).stderr
    assert "Not checked: the weights" in " ".join(cli(*arguments).stderr.split())
    assert traces("run")["turn-01"].final == "haha"
    (tmp_path / "mine.py").write_text(source.replace("word * times", "word"))
    assert "was made with code" in cli(*arguments, code=1).stderr


def test_workers_ignore_a_file_in_the_current_folder_that_is_named_like_a_standard_module(tmp_path):
    make_corpus(tmp_path / "calls", 1)
    (tmp_path / "queue.py").write_text("raise SystemExit(1)")
    assert counts(replay()) == (1, 0, 0)


@pytest.mark.parametrize("fault, message", [("number", "int in place of text"), ("long", "limit is 100,000")])
def test_a_plug_in_that_returns_nonsense_fails_the_turn(tmp_path, fault, message):
    make_corpus(tmp_path / "calls", 1)
    failed = replay(recognizer="recognizers_for_tests:Faulty", options={"fault": fault})["failed"]
    assert message in failed["turn-01"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"recognizer": "wisper"}, "No recognizer 'wisper'"),
        ({"recognizer": "command:"}, "No recognizer"),
        ({"recognizer": "nowhere:Thing"}, "Cannot load nowhere:Thing"),
        ({"recognizer": "recognizers_for_tests:NoFinish"}, "no method finish"),
        ({"options": {"colour": 1}}, "did not start.*colour"),
        ({"model": "nova-3"}, "--model is for Whisper"),
        ({"recognizer": "whisper", "options": {"a": 1}}, "takes no --option"),
        ({"shard": (2, 2)}, "counts from 0"),
        ({"one_turn": True, "split_at_ms": 900}, "cannot go with"),
    ],
)
def test_a_wrong_set_up_is_named(tmp_path, options, message):
    make_corpus(tmp_path / "calls", 1)
    with pytest.raises(TracekitError, match=message):
        replay(**options)


def test_pocketsphinx_hears_words_and_forgets_the_turn_before(tmp_path, data):
    clips = sorted((data / "layouts/librispeech").rglob("*0001.flac"))
    clips += sorted((data / "readers/audio").iterdir())[:2]
    for run, ordered in (("forwards", clips), ("backwards", clips[::-1])):
        for position, clip in enumerate(ordered):
            (tmp_path / run).mkdir(exist_ok=True)
            shutil.copy(clip, tmp_path / run / f"{position}{clip.suffix}")
        replay(run, "pocketsphinx", run=f"{run}.run")
    forwards, backwards = (
        [replace(trace, id="", audio=None, corpus=None) for trace in traces(f"{run}.run").values()]
        for run in ("forwards", "backwards")
    )
    assert forwards == backwards[::-1]
    assert "wait no longer" in forwards[1].final
    assert len({partial.text for partial in forwards[1].partials}) > 8
