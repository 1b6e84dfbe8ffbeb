import asyncio
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

import tracekit
from conftest import SAMPLE
from made_up import conversations, small_model, write_run
from tracekit import Decision, Endpointer, Policy, TracekitError
from tracekit.audio.decoding import load_audio
from tracekit.detectors.registry import find_detector
from tracekit.traces import Clip

EAGER = Policy(threshold=0, delay_ms=200, timeout_ms=1500)


@pytest.fixture
def endpointer(trained_run):
    return Endpointer.load(trained_run / "detector", policy=EAGER, wait_ms=60_000)


def play(endpointer, trace):
    """Feed a trace every 2 ms, which meets every time in it, and return when and why it ended."""
    endpointer.reset(trace.context)
    arrivals, text = {partial.time_ms: partial.text for partial in trace.partials}, ""
    for time_ms in range(0, 60_000, 2):
        text = arrivals.get(time_ms, text)
        decision = endpointer.update(time_ms, text, any(start <= time_ms < end for start, end in trace.speech))
        if decision.ended:
            return time_ms, decision.reason


@pytest.mark.parametrize("poll_ms", [0, 250])
def test_real_traces_fire_where_score_said(trained_run, sample_run, tmp_path, poll_ms):
    run, folder = shutil.copytree(sample_run, tmp_path / "run"), str(trained_run / "detector")
    tracekit.score(folder, run=run)
    threshold = pd.read_parquet(run / "scores/probabilities.parquet").probability.quantile(0.7) + 1e-4
    tracekit.score(folder, run=run, threshold=threshold, poll_ms=poll_ms)
    outcomes = pd.read_parquet(run / "scores/turns.parquet").query("detector == @folder")
    assert outcomes.query("mode == 'gated'").outcome.nunique() == 3
    for mode, policy in (("saved", None), ("gated", Policy(threshold))):
        endpointer = Endpointer.load(folder, policy=policy, poll_ms=poll_ms, wait_ms=60_000)
        scored = {
            r.id: (r.time_ms, "timeout" if r.outcome == "missed" else "detector")
            for r in outcomes[outcomes["mode"] == mode].itertuples()
        }
        assert {trace.id: play(endpointer, trace) for trace in tracekit.Run(run).traces()} == scored


def test_it_waits_for_speech_and_then_for_quiet(endpointer):
    script = [
        (0, False),
        (5000, False),
        (5100, True),
        (9000, True),
        (9100, False),
        (9299, False),
        (9300, False),
        (9400, True),
    ]
    assert [endpointer.update(t, "hello", speaking).reason for t, speaking in script] == [None] * 6 + ["detector"] * 2
    endpointer.reset("Anything else?")
    assert endpointer.update(0, "", True) == Decision(False, None, None)


def test_the_model_is_called_for_new_text_once_per_poll(endpointer, monkeypatch):
    calls, resume = [], endpointer.detector.network.resume
    monkeypatch.setattr(
        endpointer.detector.network, "resume", lambda prompt, earlier: calls.append(earlier) or resume(prompt, earlier)
    )
    polled = endpointer.fork(poll_ms=100)
    for time_ms, text in [
        (0, "a"),
        (0, "a b"),
        (50, "a b c"),
        (100, "a b c d"),
        (200, "A, b c d."),
        (300, ""),
        (400, "a b c d"),
    ]:
        polled.update(time_ms, text, True)
    assert [earlier is not None for earlier in calls] == [False, True]


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: (float("nan"), None)])
def test_a_failing_model_leaves_the_timeout(endpointer, monkeypatch, caplog, fault):
    monkeypatch.setattr(endpointer.detector.network, "resume", fault)
    assert [endpointer.update(t, "hi", t == 0).reason for t in (0, 100, 1599, 1600)] == [None, None, None, "timeout"]
    assert "detector failed" in caplog.text


def test_a_hung_model_leaves_the_timeout(endpointer, monkeypatch, caplog):
    release = threading.Event()
    monkeypatch.setattr(endpointer.detector.network, "resume", lambda *_: release.wait(60) and (1.0, None))
    impatient = endpointer.fork(wait_ms=20)
    reasons = [impatient.update(t, f"word {t}", t == 0).reason for t in (0, 100, 1599, 1600)]
    release.set()
    assert reasons == [None, None, None, "timeout"]
    assert "slow" in caplog.text


def test_async_does_not_block_and_drops_a_stale_answer(endpointer, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    (old,) = endpointer.detector.encode([("old", "")])

    def resume(prompt, earlier):
        entered.set()
        return float(release.wait(60) and prompt == old), None

    async def scenario():
        await endpointer.update_async(0, "", True)
        first = asyncio.create_task(endpointer.update_async(100, "old", False))
        await asyncio.to_thread(entered.wait, 60)  # The loop runs while the model is stuck.
        second = asyncio.create_task(endpointer.update_async(400, "old and new", False))
        await asyncio.sleep(0)
        release.set()
        return await first, await second

    monkeypatch.setattr(endpointer.detector.network, "resume", resume)
    first, second = asyncio.run(scenario())
    assert not first.ended
    assert second == Decision(False, None, 0.0)


def test_endpointers_share_one_model(trained_run, endpointer):
    other = Endpointer.load(trained_run / "detector")
    assert other.detector.network is endpointer.detector.network
    assert other.policy != endpointer.policy


@pytest.mark.parametrize(("recipe", "method"), [("yes-no", "lora"), ("decision-tokens", "lora"), ("yes-no", "probe")])
def test_a_resident_model_and_its_adapter_are_unchanged(tmp_path, small_llama, recipe, method):
    tracekit.label(run=write_run(tmp_path, conversations(20)))
    tracekit.train(run=tmp_path, base=small_llama, recipe=recipe, method=method, epochs=1, learning_rate=3e-3)
    base = transformers.AutoModelForCausalLM.from_pretrained(small_llama)
    app = get_peft_model(base, LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)).eval()
    tokens = torch.arange(9)[None]
    before = app(tokens).logits

    shared = Endpointer.load(tmp_path / "detector", base_model=app)
    alone = Endpointer.load(tmp_path / "detector")
    assert shared.update(0, "call me a", True).probability == pytest.approx(
        alone.update(0, "call me a", True).probability, abs=1e-4
    )
    assert torch.equal(app(tokens).logits, before)
    assert list(app.peft_config) == ["default"]
    assert (
        shared.detector.network.body.layers[0].mlp.up_proj.weight.data_ptr()
        == base.model.layers[0].mlp.up_proj.weight.data_ptr()
    )


def test_an_onnx_export_runs_without_torch_and_has_its_own_policy(cli, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    exported = tracekit.export_onnx(tmp_path / "small", run=run, int8=True).attrs["summary"]
    assert 0 < exported["drift"]["max"] < 0.05
    script = """
import json, sys, tracekit
live = tracekit.Endpointer.load("small", wait_ms=60_000)
answers = [live.update(0, text, True).probability for text in ("call", "call my sister", "call me")]
scored = tracekit.score("small", cache=False).attrs["summary"]["detectors"]["small"]
print(json.dumps([answers, scored["budgets"]["0.05"]["policy"], "torch" in sys.modules]))
"""
    answers, policy, has_torch = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert not has_torch
    assert policy == exported["policy"] != asdict(Endpointer.load(run / "detector").policy)
    assert answers == pytest.approx(
        find_detector(str(tmp_path / "small")).ask([(t, "") for t in ("call", "call my sister", "call me")]), abs=1e-3
    )
    assert str(tmp_path.parent).encode() not in (tmp_path / "small/model.onnx").read_bytes()


def test_an_export_never_replaces_other_files(trained_run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for target in (tmp_path, trained_run / "detector"):
        with pytest.raises(TracekitError, match="holds other files"):
            tracekit.export_onnx(target, run=trained_run)


@pytest.mark.parametrize(("kind", "recipe"), [("lfm2", "yes-no"), ("qwen3_5", "eos")])
def test_stateful_architectures_export(tmp_path, kind, recipe):
    tracekit.label(run=write_run(tmp_path, conversations(5)))
    tracekit.train(run=tmp_path, base=small_model(tmp_path / "base", kind), recipe=recipe, epochs=1)
    assert tracekit.export_onnx(tmp_path / "onnx", run=tmp_path).attrs["summary"]["drift"]["max"] < 1e-4


def test_listen_ends_each_turn_of_piped_sound(trained_run, tmp_path):
    clips = [np.pad(load_audio(Clip(str(SAMPLE / f"audio/turn-{n}.opus"))), (0, 80_000)) for n in ("04", "14")]
    pcm = (np.concatenate(clips) * 32767).astype("<i2").tobytes()
    command = [sys.executable, "-m", "tracekit", "listen", "-", "--run", trained_run, "--language", "en", "--json"]
    command += ["--recognizer", "whisper-fast"]
    turns = json.loads(subprocess.run(command, input=pcm, stdout=subprocess.PIPE, check=True).stdout)["turns"]
    assert len(turns) == 2
    assert "weather" in turns[0]["text"]
    assert "kitchen" in turns[1]["text"]


def test_listen_runs_no_recognizer_that_only_the_detectors_folder_names(trained_run):
    with pytest.raises(TracekitError, match="trained on 'scripted'"):
        next(tracekit.listen(SAMPLE / "audio/turn-04.opus", run=trained_run))
