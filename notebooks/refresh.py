"""Run the notebooks on the demo's run, and store their outputs.

tracekit demo
python notebooks/refresh.py [RUN]
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import tracekit
from tracekit.reporting.sample import is_packaged_sample

NOTEBOOKS = sorted(Path(__file__).resolve().parent.glob("*.ipynb"))


def execute(notebook: nbformat.NotebookNode, run: Path) -> None:
    """Fill in the outputs. The kernel works beside the run, so that they name it without its path."""
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.execute(cwd=run.parent, env=os.environ | {"TRACEKIT_RUN": run.name})
    notebook.metadata.language_info = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if len(output.get("data", ())) > 1:
            del output.data["text/plain"]  # It repeats the HTML or the plot, and a Trace's has the audio's path.


def local_paths(notebook: nbformat.NotebookNode, run: Path) -> list[str]:
    """The folders of this machine that the notebook names."""
    folders = (run.parent, Path.home(), tempfile.gettempdir(), Path(tracekit.__file__).parents[1], sys.prefix)
    return [str(folder) for folder in folders if f"{folder}{os.sep}" in str(notebook)]


def main(run: Path) -> None:
    if not is_packaged_sample(tracekit.Run(run).traces()):
        sys.exit(f"{run} is not of the packaged sample, and outputs quote transcripts. Run `tracekit demo` first.")
    for path in NOTEBOOKS:
        execute(notebook := nbformat.read(path, 4), run)
        for cell in notebook.cells:
            if cell.cell_type == "code":  # Progress and log lines differ from one machine to the next.
                cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if named := local_paths(notebook, run):
            sys.exit(f"The outputs of {path.name} name {named[0]}, so they were not stored.")
        nbformat.write(notebook, path)
        print(f"Wrote {path.name} ({path.stat().st_size // 1000} kB).")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "run").absolute())
