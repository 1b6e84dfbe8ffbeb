"""Whisper's encoder and decoder for one stream, with the padding's keys and values passed in.

Keys have the shape (heads, width, positions) and values (heads, positions, width), so attention transposes neither.
This one definition runs under PyTorch to calibrate and on CUDA, and is exported to ONNX for the CPU.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from tracekit.util.hub import quiet_transformers


def _heads(attention: Any, projection: nn.Linear, x: Tensor) -> Tensor:
    return projection(x[None]).view(-1, attention.num_heads, attention.head_dim).transpose(0, 1)


def _memory(attention: Any, x: Tensor, earlier: Sequence[Tensor]) -> list[Tensor]:
    """The earlier keys and values, followed by those of `x`."""
    keys, values = _heads(attention, attention.k_proj, x), _heads(attention, attention.v_proj, x)
    return [torch.cat([earlier[0], keys.mT], dim=2), torch.cat([earlier[1], values], dim=1)]


def _attend(attention: Any, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    queries = _heads(attention, attention.q_proj, x) * attention.head_dim**-0.5
    mixed = (queries @ keys + bias).softmax(dim=-1) @ values
    return attention.out_proj(mixed.transpose(0, 1).reshape(1, -1, attention.embed_dim))[0]


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    return layer.fc2(gelu(layer.fc1(layer.final_layer_norm(x)[None])))[0]


class Encoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.encoder = whisper.model.encoder
        self.cross = nn.ModuleList(layer.encoder_attn for layer in whisper.model.decoder.layers)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Encode the audio.

        The inputs are the log-mel, and then the padding's keys, values and bias for each attention layer.
        The outputs are the keys, values and bias for each of the decoder's cross-attention layers.
        """
        mel, padding = inputs[0], [inputs[index : index + 3] for index in range(1, len(inputs), 3)]
        x = gelu(self.encoder.conv2(gelu(self.encoder.conv1(mel[None]))))[0].T
        x = x + self.encoder.embed_positions(torch.arange(x.shape[0], device=x.device))
        for layer, (keys, values, bias) in zip(self.encoder.layers, padding, strict=False):
            normed = layer.self_attn_layer_norm(x)
            keys, values = _memory(layer.self_attn, normed, (keys, values))
            x = x + _attend(layer.self_attn, normed, keys, values, pad(bias, (0, x.shape[0])))
            x = x + _feed_forward(layer, x)
        x, heard = self.encoder.layer_norm(x), []
        for attention, (keys, values, bias) in zip(self.cross, padding[len(self.encoder.layers) :], strict=True):
            heard += [*_memory(attention, x, (keys, values)), pad(bias, (0, x.shape[0]))]
        return heard


class Decoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder = whisper.model.decoder

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Decode new tokens.

        The inputs are the tokens, the encoder's outputs, and each layer's cached keys and values.
        The outputs are the tokens' hidden states and the extended cache.
        """
        count = len(self.decoder.layers)
        tokens, heard, past = inputs[0], inputs[1 : 1 + 3 * count], inputs[1 + 3 * count :]
        columns = torch.arange(past[1].shape[1] + tokens.shape[0], device=tokens.device)
        positions = torch.arange(tokens.shape[0], device=tokens.device) + past[1].shape[1]
        x = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[positions]
        causal = (columns > positions[:, None]).to(x.dtype) * -1e4
        present = []
        for index, layer in enumerate(self.decoder.layers):
            normed = layer.self_attn_layer_norm(x)
            present += _memory(layer.self_attn, normed, past[2 * index : 2 * index + 2])
            x = x + _attend(layer.self_attn, normed, *present[-2:], causal)  # type: ignore[call-arg]
            x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *heard[3 * index : 3 * index + 3])
            x = x + _feed_forward(layer, x)
        return [self.decoder.layer_norm(x), *present]


class Head(nn.Module):
    """The projection to the vocabulary.

    It is separate because it costs more than the decoder's layers, and is not needed after a draft's first mistake.
    """

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.projection = whisper.proj_out

    def forward(self, *states: Tensor) -> list[Tensor]:
        return [self.projection(states[0][None])[0]]


def load_whisper(folder: Path) -> Any:
    quiet_transformers()
    from transformers import WhisperForConditionalGeneration

    whisper = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32, use_safetensors=True)
    return whisper.eval().requires_grad_(False)
