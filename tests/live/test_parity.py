"""What was scored is what ships: the Endpointer ends each turn where `score` stored that it does."""

import json
import shutil

import pytest

import tracekit
from made_up import write_run
from playing import agrees, by_feed, by_update, scored_ends
from spliced import spliced_turns
from tracekit import Endpointer, Policy

BUDGET = 0.2  # So that some turns are cut off in a pause.
DELAYS = {"asr_latency_ms": 130, "poll_ms": 250, "model_ms": 70}


def make_every_answer_count(folder):
    """Smart Turn is no use on spliced speech, so tuning gives it a timer. This puts a graded policy in its place."""
    card = json.loads((folder / "tracekit.json").read_text())
    for mode in (card, *card["fallbacks"].values()):
        mode["policy"] = Policy.graded([(0, 1200), (0.1, 900), (1, 300)]).to_json()
    if card["combines"]:
        card["combiner"] = {"weights": {"text": 0.5, "smart-turn": 0.5, "gaps_so_far": 1}, "bias": 2}
        card["fallbacks"]["audio"]["combiner"] = {"weights": {"smart-turn": 1}, "bias": 0}
    (folder / "tracekit.json").write_text(json.dumps(card))


@pytest.fixture(scope="module")
def detectors(tmp_path_factory, combined_run, combined_onnx, small_llama):
    """Tunes the named detector when it is first needed."""
    home, trained = tmp_path_factory.mktemp("tuned"), str(combined_run / "detector")
    recipes = {
        "combined": {"detector": trained},
        "combined with delays": {"detector": trained, **DELAYS},
        "by language": {"detector": trained, "by": "language"},
        "text": {"detector": trained, "inputs": "text"},
        "audio": {"detector": trained, "inputs": "audio"},
        "onnx": {"detector": str(combined_onnx)},
        "onnx text with delays": {"detector": str(combined_onnx), "inputs": "text", **DELAYS},
        "timer": {"detector": "timer"},
        "punctuation": {"detector": "punctuation"},
        "smart-turn": {"detector": "smart-turn", "model_ms": 50},
        "joined": {"detector": f"zero-shot:{small_llama}+smart-turn", "model_ms": 50},
    }
    # Smart Turn is slow, so it is tuned on fewer turns.
    few = write_run(home / "few", tracekit.Run(combined_run).traces()[:30])

    def tuned(name):
        if is_slow := "smart-turn" in recipes[name]["detector"]:
            pytest.importorskip("pipecat")
        if not (home / name).exists():
            tracekit.tune(run=few if is_slow else combined_run, output=home / name, budget=BUDGET, **recipes[name])
            if is_slow:
                make_every_answer_count(home / name)
        return home / name

    return tuned


@pytest.fixture(scope="module")
def new_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    return write_run(folder / "run", spliced_turns(folder / "audio", 10, seed=1))


def disagreements(folder, run, scored, resampled=False, **feeding):
    endpointer = Endpointer.load(folder, wait_ms=60_000)
    fed = {trace.id: by_feed(endpointer, trace, **feeding) for trace in tracekit.Run(run).traces()}
    assert fed.keys() == scored.keys()
    return {name: (fed[name], scored[name]) for name in fed if not agrees(fed[name], scored[name], resampled)}


@pytest.mark.parametrize(
    ("name", "feeding"),
    [
        ("combined", {}),
        ("combined", {"form": "bytes", "no_text": "", "longest_piece_ms": 900}),
        ("combined with delays", {"form": "int16"}),
        ("by language", {}),
        ("text", {"no_text": ""}),
        ("audio", {"form": "bytes"}),
        ("onnx", {"form": "int16", "longest_piece_ms": 10}),
        ("onnx text with delays", {}),
        ("punctuation", {}),
        ("smart-turn", {}),
        ("joined", {}),
    ],
)
def test_feed_ends_turns_where_score_said(detectors, new_run, name, feeding):
    scored = scored_ends(detectors(name), new_run)
    waits = {scored[trace.id][0] - trace.speech_end_ms for trace in tracekit.Run(new_run).traces()}
    assert len(waits) > 2  # Else any timer would pass.
    assert not disagreements(detectors(name), new_run, scored, **feeding)


@pytest.mark.parametrize("name", ["combined", "joined"])
def test_feed_without_any_text_follows_the_audio_policy(detectors, new_run, name):
    scored = scored_ends(detectors(name), new_run, inputs="audio")
    assert not disagreements(detectors(name), new_run, scored, has_text=False)


@pytest.mark.parametrize(("rate", "form"), [(8000, "bytes"), (44_100, "float"), (48_000, "int16")])
def test_feed_takes_any_rate(detectors, tmp_path, rate, form):
    run = write_run(tmp_path / "run", spliced_turns(tmp_path / "audio", 6, seed=2, rate=rate))
    differing = disagreements(detectors("onnx"), run, scored_ends(detectors("onnx"), run), resampled=True, form=form)
    # A wait that differs by a millisecond decides whether a pause of just that length is cut off.
    assert len(differing) <= 1
    for name, ((_, fed_ms, _), (scored_ms, _)) in differing.items():
        assert any(abs(min(fed_ms, scored_ms) - gap.end_ms) <= 48 for gap in tracekit.Run(run).trace(name).gaps)


@pytest.mark.parametrize(
    "name", ["combined", "combined with delays", "by language", "audio", "onnx", "timer", "smart-turn"]
)
def test_update_ends_turns_where_score_on_text_said(detectors, new_run, name):
    scored, endpointer = (
        scored_ends(detectors(name), new_run, inputs="text"),
        Endpointer.load(detectors(name), wait_ms=60_000),
    )
    step_ms = 1  # A longer step can jump over a wait that ends just before the speech goes on.
    for trace in tracekit.Run(new_run).traces():
        time_ms, reason = by_update(endpointer, trace, step_ms)
        assert 0 <= time_ms - scored[trace.id][0] < step_ms
        assert reason == scored[trace.id][1]


@pytest.mark.parametrize("poll_ms", [0, 250])
def test_real_traces_end_where_score_said_to_the_millisecond(trained_run, sample_run, tmp_path, poll_ms):
    run, folder = shutil.copytree(sample_run, tmp_path / "run"), trained_run / "detector"
    for mode, threshold in (("saved", None), ("gated", 0.8)):
        scored = scored_ends(folder, run, mode, poll_ms=poll_ms, threshold=threshold)
        endpointer = Endpointer.load(folder, policy=threshold and Policy(threshold), poll_ms=poll_ms, wait_ms=60_000)
        traces = [trace for trace in tracekit.Run(run).traces() if trace.is_usable]
        assert {trace.id: by_update(endpointer, trace, 1 if mode == "saved" else 2) for trace in traces} == scored
    assert {reason for _, reason in scored.values()} == {"detector", "timeout"}
