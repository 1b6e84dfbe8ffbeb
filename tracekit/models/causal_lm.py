"""A causal language model read at the last token of each prompt, under PyTorch."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from tracekit.models.packing import Batch, Prompt, pack, reusable_tokens
from tracekit.models.text_config import Readout
from tracekit.util.log_odds import sigmoid

# Architectures in which tokens meet only through attention, by the positions and the mask that they are given.
ATTENTION_ONLY = frozenset(("llama", "qwen2", "qwen3", "gpt2", "gpt_neox", "phi", "olmo2", "smollm3", "granite"))
HEAD_ROWS = 64  # The logits of more prompts at once would need a buffer so large that the allocator never reuses it.


class CausalLM:
    """Wraps a transformers or PEFT model. `branching` says whether prompts may share a row; see `packing`."""

    def __init__(self, model: Any, readout: Readout) -> None:
        self.model, self.readout = model, readout
        self._causal = model.get_base_model() if hasattr(model, "get_base_model") else model
        self.config = self._causal.config.get_text_config()
        self.body = self._causal.base_model
        self.branching = self.config.model_type in ATTENTION_ONLY and not getattr(self.config, "sliding_window", None)
        self.logit_gain = (getattr(self.config, "logit_scale", None) or 1) / (
            getattr(self.config, "logits_scaling", None) or 1
        )
        # transformers is renaming this argument.
        self._cache_argument = (
            "cache" if "cache" in inspect.signature(self.body.forward).parameters else "past_key_values"
        )
        self.device = next(model.parameters()).device

    def _tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def batches(self, prompts: Sequence[Prompt]) -> Iterator[Batch]:
        return pack(prompts, self.branching, 512 if self.device.type == "cpu" else 8192)

    def states(self, batch: Batch) -> Tensor:
        """The last hidden state of each prompt in the batch."""
        layout = {}
        if self.branching:
            dtype = self.body.get_input_embeddings().weight.dtype
            mask = torch.where(self._tensor(batch.visible), 0.0, torch.finfo(torch.float16).min).to(dtype)
            layout = {"attention_mask": mask[:, None], "position_ids": self._tensor(batch.positions)}
        return self.body(self._tensor(batch.tokens), use_cache=False, **layout)[0][batch.rows, batch.columns]

    def logits(self, states: Tensor) -> Tensor:
        """The next token's logits. With two named answers only theirs are computed, which saves much of the time."""
        head, wanted = self._causal.get_output_embeddings(), self.readout.positive + self.readout.negative
        logits = _head_rows(head, states, wanted) if self.readout.negative else head(states).float()
        if self.logit_gain != 1:
            logits = logits * self.logit_gain
        cap = getattr(self.config, "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits

    def log_odds(self, logits: Tensor) -> Tensor:
        if self.readout.negative:
            return logits[:, 0] - logits[:, 1]
        log_probability = logits.log_softmax(dim=1)[:, self._tensor(self.readout.positive)].logsumexp(dim=1)
        return log_probability - torch.log(1 - log_probability.exp().clamp(max=1 - 1e-7))

    @torch.no_grad()
    def probabilities(self, prompts: Sequence[Prompt]) -> np.ndarray:
        log_odds = np.empty(len(prompts))
        for batch in self.batches(prompts):
            parts = self.states(batch).split(HEAD_ROWS)
            log_odds[batch.indices] = torch.cat([self.log_odds(self.logits(part)) for part in parts]).cpu().numpy()
        return sigmoid(log_odds)

    @torch.inference_mode()
    def resume(self, prompt: Prompt, earlier: tuple[Prompt, Any] | None) -> tuple[float, tuple[Prompt, Any] | None]:
        """One prompt's probability, and the prompt with its key-value cache, to pass as `earlier` in the next call.

        Only the tokens that differ from the earlier prompt are computed.
        """
        if not self.branching:
            return float(self.probabilities([prompt])[0]), None
        shared = reusable_tokens(earlier[0], prompt) if earlier else 0
        past = earlier[1] if earlier and shared else DynamicCache()
        if surplus := past.get_seq_length() - shared:
            past.crop(-surplus)
        states = self.extend(past, self._tensor([prompt[shared:]]))
        return float(sigmoid(self.log_odds(self.logits(states[:, -1])).item())), (prompt, past)

    def extend(self, past: Any, tokens: Tensor, **layout: Tensor) -> Tensor:
        """The states of tokens that follow the cached `past`, to which they are added."""
        return self.body(tokens, use_cache=True, **{self._cache_argument: past}, **layout)[0]


def _head_rows(head: Any, states: Tensor, rows: list[int]) -> Tensor:
    if type(head) is not torch.nn.Linear:  # An adapter has wrapped it.
        return head(states)[..., rows].float()
    with torch.autocast(states.device.type, enabled=False):
        bias = 0 if head.bias is None else head.bias[rows].float()
        return states.float() @ head.weight[rows].float().T + bias
