"""Recordings with hums, clicks, music and echo, through real Whisper."""

import shutil

import numpy as np
import pytest

import tracekit
from tracekit.audio.channels import speech_by_channel
from tracekit.audio.vad import find_speech
from ways_in import LOUDNESS, SAMPLE_AUDIO, quiet, speech, traces, write


@pytest.fixture(scope="module")
def cases(data):
    if not (folder := data.parent / "cases" / "speech").is_dir():
        pytest.skip(f"There is no {folder}")
    return folder


@pytest.mark.parametrize("recognizer", ["whisper", "whisper-fast"])
def test_sounds_that_are_not_speech_and_speech_that_is_not_found(tmp_path, cases, recognizer):
    (corpus := tmp_path / "corpus").mkdir()
    for name in ("hum-after-turn.flac", "sound-before-turn.mp3", "noise-only.flac", "music.flac"):
        shutil.copy(cases / name, corpus)
    shutil.copy(SAMPLE_AUDIO / "turn-23.opus", corpus)
    summary = tracekit.replay(corpus, run=tmp_path, recognizer=recognizer, language="en", workers=1).attrs["summary"]
    found = traces(tmp_path)
    assert (found["hum-after-turn"].speech_end_ms, found["hum-after-turn"].pauses) == (1920, [])
    assert len(found["sound-before-turn"].pauses) == 1
    assert found["noise-only"].is_silent
    assert (found["music"].set_aside, found["turn-23"].set_aside) == ("speech_after_end", "wordless_end")
    assert (summary["no_speech"], summary["repaired"], sum(summary["set_aside"].values())) == (1, 2, 2)
    assert set(tracekit.label(run=tmp_path, clean_share=0)["turn_id"]) == {"hum-after-turn", "sound-before-turn"}


def test_the_agents_echo_is_no_turn(tmp_path, cases):
    tracekit.replay(cases / "agent-echo.flac", run=tmp_path, channel=0, recognizer=LOUDNESS, workers=1)
    first, second = traces(tmp_path).values()
    assert first.pauses == second.pauses == [] and first.audio.end_ms < 2900
    assert [message.role for message in second.context] == ["assistant"]


def test_the_report_plays_a_cut_turn_that_was_repaired(tmp_path, cases):
    tracekit.replay(cases / "hum-after-turn.flac", run=tmp_path, split_at_ms=2000, recognizer="whisper-fast", workers=1)
    assert traces(tmp_path)["hum-after-turn"].blips
    tracekit.score("word-count", run=tmp_path)
    assert tracekit.report(run=tmp_path).attrs["summary"]["recordings"] == 1


def call(echo_db, delay_ms, user_db=0):
    """The user, the agent, and the user again, who starts a second before the agent has finished."""
    user, agent, answer = speech(4), speech(3), speech(14)
    left = np.concatenate([user, np.zeros(len(agent) - 16_000 * 2, np.float32), answer]) * 10 ** (user_db / 20)
    right = np.concatenate([np.zeros_like(user), agent, quiet(9)])[: len(left)]
    echo = np.roll(right, 16 * delay_ms) * 10 ** (echo_db / 20)
    return np.stack([left + echo, right], axis=1), find_speech(left)


@pytest.mark.parametrize(
    ("echo_db", "delay_ms", "user_db"), [(-30, 0, 0), (-14, 300, 0), (-25, 100, -15), (-200, 0, -25)]
)
def test_an_echo_goes_and_the_user_who_talks_over_it_stays(echo_db, delay_ms, user_db):
    channels, expected = call(echo_db, delay_ms, user_db)
    found = speech_by_channel(np.array_split(channels, 7)).speech
    assert np.abs(np.subtract(found[0], expected)).max() <= 250
    assert tuple(found[1]) == find_speech(channels[:, 1])


def test_one_speaker_on_two_microphones_is_no_echo():
    found = speech_by_channel([np.outer(speech(3), [1, 0.4]).astype(np.float32)])
    assert found.echo == [[], []] and all(found.speech)


def test_one_side_of_a_call_as_one_turn_is_without_the_echo(tmp_path):
    channels, expected = call(-20, 50)
    tracekit.replay(write(tmp_path / "call.wav", channels), run=tmp_path, channel=0, one_turn=True, recognizer=LOUDNESS)
    assert len(tracekit.Run(tmp_path, keep_untrusted=True).traces()[0].speech) == len(expected)
