"""The Endpointer with audio: bad input, failing members and languages. Its decisions are in test_parity.py."""

import asyncio
import threading
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import tracekit
from playing import by_feed
from tracekit import Endpointer, Policy, TracekitError
from tracekit.detectors.detector import Mode
from tracekit.live import seldom_log


@pytest.fixture
def endpointer(combined_run):
    return Endpointer.load(combined_run / "detector", wait_ms=60_000)


@pytest.fixture(scope="module")
def traces(combined_run):
    return tracekit.Run(combined_run).traces()[:4]


def with_modes(endpointer, **modes):
    detector = endpointer.detector
    return Endpointer(replace(detector, modes={**detector.modes, **modes}), wait_ms=60_000)


def break_member(monkeypatch, endpointer, name, fault=lambda *_: 1 / 0):
    monkeypatch.setattr(next(each for each in endpointer.detector.members if each.name == name), "ask_next", fault)


@pytest.mark.parametrize(("failing", "left"), [("text", "audio"), ("last-words", "audio"), ("audio", "text")])
def test_a_failed_member_leaves_the_others_working(endpointer, traces, monkeypatch, caplog, failing, left):
    seldom_log._logged_at.clear()
    narrowed = Endpointer(endpointer.detector.on_inputs(left), wait_ms=60_000)
    if left == "text":  # The modes that listen decide until the failure is known, so here they are made to wait.
        slow = Mode(Policy.timer(5000))
        endpointer = with_modes(endpointer, **{"audio": slow, "text,audio": slow})
    expected = [by_feed(narrowed, trace) for trace in traces]
    break_member(monkeypatch, endpointer, failing)
    assert [by_feed(endpointer, trace) for trace in traces] == expected
    assert "detector" in [reason for *_, reason in expected]
    assert f"its {failing} model raised ZeroDivisionError" in caplog.text


def test_a_hung_text_model_does_not_hold_up_the_audio_of_other_streams(endpointer, traces, monkeypatch):
    release, expected = threading.Event(), by_feed(endpointer, traces[0], has_text=False)
    break_member(monkeypatch, endpointer, "text", lambda *_: release.wait(60) and (1.0, None))
    try:
        for _ in range(256):
            endpointer.fork(wait_ms=0).update(0, "hello", True)
        assert by_feed(endpointer.fork(wait_ms=2000), traces[0], has_text=False) == expected
    finally:
        release.set()


def test_every_form_of_the_same_samples_gives_the_same_decision(endpointer, traces):
    pcm = np.pad(soundfile.read(traces[0].audio.path, dtype="int16")[0], (0, 90_000))
    floats = (pcm / 32768).astype(np.float32)
    forms = [pcm, pcm.astype(">i2"), pcm[:, None], memoryview(pcm), bytearray(pcm.tobytes()), memoryview(pcm.tobytes())]
    decisions = set()
    for samples in (*forms, floats, floats[None], floats.tolist(), memoryview(floats)):
        endpointer.reset()
        endpointer.feed(b"", "call my sister")
        decisions.add(endpointer.feed(samples))
    endpointer.reset()
    endpointer.feed(b"", "call my sister")
    expected = asyncio.run(endpointer.feed_async(pcm))
    assert expected.ended
    for decision in decisions:  # The last bits depend on how much of the prompt was cached.
        assert (decision.reason, decision.probability) == (expected.reason, pytest.approx(expected.probability))


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (bytes(3), 16_000, "whole 16-bit samples"),
        (np.zeros((100, 2)), 16_000, "mono"),
        (np.zeros(100, np.int32), 16_000, "not int32"),
        (np.full(100, np.nan), 16_000, "from -1 to 1"),
        (np.full(100, 9000.0), 16_000, "from -1 to 1"),
        (np.zeros(100), 16, "sample_rate must be between"),
    ],
)
def test_audio_that_would_be_misread_is_refused(endpointer, samples, rate, message):
    with pytest.raises(TracekitError, match=message):
        endpointer.feed(samples, sample_rate=rate)


def test_a_turn_keeps_one_rate_and_one_way_in(endpointer):
    endpointer.feed(bytes(2000))
    for call in (lambda: endpointer.feed(b"", sample_rate=8000), lambda: endpointer.update(5000, "hi", True)):
        with pytest.raises(TracekitError, match="reset"):
            call()
    endpointer.reset()
    endpointer.update(0, "hi", True)
    with pytest.raises(TracekitError, match="reset"):
        endpointer.feed(b"")


def test_silence_alone_never_ends_a_turn(endpointer):
    assert not endpointer.feed(np.zeros(8 * 16_000), "a stray word").ended


def test_a_language_gets_its_own_policy(endpointer):
    own, other = Policy.timer(700), Policy.timer(900)
    endpointer = with_modes(endpointer, text=Mode(other, by_language={"de": own}))
    german = endpointer.fork(language="de-AT")
    assert (endpointer.policy, german.policy, german.fork().policy) == (other, own, own)
    assert [german.update(t, "ja", t == 0).ended for t in (0, 100, 799, 800)] == [False, False, False, True]
    german.reset(language="French")
    assert german.policy == other
