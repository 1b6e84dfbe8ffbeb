"""The transformers loop that a skilled user would write, which the scoring and training benchmarks compare with."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tracekit.models.packing import Prompt


def batches_by_length(prompts: Sequence[Prompt], size: int) -> Iterator[list[int]]:
    """The indexes of the prompts, in batches that need hardly any padding."""
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    return (order[start : start + size] for start in range(0, len(order), size))


def last_states(model: Any, prompts: Sequence[Prompt]) -> Tensor:
    """The hidden state at each prompt's last token. Padding on the right needs no mask in a causal model."""
    tokens = pad_sequence([torch.tensor(prompt) for prompt in prompts], batch_first=True).to(model.device)
    states = model.base_model(tokens, use_cache=False)[0]
    return states[range(len(prompts)), [len(prompt) - 1 for prompt in prompts]]
