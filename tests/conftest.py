import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import tracekit
from made_up import conversations, small_model, write_run
from spliced import spliced_turns

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")

SAMPLE = Path(__file__).parents[1] / "corpora"


@pytest.fixture(scope="session")
def data():
    """Real speech, which is not ours to commit."""
    if not (folder := os.environ.get("TRACEKIT_TEST_DATA")):
        pytest.skip("TRACEKIT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def cli(tmp_path):
    """Run the real command in the test's folder. With --json, the parsed output is `.json`."""

    def run(*arguments, code=0, **options):
        command = [sys.executable, "-m", "tracekit", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600, **options)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        result.json = json.loads(result.stdout) if "--json" in arguments and result.stdout else None
        return result

    return run


@pytest.fixture(scope="session")
def sample_run(tmp_path_factory):
    """Half of the sample through real Whisper, at a long step to be quick. Copy it before changing it."""
    run = tmp_path_factory.mktemp("sample") / "run"
    tracekit.replay(SAMPLE, run=run, step_ms=600, limit=40)
    return run


@pytest.fixture(scope="session")
def small_llama(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, small_llama):
    """Scripted turns with a dataset and a small LoRA detector. Copy it before changing it."""
    run = write_run(tmp_path_factory.mktemp("trained") / "run", conversations(400))
    tracekit.label(run=run, within=0)
    tracekit.train(run=run, base=small_llama, learning_rate=3e-3, epochs=1)
    return run


@pytest.fixture(scope="session")
def combined_run(tmp_path_factory, small_llama):
    """Spliced recordings with a detector that has a text, a last-words and an audio model. Copy it to change it."""
    folder = tmp_path_factory.mktemp("combined")
    run = write_run(folder / "run", spliced_turns(folder / "audio", 110))
    tracekit.label(run=run, within=0)
    tracekit.train(run=run, base=small_llama, learning_rate=3e-3, epochs=1, model_ms=16)
    return run


@pytest.fixture(scope="session")
def combined_onnx(tmp_path_factory, combined_run):
    """The int8 export of the detector of `combined_run`."""
    folder = tmp_path_factory.mktemp("export") / "onnx"
    tracekit.export_onnx(folder, run=combined_run, int8=True)
    return folder
