"""Which of a session's messages are partials, and where its turns end. The files in logs/ are model-written."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from tracekit import TracekitError
from tracekit.audio.vad import find_speech
from tracekit.corpus.cutting import Cutting
from tracekit.logs.messages import detect_format
from tracekit.logs.vendor_turns import read_vendor_log
from tracekit.logs.vendors import VENDORS
from tracekit.traces import Trace
from vendor_messages import deepgram, in_every_format, load
from ways_in import LOUDNESS, SAMPLE_AUDIO, TESTS, make_corpus, quiet, speech, traces, write, write_jsonl


def messages(name):
    return [json.loads(line) for line in (TESTS / "logs/cases" / f"{name}.jsonl").read_text().splitlines()]


PORCH = [("Turn off the porch light.", [1000, 1800, 1800])]


@pytest.mark.parametrize(
    "name, turns",
    [
        ("deepgram-finalize", [("Send the parcel to. my office please.", [1100, 1850, 2850, 3650]), ("Yes.", [1100])]),
        ("assemblyai-u3pro", [("I need a taxi. To the airport.", [1900, 3200, 4600]), ("Yes.", [1200])]),
        ("assemblyai-speakers", [("Which day suits you?", [1800]), ("Friday would be best.", [1800])]),
        ("openai-quick-reply", [("Cancel my order.", [2800, 2820]), ("Yes.", [1900, 1920])]),
        ("deepgram-toolkit", [("What time is it?", [1400, 2400, 2900])]),
        ("deepgram-stray-interim", [("Play some jazz.", [1000, 1700, 2700])]),
        ("livekit-session-events", [("Open the garage.", [0, 800])]),
        ("speechmatics-agent", [("Open the garage.", [700, 1300])]),
        ("elevenlabs", [("Open the garage.", [0, 0])]),
        ("aws-stable", PORCH),
        ("aws-python-sdk", PORCH),
    ],
)
def test_finals_and_the_times_of_partials(tmp_path, name, turns):
    found, _ = load(tmp_path, messages(name))
    assert [(trace.final, [partial.time_ms for partial in trace.partials]) for trace in found] == turns


@pytest.mark.parametrize("name", ["aws-stable", "aws-python-sdk"])
def test_aws_tells_its_stable_text(tmp_path, name):
    (trace,), _ = load(tmp_path, messages(name))
    assert [partial.stable_text for partial in trace.partials] == ["turn off", "turn off the porch", trace.final]


TEXTS = st.sampled_from(["", ".", "yes", "to the", ". And then", "a b c d"])


@pytest.mark.parametrize("vendor", VENDORS)
@settings(max_examples=25)
@given(segments=st.lists(st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=4))
def test_a_prefix_of_a_log_gives_a_prefix_of_its_partials(tmp_path_factory, vendor, segments):
    log, path = [], tmp_path_factory.getbasetemp() / "prefix.jsonl"
    for number, texts in enumerate([["hello", "Hello"], *segments]):
        for index, text in enumerate(texts, 1):
            end = number + index / 4
            message = in_every_format(number, text, number, end, index == len(texts))[vendor]
            log.append({"audio_ts": end + 0.1, "payload": message})

    def partials(count):
        write_jsonl(path, log[:count])
        (turn,) = read_vendor_log(path, "log", vendor, Cutting(one_turn=True), None, True)
        return turn.partials if isinstance(turn, Trace) else None

    before = partials(2)
    assert detect_format(path) == vendor and before[-1] == (600, "Hello", "Hello")
    known_ms = 600
    for count in range(3, len(log) + 1):
        if (now := partials(count)) is not None:
            assert tuple(partial for partial in now if partial.time_ms <= known_ms) == before
            before, known_ms = now, round(log[count - 1]["audio_ts"] * 1000)


def test_a_log_that_stops_in_the_middle_of_a_sentence_gives_no_turn(tmp_path):
    log = [deepgram("Yes.", 0, 1, True), deepgram("Book a table", 5, 6, True), deepgram("for four at", 6, 7)]
    found, summary = load(tmp_path, log)
    assert ([trace.final for trace in found], summary["without_final"]) == (["Yes."], 1)


def test_a_turn_whose_speech_outlasts_its_log_is_left_out(tmp_path, cli):
    with pytest.raises(TracekitError, match=r"ends at 1\.7 s, but the speech in .* goes on to 5\.9 s"):
        load(tmp_path, messages("deepgram-cut-short"), corpus=SAMPLE_AUDIO / "turn-39.opus")
    write_jsonl(tmp_path / "logs/turn-39.jsonl", messages("deepgram-cut-short"))
    write_jsonl(tmp_path / "logs/turn-40.jsonl", [deepgram("All of it.", 0.3, 9, True)])
    output = cli("import", "logs", "--corpus", make_corpus(tmp_path / "audio", 2, 39)).stdout
    assert "1 left out because the log ends before" in output and list(traces(tmp_path / "run")) == ["turn-40"]


def test_a_reply_ends_a_turn_also_when_the_user_interrupts_it(tmp_path):
    log = messages("openai-quick-reply")
    assert load(tmp_path, log)[0][1].context == (("assistant", "Are you sure?"),)
    begun = {"ts": 3.4, "payload": {"type": "response.output_audio_transcript.delta", "item_id": "r", "delta": "Are"}}
    interrupted = [*log[:5], begun, log[6], log[5] | {"ts": 5.2}, *log[7:]]
    assert [trace.context for trace in load(tmp_path, interrupted)[0]] == [(), (("assistant", "Are you sure?"),)]


def test_a_new_speaker_ends_a_turn_in_a_recording_too(tmp_path):
    samples = np.concatenate([speech(2), quiet(0.3), speech(4)])
    write(tmp_path / "audio/call.wav", samples)
    log = [deepgram("Words.", start / 1000, end / 1000, True) for start, end in find_speech(samples)]
    for speaker, message in enumerate(log):
        message["channel"]["alternatives"][0]["words"][0]["speaker"] = speaker
    first, second = load(tmp_path, log, corpus=tmp_path / "audio")[0]
    assert len(first.speech) == len(second.speech) == 1 and first.input_digest != second.input_digest


def test_a_turn_with_audio_has_the_digest_that_replay_gives_it(tmp_path):
    corpus = make_corpus(tmp_path / "audio", 2)
    tracekit.replay(corpus, run=tmp_path / "replayed", recognizer=LOUDNESS, workers=1)
    digests = {turn_id: trace.input_digest for turn_id, trace in traces(tmp_path / "replayed").items()}
    write_jsonl(tmp_path / "events", [{"id": i, "time_ms": 9000, "text": "Yes.", "is_final": True} for i in digests])
    for turn_id in digests:
        write_jsonl(tmp_path / f"sessions/{turn_id}.jsonl", [deepgram("Yes.", 0.3, 9, True)])
    for logs in ("events", "sessions"):
        tracekit.import_logs(tmp_path / logs, run=tmp_path / f"run-{logs}", corpus=corpus)
        assert {key: trace.input_digest for key, trace in traces(tmp_path / f"run-{logs}").items()} == digests
    assert len(set(digests.values())) == 2
