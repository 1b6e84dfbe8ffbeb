"""Write the network as ONNX files for the CPU."""

from pathlib import Path

import torch
from torch import Tensor

from tracekit.recognizers.whisper.fast.network import Decoder, Encoder, Head, load_whisper
from tracekit.util.onnx_graphs import export_graph, save_graph


def write_onnx_files(source: Path, target: Path, int8: bool) -> None:
    """Export the checkpoint in `source` to encoder.onnx, decoder.onnx and head.onnx in `target`."""
    whisper = load_whisper(source)
    config = whisper.config
    heads, width = config.decoder_attention_heads, config.d_model // config.decoder_attention_heads

    def memory(prefix: str, layers: int, parts: int, length: int) -> list[tuple[str, Tensor, int]]:
        shapes = (((heads, width, length), 2), ((heads, length, width), 1), ((heads, 1, length), 2))[:parts]
        return [
            (f"{prefix}{n}_{i}", torch.zeros(shape), axis)
            for n in range(layers)
            for i, (shape, axis) in enumerate(shapes)
        ]

    layers = config.decoder_layers
    graphs = {
        Encoder: [
            ("mel", torch.zeros(config.num_mel_bins, 100), 1),
            *memory("padding", config.encoder_layers + layers, 3, 7),
        ],
        Decoder: [("tokens", torch.arange(3), 0), *memory("heard", layers, 3, 57), *memory("past", layers, 2, 5)],
        Head: [("states", torch.zeros(3, config.d_model), 0)],
    }
    for part, inputs in graphs.items():
        model = export_graph(part(whisper), inputs, ())
        save_graph(model, target / f"{part.__name__.lower()}.onnx", int8)
