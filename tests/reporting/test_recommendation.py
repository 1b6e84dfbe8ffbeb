"""What the page says first, and the command that it offers next."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import tracekit
from made_up import conversations, noise, oracle, write_run
from report_runs import import_untimed, plain_turns
from tracekit.cli import build_app
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.recommendation import recommend
from tracekit.reporting.sample import is_packaged_sample
from tracekit.traces import Partial


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer_to(detectors, **settings):
    summary = tracekit.score(detectors, **settings).attrs["summary"]
    return recommend(LastScore(tracekit.Run("run"))), summary


def follow(answer):
    build_app()(shlex.split(answer.next_step.command)[1:], standalone_mode=False)


def test_the_better_detector_is_recommended_though_it_was_named_second():
    write_run("run", conversations(200))
    answer, summary = answer_to([noise, oracle])
    tuned, timer = (summary["detectors"][name]["budgets"]["0.05"] for name in ("oracle", "timer"))
    gain_ms = -tuned["versus"]["timer"]["latency_at_equal_cutoffs_ms"]
    assert answer.headline.startswith(f"Use oracle. It answers {gain_ms:,} ms sooner than a silence timer")
    assert [(each.role, each.metrics.latency_ms, each.is_winner) for each in answer.contenders] == [
        ("Recommended", tuned["latency_ms"], True),
        ("No detector", timer["latency_ms"], False),
    ]
    assert "cannot be saved" in answer.next_step.purpose
    assert "<title>oracle on run" in Path(tracekit.report().attrs["summary"]["path"]).read_text("utf-8")


def test_following_the_next_commands_saves_the_recommended_policy():
    def with_full_stop(trace):  # Only the last words come with one.
        stop = {trace.final: "."}
        return replace(
            trace,
            partials=tuple(Partial(ms, text.strip(".?!") + stop.get(text, ""), None) for ms, text, _ in trace.partials),
        )

    write_run("run", map(with_full_stop, conversations(200)))
    answer, summary = answer_to("punctuation", current="timer,timeout_ms=800", asr_latency_ms=50)
    assert "sooner than your 800 ms timer" in answer.headline and answer.contenders[1].role == "Your set-up"
    follow(answer)
    saved = answer_to("tuned-detector", current="timer,timeout_ms=800")
    assert (
        saved[1]["detectors"]["tuned-detector"]["saved"]["policy"]
        == summary["detectors"]["punctuation"]["at_current"]["policy"]
    )
    assert saved[0].next_step.command == "tracekit listen RECORDING --detector tuned-detector"
    shutil.move("tuned-detector", "run/detector")
    follow(answer_to((), current="timer,timeout_ms=800")[0])
    assert Path("detector-onnx/tracekit.json").exists()


def test_no_detector_is_recommended_without_evidence():
    write_run("run", conversations(200))
    answer = answer_to(noise)[0]
    assert answer.headline == "These turns cannot tell whether noise beats a silence timer."
    assert not any(each.is_winner for each in answer.contenders)
    assert answer.next_step.command == "tracekit label && tracekit train"
    assert answer_to("timer")[0].headline.startswith("Only a silence timer was scored")
    answer = answer_to(noise, current="made_up:oracle,threshold=0.5,timeout_ms=900")[0]
    assert answer.headline.startswith("Keep your present set-up.") and answer.contenders[1].is_winner


def test_log_without_speech_times_is_told_to_add_its_recordings():
    import_untimed(Path("run"), plain_turns(12))
    answer = answer_to("word-count")[0]
    assert answer.contenders == [] and answer.next_step.command == "tracekit import LOGS --corpus RECORDINGS"


def test_the_sample_is_known_wherever_it_lies(sample_run):
    traces = tracekit.Run(sample_run).traces()
    moved = [
        replace(each, audio=each.audio._replace(path=f"/elsewhere/{Path(each.audio.path).name}")) for each in traces
    ]
    assert is_packaged_sample(moved) and is_packaged_sample([replace(each, reference=None) for each in traces])
    assert not is_packaged_sample([replace(each, reference="Other words.") for each in moved])
    assert not is_packaged_sample(plain_turns(3))
