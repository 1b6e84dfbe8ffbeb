"""Export PyTorch modules to ONNX, optionally quantized to int8, and open ONNX Runtime sessions."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

BLOCK_SIZES = (64, 32, 16)


def export_graph(module: Any, inputs: Sequence[tuple[str, Any, int | None]], outputs: Sequence[str]) -> Any:
    """Trace a module into an ONNX model for `save_graph`.

    Args:
        module: A PyTorch module whose `forward` takes `*inputs`.
        inputs: For each input its name, an example tensor, and the axis whose length varies, if any.
        outputs: The names of the outputs. If empty, the exporter names them.
    """
    import torch

    shapes = tuple({} if axis is None else {axis: torch.export.Dim.DYNAMIC} for _, _, axis in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(example for _, example, _ in inputs),
            input_names=[name for name, _, _ in inputs],
            output_names=list(outputs),
            dynamic_shapes=(shapes,),
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    return program.model


def save_graph(model: Any, path: Path, int8: bool) -> None:
    """Write the model to `path` and its weights to `path`.data. With `int8`, weight matrices are quantized."""
    import onnx_ir as ir
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    for node in list(model.graph):
        node.metadata_props.clear()  # They hold stack traces, with paths of the exporting machine.
        if int8 and node.op_type == "MatMul":
            _quantize(model, node)
    RemoveUnusedNodesPass()(model)
    ir.save(model, path, external_data=f"{path.name}.data")


def _constant_matrix(value: Any) -> np.ndarray | None:
    """A MatMul's second operand with the shape (outputs, inputs), or None if it is not a constant matrix."""
    if (producer := value.producer()) is not None and producer.op_type == "Transpose":
        weight = _constant_matrix(producer.inputs[0])
        return None if weight is None else weight.T
    if value.const_value is None or len(value.const_value.shape) != 2:
        return None
    return value.const_value.numpy().T


def _quantize(model: Any, node: Any) -> None:
    """Replace a MatMul by an int8 one with a scale per block, which loses far less than a scale per row or tensor."""
    import onnx_ir as ir

    weight = _constant_matrix(node.inputs[1])
    if weight is None or not (block := next((size for size in BLOCK_SIZES if weight.shape[1] % size == 0), 0)):
        return
    rows, columns = weight.shape
    blocks = weight.reshape(rows, -1, block)
    scales = np.maximum(np.abs(blocks).max(axis=-1, keepdims=True), 1e-12) / np.float32(127)
    constants = []
    for role, array in (("int8", (np.rint(blocks / scales) + 128).astype(np.uint8)), ("scales", scales[..., 0])):
        name = f"{node.outputs[0].name}.{role}"
        constants.append(ir.val(name, const_value=ir.tensor(np.ascontiguousarray(array), name=name)))
        model.graph.register_initializer(constants[-1])
    attributes = {"K": columns, "N": rows, "bits": 8, "block_size": block, "accuracy_level": 4}
    product = ir.node("MatMulNBits", [node.inputs[0], *constants], attributes, domain="com.microsoft")
    ir.convenience.replace_nodes_and_values(model.graph, node, [node], [product], node.outputs, product.outputs)
    model.opset_imports["com.microsoft"] = 1


def open_session(path: Path, threads: int) -> Any:
    """An ONNX Runtime session for the model at `path`, on the CPU with that many threads."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would keep a memory plan for every input shape, and ours keep changing.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Spinning is slow on a busy machine.
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
