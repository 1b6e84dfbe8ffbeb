"""Whisper's encoder and decoder for one stream. Both compute only the positions that they are asked for.

The keys and values of all other positions are passed in, with the shape (heads, slots, head width). A part returns the
new keys and values of its positions, with the shape (2, heads, positions, head width), and the caller stores them.
This one definition runs under PyTorch on CUDA, and is exported to ONNX for the CPU.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from tracekit.util.hub import quiet_transformers


class Projection(nn.Module):
    """A layer norm and the linear layers that read its output, joined into one matrix product."""

    def __init__(self, norm: nn.LayerNorm, layers: Sequence[Any]) -> None:
        super().__init__()
        weight = torch.cat([layer.weight for layer in layers])
        biases = [torch.zeros_like(layer.weight[:, 0]) if layer.bias is None else layer.bias for layer in layers]
        self.norm = norm
        self.linear: Any = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        self.linear.weight, self.linear.bias = nn.Parameter(weight, False), nn.Parameter(torch.cat(biases), False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(x))


def _heads(attention: Any, x: Tensor, parts: int) -> Tensor:
    """Reshape (1, positions, parts * model width) to (parts, heads, positions, head width)."""
    return x.view(-1, parts, attention.num_heads, attention.head_dim).permute(1, 2, 0, 3)


def _replaced(stored: Tensor, positions: Tensor, new: Tensor) -> Tensor:
    """A copy of the stored keys or values, with new ones at those positions."""
    heads, slots, width = stored.shape
    rows = (torch.arange(heads, device=positions.device)[:, None] * slots + positions).flatten()
    return stored.reshape(-1, width).index_put((rows,), new.reshape(-1, width)).view(heads, slots, width)


def _attend(attention: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    mixed = ((queries * attention.head_dim**-0.5) @ keys.mT + bias).softmax(dim=-1) @ values
    return attention.out_proj(mixed.transpose(0, 1).reshape(1, -1, attention.embed_dim))


class Layer(nn.Module):
    """The two steps that the encoder's and the decoder's layers have in common."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.attention = attention = layer.self_attn
        self.project = Projection(layer.self_attn_layer_norm, (attention.q_proj, attention.k_proj, attention.v_proj))
        self.expand, self.contract = Projection(layer.final_layer_norm, [layer.fc1]), layer.fc2

    def attend(self, x: Tensor, positions: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The states after self-attention, and their new keys and values."""
        new = _heads(self.attention, self.project(x), 3)
        keys, values = _replaced(keys, positions, new[1]), _replaced(values, positions, new[2])
        return x + _attend(self.attention, new[0], keys, values, bias), new[1:]

    def feed_forward(self, x: Tensor) -> Tensor:
        return x + self.contract(gelu(self.expand(x)))


class Encoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.encoder = encoder = whisper.model.encoder
        self.layers: Any = nn.ModuleList(map(Layer, encoder.layers))
        self.cross = [layer.encoder_attn for layer in whisper.model.decoder.layers]
        self.project = Projection(encoder.layer_norm, [part for a in self.cross for part in (a.k_proj, a.v_proj)])
        self.kernels = nn.ParameterList(conv.weight.mT.flatten(1) for conv in (encoder.conv1, encoder.conv2))

    def _embed(self, frames: Tensor, positions: Tensor) -> Tensor:
        """Whisper's two convolutions as matrix products, which need no neighbouring positions."""
        windows = torch.stack([frames[:, first : first + 3].flatten(1) for first in range(3)], dim=1)
        x = gelu(linear(windows.flatten(0, 1), self.kernels[0], self.encoder.conv1.bias))
        in_audio = 2 * positions[:, None] + torch.arange(3, device=positions.device) > 0  # Before it, Whisper pads.
        x = (x * in_audio.view(-1, 1).to(x.dtype)).view(-1, self.kernels[1].shape[1])
        return gelu(linear(x, self.kernels[1], self.encoder.conv2.bias)) + self.encoder.embed_positions(positions)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Encode some positions of the audio.

        The inputs are the five log-mel frames around each position, the positions, and each layer's stored keys,
        values and bias. The outputs are the new keys and values for each layer, and then for each of the decoder's
        cross-attention layers.
        """
        frames, positions, *stored = inputs
        x, outputs = self._embed(frames, positions)[None], []
        for index, layer in enumerate(self.layers):
            x, new = layer.attend(x, positions, *stored[3 * index : 3 * index + 3])
            x = layer.feed_forward(x)
            outputs.append(new)
        return [*outputs, *_heads(self.cross[0], self.project(x), 2 * len(self.cross)).split(2)]


class Decoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder = whisper.model.decoder
        self.layers: Any = nn.ModuleList(map(Layer, self.decoder.layers))

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Decode some tokens of the text.

        The inputs are the tokens, their positions, each layer's stored keys and values of the text, and each layer's
        keys, values and bias of the audio. The outputs are the tokens' hidden states, and their new keys and values
        for each layer.
        """
        tokens, positions, *stored = inputs
        text, audio = stored[: 2 * len(self.layers)], stored[2 * len(self.layers) :]
        x, outputs = (self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[positions])[None], []
        causal = (torch.arange(text[0].shape[1], device=tokens.device) > positions[:, None]).to(x.dtype) * -1e4
        for index, (layer, original) in enumerate(zip(self.layers, self.decoder.layers, strict=True)):
            x, new = layer.attend(x, positions, *text[2 * index : 2 * index + 2], causal)
            cross = original.encoder_attn
            queries = _heads(cross, cross.q_proj(original.encoder_attn_layer_norm(x)), 1)[0]
            x = layer.feed_forward(x + _attend(cross, queries, *audio[3 * index : 3 * index + 3]))
            outputs.append(new)
        return [x[0], *outputs]


class Head(nn.Module):
    """The projection to the vocabulary.

    It is separate because it costs more than the decoder's layers, and is not needed after a draft's first mistake.
    """

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.project = Projection(whisper.model.decoder.layer_norm, [whisper.proj_out])

    def forward(self, *states: Tensor) -> list[Tensor]:
        return [self.project(states[0][None])[0]]


def load_whisper(folder: Path) -> Any:
    quiet_transformers()
    from transformers import WhisperForConditionalGeneration

    whisper = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32, use_safetensors=True)
    return whisper.eval().requires_grad_(False)
