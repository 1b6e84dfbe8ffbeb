"""Run the network: under ONNX Runtime on a CPU, under PyTorch on CUDA."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracekit.util.onnx_graphs import open_session

Part = Callable[..., list[Any]]


class Engine(NamedTuple):
    """The parts of `network` as functions. Each takes NumPy arrays or a part's outputs. The head returns NumPy."""

    encoder: Part
    decoder: Part
    head: Part


def onnx_engine(folder: Path, threads: int) -> Engine:
    def load(name: str) -> Part:
        session = open_session(folder / f"{name}.onnx", threads)
        names, outputs = [i.name for i in session.get_inputs()], [o.name for o in session.get_outputs()]
        return lambda *arrays: session.run(outputs, dict(zip(names, map(np.ascontiguousarray, arrays), strict=True)))

    return Engine(*map(load, Engine._fields))


def torch_engine(source: Path, device: str) -> Engine:
    import torch

    from tracekit.recognizers.whisper.fast.network import Decoder, Encoder, Head, load_whisper

    whisper = load_whisper(source).to(device)

    def wrap(module: torch.nn.Module) -> Part:
        def run(*arrays: Any) -> list[Any]:
            return module(*(torch.tensor(a, device=device) if isinstance(a, np.ndarray) else a for a in arrays))

        return torch.inference_mode()(run)

    head = wrap(Head(whisper))
    return Engine(wrap(Encoder(whisper)), wrap(Decoder(whisper)), lambda states: [head(states)[0].cpu().numpy()])
