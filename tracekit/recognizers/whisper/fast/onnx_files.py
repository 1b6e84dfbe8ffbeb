"""Write the network as ONNX files for the CPU."""

from pathlib import Path

import torch
from torch import Tensor

from tracekit.recognizers.whisper.fast.calibration import calibration_tokens
from tracekit.recognizers.whisper.fast.growing_mel import FRAMES_PER_POSITION
from tracekit.recognizers.whisper.fast.network import Decoder, Encoder, Head, load_whisper
from tracekit.recognizers.whisper.fast.quantization import (
    Int8Linear,
    RescoredLinear,
    measure_peaks,
    quantize_projections,
)
from tracekit.util.onnx_graphs import export_graph, save_graph


def write_onnx_files(source: Path, target: Path, int8: bool) -> None:
    """Export the checkpoint in `source` to encoder.onnx, decoder.onnx and head.onnx in `target`."""
    whisper = load_whisper(source)
    config = whisper.config
    heads, width = config.decoder_attention_heads, config.d_model // config.decoder_attention_heads

    def stored(prefix: str, layers: int, parts: int, slots: int) -> list[tuple[str, Tensor, int]]:
        shapes = (((heads, slots, width), 1), ((heads, slots, width), 1), ((heads, 1, slots), 2))[:parts]
        return [
            (f"{prefix}{n}_{i}", torch.zeros(shape), axis)
            for n in range(layers)
            for i, (shape, axis) in enumerate(shapes)
        ]

    encoder, decoder, head = Encoder(whisper), Decoder(whisper), Head(whisper)
    if int8:  # The decoder's layers see few tokens at a time, so they would gain nothing.
        peaks = measure_peaks(whisper, calibration_tokens(source))
        quantize_projections(encoder, peaks, Int8Linear)
        quantize_projections(head, peaks, RescoredLinear)
    graphs = {
        encoder: [
            ("frames", torch.zeros(7, FRAMES_PER_POSITION, config.num_mel_bins), 0),
            ("positions", torch.arange(7), 0),
            *stored("audio", config.encoder_layers, 3, 57),
        ],
        decoder: [
            ("tokens", torch.arange(7), 0),
            ("positions", torch.arange(7), 0),
            *stored("text", config.decoder_layers, 2, 11),
            *stored("audio", config.decoder_layers, 3, 57),
        ],
        head: [("states", torch.zeros(7, config.d_model), 0)],
    }
    for part, inputs in graphs.items():
        save_graph(export_graph(part, inputs, ()), target / f"{type(part).__name__.lower()}.onnx", int8)
