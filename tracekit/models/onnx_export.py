"""Export a language model as one ONNX graph, whose output is the log odds that the turn is finished."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import DynamicCache

from tracekit.errors import TracekitError, one_line
from tracekit.models.causal_lm import CausalLM
from tracekit.models.onnx_lm import MODEL_FILE
from tracekit.util.onnx_graphs import export_graph, save_graph


class _Plain(torch.nn.Module):
    """Takes a row of tokens and the columns at which prompts end, and returns the log odds at those columns."""

    def __init__(self, network: CausalLM) -> None:
        super().__init__()
        self.model, self.network = network.model, network

    def read(self, states: Tensor, columns: Tensor) -> Tensor:
        return self.network.log_odds(self.network.logits(states[:, columns])[0])

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return [self.read(self.network.body(inputs[0][None], use_cache=False)[0], inputs[1])]


class _Cached(_Plain):
    """Also takes positions, a flattened attention mask and a key-value cache, and returns the extended cache."""

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        tokens, columns, positions, mask, past = inputs
        cache, parts = DynamicCache(), past[:, None].unbind()
        for layer in range(len(parts) // 2):
            cache.update(parts[2 * layer], parts[2 * layer + 1], layer)
        mask = mask.view(1, 1, tokens.shape[0], past.shape[2] + tokens.shape[0])
        states = self.network.extend(cache, tokens[None], attention_mask=mask, position_ids=positions[None])
        return [
            self.read(states, columns),
            torch.cat([part for layer in cache.layers for part in (layer.keys, layer.values)]),
        ]


def write_onnx(network: CausalLM, folder: Path, int8: bool, max_tokens: int) -> None:
    """Export the network into `folder`. Architectures that need a fixed length get `max_tokens`."""
    network.model.to("cpu").set_attn_implementation("eager")
    network.device = torch.device("cpu")
    inputs: list[tuple[str, Tensor, int | None]] = [("tokens", torch.arange(5), 0), ("columns", torch.arange(3), 0)]
    try:
        if network.branching:
            network.extend(past := DynamicCache(), torch.arange(7)[None])
            keys = [layer.keys for layer in past.layers]
            inputs += [
                ("positions", torch.arange(7, 12), 0),
                ("mask", torch.zeros(5 * 12), 0),
                ("past", torch.cat(keys * 2), 2),
            ]
            graph = export_graph(_Cached(network), inputs, ["log_odds", "present"])
        else:
            if "linear_attention" in getattr(network.config, "layer_types", ()):  # It loops over the length in Python.
                inputs[0] = "tokens", torch.zeros(max_tokens, dtype=torch.int64), None
            graph = export_graph(_Plain(network), inputs, ["log_odds"])
    except Exception as error:
        raise TracekitError(
            f"PyTorch cannot export this {network.config.model_type} model ({one_line(error)[:200]})."
        ) from error
    save_graph(graph, folder / MODEL_FILE, int8)
