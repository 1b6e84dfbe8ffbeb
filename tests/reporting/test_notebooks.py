import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import tracekit
from report_runs import import_untimed, plain_turns

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SHOWN = {
    "1": ("How far partials trail", "the final revises", "same_words: 100.0%"),
    "2": ("Partials labelled as finished", "ms_before_the_end", "the final revises"),
    "3": ("Cut-offs against latency", "Outcomes against the threshold", "cannot tell whether punctuation"),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.parametrize("kind", ["demo", "log"])
def test_notebook_runs_and_leaves_the_run_as_it_was(path, kind, tmp_path, monkeypatch, request):
    monkeypatch.delenv("TRACEKIT_RUN", raising=False)
    if kind == "demo":
        run = shutil.copytree(request.getfixturevalue("sample_run"), tmp_path / "run")
    else:
        monkeypatch.setenv("TRACEKIT_RUN", str(run := import_untimed(tmp_path / "calls", plain_turns(8))))
    tracekit.label(run=run, within=1)
    tracekit.score("word-count", run=run)
    before = contents(run)

    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += "\nDETECTORS, OTHER_RUN = ['punctuation'], RUN"
    (folder := tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [text for text in SHOWN[path.name[0]] if text not in str(outputs)] == []
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    assert contents(run) == before
