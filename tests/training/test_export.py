import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import tracekit
from in_node import check_in_node
from made_up import conversations, small_model, write_run
from tracekit import Endpointer, Moment, Policy, TracekitError
from tracekit.detectors.registry import find_detector
from tracekit.models.onnx_lm import OnnxLM
from tracekit.util.log_odds import logit, sigmoid

SERVING = """
import json, sys, wave, tracekit
live = tracekit.Endpointer.load(sys.argv[1], wait_ms=60_000)
answers = [live.update(0, text, True).probability for text in sys.argv[3:]]
live.reset()
with wave.open(sys.argv[2]) as file:
    decision = live.feed(file.readframes(file.getnframes()) + bytes(200_000), None)
print(json.dumps([answers, decision.ended, live.answers["audio"], sorted(sys.modules)]))
"""


def test_an_export_reads_and_listens_without_torch_or_the_steps(combined_run, combined_onnx):
    texts, recording = ["call", "call my sister", "call me"], tracekit.Run(combined_run).traces()[0].audio.path
    output = subprocess.check_output([sys.executable, "-c", SERVING, combined_onnx, recording, *texts])
    answers, ended, audio_answer, modules = json.loads(output)
    unwanted = {
        "torch",
        "transformers",
        "pyarrow",
        "pandas",
        "sklearn",
        "scipy",
        "tracekit.scoring",
        "tracekit.storage",
    }
    assert not unwanted & set(modules)
    assert ended
    assert 0 < audio_answer < 1
    original, exported = (find_detector(str(folder)) for folder in (combined_run / "detector", combined_onnx))
    assert answers == pytest.approx(original.members[0].ask([Moment(text, text) for text in texts]), abs=0.02)
    assert [each.fingerprint for each in exported.members[1:]] == [each.fingerprint for each in original.members[1:]]
    assert 0 < exported.training["drift"]["max"] < 0.05
    assert str(combined_onnx.parents[1]).encode() not in (combined_onnx / "model.onnx").read_bytes()


def test_an_export_is_tuned_on_its_own_answers(trained_run, tmp_path, monkeypatch):
    """Real quantising moves so little that both policies could be equal. Here it takes 2 from the log odds."""
    run, probabilities = shutil.copytree(trained_run, tmp_path / "run"), OnnxLM.probabilities
    monkeypatch.setattr(OnnxLM, "probabilities", lambda *given: sigmoid(logit(probabilities(*given)) - 2))
    before = tracekit.tune(run=run, model_ms=16).attrs["summary"]["modes"]["text"]["combiner"]
    tracekit.export_onnx(tmp_path / "small", run=run, int8=True)
    after = Endpointer.load(tmp_path / "small").detector.modes["text"].combiner
    assert before["weights"]["text"] > 0.2
    assert after.bias - before["bias"] == pytest.approx(2 * before["weights"]["text"], abs=0.15)
    scored = tracekit.score(str(tmp_path / "small"), run=run).attrs["summary"]["detectors"][str(tmp_path / "small")]
    assert Policy(**scored["budgets"]["0.05"]["policy"]) == Endpointer.load(tmp_path / "small").policy


def test_an_export_keeps_its_policies_where_the_recordings_are_gone(cli, combined_run, tmp_path):
    write_run(tmp_path / "run", [replace(trace, audio=None) for trace in tracekit.Run(combined_run).traces()])
    tracekit.tune(str(combined_run / "detector"), run=combined_run, inputs="audio", output=tmp_path / "audio")
    result = cli("export", "--onnx", "out", "--detector", "audio")
    assert "no recordings" in " ".join(result.stderr.split())
    kept, original = (find_detector(str(tmp_path / name)) for name in ("out", "audio"))
    assert (kept.modes, kept.conditions) == (original.modes, original.conditions)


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
    assert check_in_node(tmp_path / "onnx")["text answer"] < 1e-4
