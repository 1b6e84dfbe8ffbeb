import logging
import time
from dataclasses import replace

import numpy as np
import pytest

import tracekit
from conftest import SAMPLE
from tracekit.audio.decoding import load_audio
from tracekit.corpus.reading import read_corpus
from tracekit.recognizers.base import ReplaySettings
from tracekit.recognizers.registry import find_recognizer
from tracekit.recognizers.whisper.sections import Section
from tracekit.recognizers.whisper.streaming import Decoded, WhisperStream
from tracekit.replaying import replay_turn
from tracekit.replaying.pool import WorkerDied, count_useful_workers, run_workers
from tracekit.replaying.replay_turn import Failure, try_replay, unreported
from tracekit.traces import Clip
from tracekit.util import progress
from ways_in import LOUDNESS, make_corpus, quiet, speech, write

SPEECH = load_audio(Clip(str(SAMPLE / "calibration.opus")))
SETTINGS = ReplaySettings(language="en", step_ms=700)


class Tally:
    """A decoder whose text shows which audio it got, and how many calls came since it was reset."""

    calls = 0

    def reset(self):
        self.calls = 0

    def language_probabilities(self, samples):
        return {"en": 1.0}

    def decode(self, samples, language):
        self.calls += 1
        return Decoded(f"n{len(samples)} s{samples[::50].sum():.3f} c{self.calls}", len(samples) % 3 == 0)


class Final(Tally):
    def decode(self, samples, language):
        return Decoded(f"final{len(samples)}", True)


class ThreadWorker:
    """A worker in this process. It dies on as many sections as `deaths` says."""

    def __init__(self, settings=SETTINGS, deaths=0):
        self.settings, self.deaths, self.sections = settings, deaths, 0

    def start(self):
        self.recognizer = WhisperStream(Tally(), Final(), self.settings.vad)

    def replay(self, work, report):
        if isinstance(work, Section):
            time.sleep(0.05)  # So that the other workers take the next ones.
            self.sections += 1
            if self.sections <= self.deaths:
                raise WorkerDied("the worker died.")
        return try_replay(work, self.recognizer, self.settings, report)

    def stop(self):
        pass


def one_turn(path, *parts):
    return replace(read_corpus(write(path, np.concatenate(parts)))[0], is_one_turn=True)


@pytest.fixture(scope="module")
def long_turn(tmp_path_factory):
    """The silence in the middle is longer than a window, so the gate closes and opens again."""
    return one_turn(tmp_path_factory.mktemp("long") / "long.wav", quiet(1), SPEECH[:560_000], quiet(33), speech(3))


def results_of(events):
    return {event[0].id: event[1] for event in events if isinstance(event, tuple)}


@pytest.mark.parametrize("changes", [{"pause_decode": True}, {"vad": False, "step_ms": 10_000}, {"tail_ms": 30_000}])
def test_shared_sections_give_the_trace_of_a_live_stream(long_turn, changes, monkeypatch):
    settings = replace(SETTINGS, **changes)
    workers = [ThreadWorker(settings) for _ in range(2)]
    events = list(run_workers([long_turn], workers, tries=1))
    assert all(worker.sections for worker in workers)
    gains = [event for event in events if isinstance(event, float)]
    assert sum(gains) == pytest.approx(1) and max(gains) < 0.5

    monkeypatch.setattr(replay_turn, "WINDOW_MS", 10**9)  # Then it is fed step by step, as in an app.
    assert results_of(events)["long"] == try_replay(long_turn, workers[0].recognizer, settings, unreported)


def test_a_section_whose_worker_dies_is_tried_again_or_fails_only_its_turn(long_turn, tmp_path):
    turns = [long_turn, one_turn(tmp_path / "short.wav", speech(2))]
    retried = results_of(run_workers(turns, [ThreadWorker(deaths=1)], tries=2))
    assert retried["long"].final.count("final") == 3
    failed = results_of(run_workers(turns, [worker := ThreadWorker(deaths=1)], tries=1))
    assert failed == {"long": Failure("the worker died."), "short": retried["short"]}
    assert worker.sections < 3  # The rest of the failed turn is dropped.


def test_a_long_turn_gets_a_worker_for_each_window(long_turn, tmp_path):
    whisper, other = (find_recognizer(ReplaySettings(name)) for name in ("whisper", LOUDNESS))
    short = read_corpus(make_corpus(tmp_path, 2))
    assert [count_useful_workers([long_turn], whisper, most) for most in (1, 2, 64)] == [1, 2, 3]
    assert count_useful_workers(short, whisper, 64) == 2
    assert count_useful_workers([long_turn], other, 64) == 1


def test_progress_shows_inside_one_turn_of_any_recognizer(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    path = write(tmp_path / "turn.wav", SPEECH[:160_000])
    with caplog.at_level(logging.INFO, "tracekit"):
        tracekit.replay(path, run=tmp_path / "run", recognizer="recognizers_for_tests:Slow")
    assert "Replaying: 0." in caplog.text and " of 1, 0:00:0" in caplog.text
