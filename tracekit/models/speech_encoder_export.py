"""Turn a Whisper model into the graph that `SpeechEncoder` runs. This happens once for each model."""

from functools import partial
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.models.speech_encoder import ENCODER_FILE, WINDOW_MS
from tracekit.util.hub import derived_folder, model_folder, read_config
from tracekit.util.onnx_graphs import export_graph, save_graph
from tracekit.util.progress import log

POSITION_MS = 20  # The encoder gives one state for each 20 ms.
POOLED_LAYERS = 3
# The states are averaged over these stretches, in ms before the silence. The end of speech tells the most.
POOLED_MS = ((100, 0), (200, 100), (300, 200), (500, 300), (1000, 500), (WINDOW_MS, 0))


def speech_encoder_folder(name: str) -> Path:
    """A cached folder with the encoder of the Whisper model `name`, with int8 matrices."""
    source = model_folder(name)
    if not (source / "config.json").exists() or read_config(source / "config.json").get("model_type") != "whisper":
        raise TracekitError(f"--encoder takes a Whisper model in transformers' format, and {name} is not one.")
    return derived_folder("speech-encoder-1", source, partial(_export, source, name))


def _export(source: Path, name: str, target: Path) -> None:
    import torch
    from torch.nn.functional import gelu, layer_norm
    from transformers import WhisperForConditionalGeneration

    from tracekit.models.loading import load_pretrained

    log.info("Converting the encoder of %s. This happens once.", name)
    whisper = load_pretrained(WhisperForConditionalGeneration, source)
    whisper.set_attn_implementation("eager")
    positions = WINDOW_MS // POSITION_MS
    averages = torch.zeros(len(POOLED_MS), positions)
    for row, (start_ms, end_ms) in zip(averages, POOLED_MS, strict=True):
        row[positions - start_ms // POSITION_MS : positions - end_ms // POSITION_MS] = POSITION_MS / (start_ms - end_ms)

    class PooledEncoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = whisper.model.encoder

        def forward(self, *inputs: Any) -> list[Any]:
            states = gelu(self.encoder.conv2(gelu(self.encoder.conv1(inputs[0][None])))).mT
            states = states + self.encoder.embed_positions.weight[:positions]
            pooled = []
            for layer in self.encoder.layers:
                states = layer(states, None)
                pooled.append(averages @ layer_norm(states[0], states.shape[-1:]))
            return [torch.cat(pooled[-POOLED_LAYERS:]).flatten()]

    example = torch.zeros(whisper.config.num_mel_bins, 2 * positions)
    graph = export_graph(PooledEncoder(), [("log_mel", example, None)], ["features"])
    save_graph(graph, target / ENCODER_FILE, int8=True)
