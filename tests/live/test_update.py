"""The Endpointer without audio."""

import asyncio
import json
import threading
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

import tracekit
from made_up import conversations, write_run
from playing import by_update
from tracekit import Decision, Endpointer, Moment, Policy
from tracekit.live import seldom_log

EAGER = Policy(threshold=0, delay_ms=200, timeout_ms=1500)


def network(endpointer):
    return endpointer.detector.members[0].network


@pytest.fixture
def endpointer(trained_run):
    return Endpointer.load(trained_run / "detector", policy=EAGER, wait_ms=60_000)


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
    calls, resume = [], network(endpointer).resume
    monkeypatch.setattr(
        network(endpointer), "resume", lambda prompt, earlier: calls.append(earlier) or resume(prompt, earlier)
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
    seldom_log._logged_at.clear()
    monkeypatch.setattr(network(endpointer), "resume", fault)
    assert [endpointer.update(t, "hi", t == 0).reason for t in (0, 100, 1599, 1600)] == [None, None, None, "timeout"]
    assert "detector failed" in caplog.text


def test_async_does_not_block_and_drops_a_stale_answer(endpointer, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    (old,) = endpointer.detector.members[0].encode([Moment("old", "old")])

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

    monkeypatch.setattr(network(endpointer), "resume", resume)
    first, second = asyncio.run(scenario())
    assert not first.ended
    assert second == Decision(False, None, 0.0)


def test_endpointers_share_one_model(trained_run, endpointer):
    other = Endpointer.load(trained_run / "detector")
    assert network(other) is network(endpointer)
    assert other.policy != endpointer.policy


@pytest.mark.parametrize(("recipe", "method"), [("yes-no", "lora"), ("decision-tokens", "lora"), ("yes-no", "probe")])
def test_a_resident_model_and_its_adapter_are_unchanged(tmp_path, small_llama, recipe, method):
    tracekit.label(run=write_run(tmp_path, conversations(20)))
    tracekit.train(run=tmp_path, base=small_llama, recipe=recipe, method=method, epochs=1, learning_rate=3e-3)
    base = transformers.AutoModelForCausalLM.from_pretrained(small_llama)
    app = get_peft_model(base, LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)).eval()
    tokens = torch.arange(9)[None]
    before = app(tokens).logits

    shared = Endpointer.load(tmp_path / "detector", base_model=app, wait_ms=60_000)
    alone = Endpointer.load(tmp_path / "detector", wait_ms=60_000)
    assert shared.update(0, "call me a", True).probability == pytest.approx(
        alone.update(0, "call me a", True).probability, abs=1e-4
    )
    assert torch.equal(app(tokens).logits, before)
    assert list(app.peft_config) == ["default"]
    assert (
        network(shared).body.layers[0].mlp.up_proj.weight.data_ptr()
        == base.model.layers[0].mlp.up_proj.weight.data_ptr()
    )


def test_a_policy_that_is_assigned_holds_at_once(endpointer):
    endpointer.update(0, "hello", True)
    endpointer.policy = Policy(1, 200, 700)
    assert [endpointer.update(t, "hello", False).reason for t in (100, 799, 800)] == [None, None, "timeout"]


def test_a_version_1_detector_answers_as_its_release_did():
    stored = Path(__file__).parents[1] / "formats/v1"
    endpointer, answers = (
        Endpointer.load(stored / "detector", wait_ms=60_000),
        pd.read_parquet(stored / "scores/probabilities.parquet"),
    )
    assert endpointer.policy == Policy(**json.loads((stored / "detector/tracekit.json").read_text())["policy"])
    ends = pd.read_parquet(stored / "scores/turns.parquet").query("mode == 'saved'")
    assert len(ends) > 0
    for row in ends.itertuples():
        trace = tracekit.Run(stored).trace(row.id)
        assert by_update(endpointer, trace) == (row.time_ms, "timeout" if row.outcome == "missed" else "detector")
        endpointer.reset(trace.context)
        live = {each.time_ms: endpointer.update(each.time_ms, each.text, True).probability for each in trace.partials}
        old = answers[answers.id == row.id].dropna()
        assert [live[time_ms] for time_ms in old.time_ms] == pytest.approx(list(old.probability), abs=1e-5)
