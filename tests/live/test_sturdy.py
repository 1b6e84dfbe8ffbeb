"""The Endpointer in a server: stalled calls, many streams, forks and any chat history."""

import multiprocessing
import random
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from made_up import SENTENCES
from tracekit import Endpointer, Moment, Policy
from tracekit.detectors.detector import Detector, Mode
from tracekit.detectors.member import Member
from tracekit.live import model_threads, seldom_log
from tracekit.models.prompts import agent_line

PATIENT_MS = 20_000


class Stalling(Member):
    """Is sure of any text, but hangs on those that begin with "stall" until it is released."""

    def __init__(self):
        super().__init__("stalling")
        self.release, self.entered, self.calls = threading.Event(), threading.Semaphore(0), []

    def predict(self, moments):
        if moments[0].text.startswith("stall"):
            self.entered.release()
            self.release.wait(60)
        return [1 / (moment.text != "fail") for moment in moments]

    def ask_streams(self, moments, states):
        self.calls.append(moments)
        return super().ask_streams(moments, states)

    def endpointer(self, wait_ms=None):
        return Endpointer(Detector("test", (self,), modes={"text": Mode(Policy(0.5, 200, 30_000))}), wait_ms=wait_ms)

    def stall(self, count):
        for _ in range(count):
            self.endpointer(0).update(0, "stall", True)
            assert self.entered.acquire(timeout=20)


@pytest.fixture
def member():
    stalling = Stalling()
    yield stalling
    stalling.release.set()


@pytest.fixture
def one_thread(monkeypatch):
    """Model calls run one after another, however long they take."""
    threads = model_threads.ModelThreads("test")
    threads._cores = 1
    monkeypatch.setattr(model_threads, "STALLED_S", 60)
    monkeypatch.setitem(model_threads.THREADS, "text", threads)


def test_a_stream_whose_call_has_stalled_takes_one_thread_and_recovers_in_its_next_turn(member):
    stalled = member.endpointer(PATIENT_MS).fork(wait_ms=0)
    stalled.update(0, "stall", True)
    assert member.entered.acquire(timeout=20)
    for time_ms in range(100):
        stalled.update(time_ms, f"stall {time_ms}", True)
    assert member.endpointer(PATIENT_MS).update(0, "hello", True).probability == 1
    assert len(member.calls) == 2
    stalled.reset()
    deadline = time.monotonic() + 20
    while stalled.update(0, "hello", True).probability is None:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_more_stalled_calls_than_cores_do_not_starve_another_stream(member, monkeypatch):
    monkeypatch.setattr(model_threads, "STALLED_S", 0.05)
    member.stall(model_threads.THREADS["text"]._cores + 3)
    assert member.endpointer(PATIENT_MS).update(0, "hello", True).probability == 1


def test_a_stalled_model_leaves_the_timeout_and_one_warning(member, caplog):
    seldom_log._logged_at.clear()
    for endpointer in (member.endpointer(0) for _ in range(3)):
        reasons = [endpointer.update(t, f"stall {t // 500}", t == 0).reason for t in range(0, 30_101, 100)]
        assert reasons == [None] * 301 + ["timeout"]
    assert caplog.text.count("is slow") == 1


@pytest.mark.parametrize("way_in", ["update", "feed"])
def test_a_live_stream_waits_only_briefly_and_a_recording_spends_its_lead(member, monkeypatch, way_in):
    clock = SimpleNamespace(ms=0.0, waits_ms=[])

    def wait(answers, seconds):
        clock.ms += seconds * 1000
        clock.waits_ms.append(seconds * 1000)

    monkeypatch.setattr("tracekit.live.wait_budget._clock_ms", lambda: clock.ms)
    monkeypatch.setattr("tracekit.live.endpointer.wait", wait)

    def longest_wait_ms(is_live):
        endpointer, began_ms, clock.waits_ms = member.endpointer(), clock.ms, []
        for time_ms in range(0, 3000, 20):
            if is_live and not 1000 < time_ms < 1600:  # The network holds back some pieces, which then come at once.
                clock.ms = max(clock.ms, began_ms + time_ms + 600 * (time_ms == 1000))
            text = f"stall {time_ms // 300}" if is_live or time_ms > 2000 else None
            endpointer.update(time_ms, text, True) if way_in == "update" else endpointer.feed(np.zeros(320), text)
        return round(max(clock.waits_ms))

    assert 0 < longest_wait_ms(is_live=True) <= 50
    assert longest_wait_ms(is_live=False) == 1000


def test_streams_in_a_silence_go_first_and_only_the_newest_text_is_asked(member, one_thread):
    member.stall(1)
    talking, silent = member.endpointer(0), member.endpointer(0)
    for time_ms, text in enumerate(["a", "a b", "a b c"]):
        talking.update(time_ms, text, True)
    silent.update(0, "done", True)
    silent.update(10, "done", False)
    member.release.set()
    member.endpointer(PATIENT_MS).update(0, "last", True)
    assert [moment.text for (moment,) in member.calls] == ["stall", "done", "a b c", "last"]


def test_waiting_streams_share_a_call_and_a_failure_stays_with_its_stream(member, one_thread):
    member.streams_per_call = 3
    member.stall(1)
    streams = {text: member.endpointer(0) for text in ("one", "fail", "two")}
    for text, endpointer in streams.items():
        endpointer.update(0, text, True)
    member.release.set()
    member.endpointer(PATIENT_MS).update(0, "last", True)
    assert [moment.text for moment in member.calls[1]] == list(streams)
    assert [each.update(1, None, True).probability for each in streams.values()] == [1, None, 1]


def test_streams_that_are_answered_together_get_the_answers_that_they_get_alone(combined_onnx):
    model, rng = Endpointer.load(combined_onnx).detector.members[0], random.Random(0)
    assert model.streams_per_call > 1
    sentences, states = [rng.choice(SENTENCES).split() for _ in range(6)], [None] * 6
    for _ in range(5):
        texts = [" ".join(said[: rng.randint(1, len(said))]) for said in sentences]
        moments = [Moment(text, text) for text in texts]
        together, states = zip(*model.ask_streams(moments, states), strict=True)
        assert together == pytest.approx([model.ask_next(moment, None)[0] for moment in moments], abs=2e-3)
        assert len(set(together)) > 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_the_models_answer_in_a_forked_child(request, runtime):
    folder = request.getfixturevalue("combined_onnx" if runtime == "onnx" else "combined_run")
    loaded = Endpointer.load(folder if runtime == "onnx" else folder / "detector", wait_ms=PATIENT_MS, threads=2)
    expected = loaded.update(0, "call my sister", True).probability
    fork = multiprocessing.get_context("fork")
    answers = fork.SimpleQueue()

    def serve():
        loaded.reset()
        answers.put([each.update(0, "call my sister", True).probability for each in (loaded, loaded.fork())])

    child = fork.Process(target=serve, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert answers.get() == pytest.approx([expected] * 2, abs=2e-3)


ASKED = {"role": "assistant", "content": "Where to?"}


@pytest.mark.parametrize(
    "context",
    [
        [ASKED, {"role": "assistant", "content": None, "tool_calls": []}, {"role": "tool", "content": "{}"}],
        [ASKED, {"role": "assistant"}, {"type": "function_call_output"}, {"role": "developer", "content": "Be brief."}],
        [{"role": "assistant", "content": [{"type": "text", "text": "Where"}, {"type": "image_url"}, "to?"]}],
        [SimpleNamespace(role="assistant", content=[SimpleNamespace(text="Where to?"), object()]), object()],
    ],
)
def test_reset_finds_the_agents_line_in_any_chat_history(member, context):
    endpointer = member.endpointer(PATIENT_MS)
    endpointer.reset(None)
    endpointer.reset(context)
    endpointer.update(0, "hello", True)
    assert agent_line(member.calls[0][0].context) == "Where to?"
