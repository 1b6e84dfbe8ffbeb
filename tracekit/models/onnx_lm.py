"""An exported language model under ONNX Runtime. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.models.packing import Prompt, pack, reusable_tokens
from tracekit.util.hub import damaged
from tracekit.util.log_odds import sigmoid
from tracekit.util.onnx_graphs import open_session

MODEL_FILE = "model.onnx"
MASKED = np.float32(-1e9)  # Added to the attention score of a token that must not be seen.
MOST_JOINT_TOKENS = 64  # Beyond this, attention over the joined streams costs more than a shared pass saves.

Cache = tuple[Prompt, np.ndarray]  # A prompt, and its keys and values.


class OnnxLM:
    def __init__(self, folder: Path, threads: int) -> None:
        try:
            self._session = open_session(folder / MODEL_FILE, threads)
            shapes = {each.name: each.shape for each in self._session.get_inputs()}
            if not {"tokens", "columns"} <= shapes.keys():
                raise ValueError("it is not a graph that `tracekit export` wrote")
        except Exception as error:
            raise damaged(folder / MODEL_FILE, error) from error
        self._length = shapes["tokens"][0] if isinstance(shapes["tokens"][0], int) else 0  # 0 if any length works.
        self.branching = "past" in shapes
        self._no_past = np.zeros([size if isinstance(size, int) else 0 for size in shapes.get("past", ())], np.float32)

    def _run(
        self, tokens: Any, columns: Any, positions: Any, visible: np.ndarray, past: np.ndarray
    ) -> list[np.ndarray]:
        inputs = {
            "tokens": np.pad(tokens, (0, self._length - len(tokens))) if self._length else np.array(tokens),
            "columns": np.array(columns),
        }
        if self.branching:
            inputs |= {"positions": positions, "mask": MASKED * ~visible.ravel(), "past": np.ascontiguousarray(past)}
        return self._session.run(None, inputs)

    def probabilities(self, prompts: Sequence[Prompt]) -> np.ndarray:
        log_odds = np.empty(len(prompts))
        for row in pack(prompts, self.branching, batch_tokens=0):
            log_odds[row.indices] = self._run(
                row.tokens[0], row.columns, row.positions[0], row.visible[0], self._no_past
            )[0]
        return sigmoid(log_odds)

    def resume(self, prompt: Prompt, earlier: Cache | None) -> tuple[float, Cache | None]:
        """One prompt's probability and its key-value cache, as `CausalLM.resume` gives them."""
        if not self.branching:
            return float(self.probabilities([prompt])[0]), None
        return self.resume_together([prompt], [earlier])[0]

    def resume_together(self, prompts: Sequence[Prompt], earlier: Sequence[Cache | None]) -> list[tuple[float, Cache]]:
        """`resume` for several streams in one pass over the weights. The graph must be `branching`.

        Their caches are joined end to end, and so are their new tokens. The mask lets a token see only its own stream.
        """
        pasts = [
            cache[1][:, :, : reusable_tokens(cache[0], prompt)] if cache else self._no_past
            for prompt, cache in zip(prompts, earlier, strict=True)
        ]
        cached = [past.shape[2] for past in pasts]
        new = [prompt[count:] for prompt, count in zip(prompts, cached, strict=True)]
        lengths, streams = list(map(len, new)), np.arange(len(prompts))
        if len(prompts) > 1 and sum(lengths) > MOST_JOINT_TOKENS:
            half = len(prompts) // 2
            first = self.resume_together(prompts[:half], earlier[:half])
            return first + self.resume_together(prompts[half:], earlier[half:])
        owner = np.concatenate([streams.repeat(cached), streams.repeat(lengths)])  # The stream of each column.
        visible = np.tri(sum(lengths), len(owner), sum(cached), dtype=bool) & (owner[sum(cached) :, None] == owner)
        positions = np.concatenate([np.arange(count, len(each)) for each, count in zip(prompts, cached, strict=True)])
        past = np.concatenate(pasts, axis=2) if len(pasts) > 1 else pasts[0]
        log_odds, present = self._run(np.concatenate(new), np.cumsum(lengths) - 1, positions, visible, past)
        presents = [present.compress(owner == stream, axis=2) for stream in streams] if len(pasts) > 1 else [present]
        return list(zip(sigmoid(log_odds).tolist(), zip(prompts, presents, strict=True), strict=True))
