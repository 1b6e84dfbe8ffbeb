"""Run the network: under ONNX Runtime on a CPU, under PyTorch on CUDA."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracekit.util.onnx_graphs import open_session

Part = Callable[..., list[Any]]


class Engine(NamedTuple):
    """The parts of `network` as functions. Each takes NumPy arrays or the engine's own. The head returns NumPy."""

    encoder: Part
    decoder: Part
    head: Part
    array: Callable[[np.ndarray], Any]  # Moves an array to where the parts run, so that it can be kept there.


def onnx_engine(folder: Path, threads: int) -> Engine:
    def load(name: str) -> Part:
        session = open_session(folder / f"{name}.onnx", threads)
        names, outputs = [i.name for i in session.get_inputs()], [o.name for o in session.get_outputs()]
        return lambda *arrays: session.run(outputs, dict(zip(names, map(np.ascontiguousarray, arrays), strict=True)))

    return Engine(load("encoder"), load("decoder"), load("head"), np.asarray)


def torch_engine(source: Path, device: str) -> Engine:
    import torch

    from tracekit.recognizers.whisper.fast.network import Decoder, Encoder, Head, load_whisper

    whisper = load_whisper(source).to(device)

    array = partial(torch.as_tensor, device=device)

    def wrap(module: torch.nn.Module) -> Part:
        return torch.no_grad()(lambda *arrays: module(*map(array, arrays)))

    head = wrap(Head(whisper))
    return Engine(wrap(Encoder(whisper)), wrap(Decoder(whisper)), lambda states: [head(states)[0].cpu().numpy()], array)
