import runpy
import shutil
from pathlib import Path

import nbformat
import pytest

import tracekit
from made_up import write_run
from report_runs import import_untimed, plain_turns

REFRESH = runpy.run_path(str(Path(__file__).parents[2] / "notebooks/refresh.py"))
SHOWN = {
    "1": ("ms after the end of speech", "How far partials trail", "place from the end", "the final revises"),
    "2": ("turns without a positive", "Partials labelled as finished", "ms_before_the_end", "the final revises"),
    "3": ("timer that cuts off as many", "Cut-offs against latency", "partials late by", "probability"),
}
each_notebook = pytest.mark.parametrize("path", REFRESH["NOTEBOOKS"], ids=lambda path: path.stem)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def without_models(path):
    notebook = nbformat.read(path, 4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += "\nDETECTOR = 'punctuation'"
    return notebook


def check_outputs(notebook, path, run):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [text for text in SHOWN[path.name[0]] if text not in str(outputs)] == []
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    assert not REFRESH["local_paths"](notebook, run)


@each_notebook
def test_notebook_is_stored_with_small_outputs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run `python notebooks/refresh.py`."
    assert path.stat().st_size < 100_000 and "synthetic" in notebook.cells[0].source
    check_outputs(notebook, path, tmp_path / "run")


@each_notebook
def test_notebook_runs_on_the_sample_and_leaves_the_run_as_it_was(path, sample_run, tmp_path):
    run = shutil.copytree(sample_run, tmp_path / "calls")
    tracekit.label(run=run, within=1)
    tracekit.score("word-count", run=run)
    before = contents(run)
    REFRESH["execute"](notebook := without_models(path), run)
    check_outputs(notebook, path, run)
    assert contents(run) == before


@each_notebook
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_notebook_runs_on_a_log_without_speech_times(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEKIT_RUN", str(run := import_untimed(tmp_path / "calls", plain_turns(8))))
    before = contents(run)
    exec("\n".join(cell.source for cell in without_models(path).cells if cell.cell_type == "code"), {})
    assert contents(run) == before


def test_outputs_are_stored_only_from_the_sample(tmp_path):
    with pytest.raises(SystemExit, match="not of the packaged sample"):
        REFRESH["main"](write_run(tmp_path / "run", plain_turns(3)))
