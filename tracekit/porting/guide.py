"""Complete an exported folder, so that it can be run and checked without tracekit."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracekit.audio import vad
from tracekit.detectors.detector import Detector
from tracekit.porting.vectors import write_vectors
from tracekit.util.hub import CARD_FILE, read_config

GUIDE_FILE = "GUIDE.md"
VECTORS_FOLDER = "test-vectors"


def add_porting_files(detector: Detector, folder: Path) -> None:
    """Add the guide, the VAD and the test vectors to the `folder` in which `detector` has just been saved."""
    vad_folder = folder / vad.MODEL_FILE.parent.name
    shutil.copytree(vad.MODEL_FILE.parent, vad_folder, copy_function=shutil.copyfile)
    write_vectors(detector, folder / VECTORS_FOLDER)
    places = [folder / member["folder"] for member in read_config(folder / CARD_FILE)["members"]]
    graphs = [graph for place in (*places, vad_folder) for graph in place.glob("*.onnx")]
    rows = (f"| `{graph.relative_to(folder).as_posix()}` | {row} |\n" for graph in graphs for row in _tensors(graph))
    guide = Path(__file__).with_name(GUIDE_FILE).read_text(encoding="utf-8")  # It ends with the head of that table.
    (folder / GUIDE_FILE).write_text(guide + "".join(rows), encoding="utf-8")


def _tensors(path: Path) -> Iterator[str]:
    """The role, name, type and shape of each of a graph's inputs and outputs, as the cells of a table."""
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    for role, tensors in (("input", graph.input), ("output", graph.output)):
        for tensor in tensors:
            facts: Any = tensor.type.tensor_type
            shape = ", ".join(str(axis.dim_value or "any") for axis in facts.shape.dim)
            yield f"{role} | `{tensor.name}` | {onnx.helper.tensor_dtype_to_np_dtype(facts.elem_type)} | [{shape}]"
