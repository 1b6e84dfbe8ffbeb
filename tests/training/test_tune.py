import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers

import tracekit
from made_up import conversations, write_run
from tracekit import Endpointer, Policy, TracekitError
from tracekit.detectors.registry import find_detector


@pytest.fixture
def run(combined_run, tmp_path):
    return shutil.copytree(combined_run, tmp_path / "run")


@pytest.fixture
def light_cli(cli):
    """Runs a command, and fails if it imports torch."""

    def run(*arguments):
        result = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert "numpy" in imported
        assert "torch" not in imported
        return result

    return run


def model_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    ours = ("tracekit.json", "README.md", ".tracekit-files.json", "vectors.json")
    return {path.relative_to(folder): path.read_bytes() for path in files if path.name not in ours}


def test_tuning_for_another_app_trains_nothing_and_records_the_conditions(light_cli, run):
    (run / "detector/notes.txt").write_text("mine")
    (run / "detector/audio/notes.txt").write_text("mine too")
    before, files = find_detector(str(run / "detector")), model_files(run / "detector")
    summary = light_cli("tune", "--budget", 0.15, "--asr-latency-ms", 300, "--poll-ms", 100, "--json").json
    after = find_detector(str(run / "detector"))
    assert model_files(run / "detector") == files
    assert (after.budget, after.conditions) == (0.15, replace(before.conditions, asr_latency_ms=300, poll_ms=100))
    assert after.policy == Policy(**summary["policy"]) != before.policy
    assert find_detector(str(run.parent / summary["previous"])).modes == before.modes

    # The next command starts from what the folder records.
    assert tracekit.tune(run=run).attrs["summary"]["modes"] == summary["modes"]
    settings = tracekit.score(run=run).attrs["summary"]["settings"]
    assert (settings["asr_latency_ms"], settings["poll_ms"]) == (300, 100)


def test_tuning_again_changes_nothing_and_each_condition_changes_something(run, tmp_path):
    trained, modes = find_detector(str(run / "detector")).modes, {}
    for name, value in {"by": None, "budget": 0.2, "asr_latency_ms": 400, "poll_ms": 500, "model_ms": 300}.items():
        tracekit.tune(run=run, output=tmp_path / name, **{name: value})
        modes[name] = find_detector(str(tmp_path / name)).modes
    assert modes.pop("by") == trained == find_detector(str(run / "detector")).modes
    assert all(each["text"] != trained["text"] for each in modes.values())
    assert not (run / "detector-1").exists()


def test_each_language_gets_a_policy_that_the_endpointer_uses(light_cli, run):
    assert "(de)" in light_cli("tune", "--by", "language").stdout
    policies = find_detector(str(run / "detector")).modes["text"].by_language
    assert policies["de"] != policies["en"]
    assert Endpointer.load(run / "detector", language="German").policy == policies["de"]


def test_an_export_is_tuned_in_place(light_cli, run, combined_onnx, tmp_path):
    folder = shutil.copytree(combined_onnx, tmp_path / "onnx")
    assert light_cli("tune", "--detector", "onnx", "--budget", 0.2, "--json").json["detector"] == "onnx"
    assert model_files(folder) == model_files(combined_onnx)
    assert Endpointer.load(folder).policy != Endpointer.load(combined_onnx).policy


@pytest.mark.parametrize("name", ["timer", "punctuation", "word-count", "smart-turn", "punctuation+word-count"])
def test_built_in_detectors_are_saved_with_the_policy_that_score_ranked(light_cli, combined_run, tmp_path, name):
    if name == "smart-turn":
        pytest.importorskip("pipecat")
    run = write_run(tmp_path / "run", tracekit.Run(combined_run).traces()[: 20 if name == "smart-turn" else None])
    printed = light_cli("tune", "--detector", name, "--model-ms", 0).stdout
    ranked = tracekit.score(name, run=run).attrs["summary"]["detectors"][name]["budgets"]["0.05"]["policy"]
    assert Endpointer.load(run / "detector").detector.policy == Policy(**ranked)
    assert Policy(**ranked).describe() in " ".join(printed.split())


def test_local_models_are_copied_so_that_the_folder_stands_alone(tmp_path, small_llama):
    run, llama, bert = write_run(tmp_path / "run", conversations(60)), tmp_path / "llama", tmp_path / "bert"
    shutil.copytree(small_llama, llama)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(vocab_size=2000, initializer_range=0.5, **shape)
    transformers.BertForSequenceClassification(config).save_pretrained(bert)
    transformers.AutoTokenizer.from_pretrained(llama).save_pretrained(bert)
    moment, expected = tracekit.Moment("call me", "call me"), {}
    for number, name in enumerate([f"zero-shot:{llama}", str(bert), f"{bert}+zero-shot:{llama}"]):
        tracekit.tune(name, run=run, output=(output := tmp_path / f"saved-{number}"))
        expected[output] = {member.name: member.ask([moment])[0] for member in find_detector(name).members}
    shutil.rmtree(llama)
    shutil.rmtree(bert)
    for output, answers in expected.items():
        endpointer = Endpointer.load(output, wait_ms=60_000)
        endpointer.update(0, "call me", True)
        assert endpointer.answers == pytest.approx(answers, rel=1e-3)


def test_a_version_1_detector_is_tuned_and_kept(tmp_path):
    stored = Path(__file__).parents[1] / "formats/v1/detector"
    run = write_run(tmp_path / "run", conversations(60))
    shutil.copytree(stored, run / "detector")
    tracekit.tune(run=run)
    assert (run / "detector-1/tracekit.json").read_bytes() == (stored / "tracekit.json").read_bytes()
    assert json.loads((run / "detector/tracekit.json").read_text())["format_version"] == 2
    old, new = (Endpointer.load(folder, wait_ms=60_000) for folder in (stored, run / "detector"))
    assert new.update(0, "call me", True) == old.update(0, "call me", True)


@pytest.mark.parametrize("name", ["mine:detect", "punctuation+mine:detect"])
def test_plugins_are_refused(cli, tmp_path, name):
    run = write_run(tmp_path / "run", conversations(30))
    (tmp_path / "mine.py").write_text("def detect(moments):\n    return [0.5] * len(moments)\n")
    assert "Python plug-in" in cli("tune", "--detector", name, code=1).stderr
    assert not (run / "detector").exists()


def test_a_timer_policy_is_never_saved_in_silence(cli, tmp_path):
    # No partial has punctuation, so this detector always answers 0.
    traces = conversations(100)
    bare = [
        replace(t, partials=tuple(p._replace(text=p.text.rstrip(".?!,").replace(".", "")) for p in t.partials))
        for t in traces
    ]
    write_run(tmp_path / "run", bare)
    result = cli("tune", "--detector", "punctuation", "--json")
    assert Policy(**result.json["policy"]).is_timer
    assert "no better than a timer" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("traces", "options", "message"),
    [
        (conversations(5), {}, "too few"),
        ([replace(trace, speech=None) for trace in conversations(30)], {}, "no speech times"),
        (conversations(30), {"budget": 5}, "between 0 and 1"),
        (conversations(30), {"by": "speaker"}, "takes language"),
        (conversations(30), {"inputs": "audio"}, "no model for"),
        (conversations(30), {"poll_ms": -1}, "between 0 and"),
    ],
)
def test_what_cannot_be_tuned_is_refused_and_writes_no_detector(tmp_path, traces, options, message):
    with pytest.raises(TracekitError, match=message):
        tracekit.tune("punctuation", run=write_run(tmp_path, traces), **options)
    assert not (tmp_path / "detector").exists()
