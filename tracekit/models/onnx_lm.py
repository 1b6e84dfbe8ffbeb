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

    def resume(self, prompt: Prompt, earlier: tuple[Prompt, Any] | None) -> tuple[float, tuple[Prompt, Any] | None]:
        """One prompt's probability and its key-value cache, as `CausalLM.resume` gives them."""
        if not self.branching:
            return float(self.probabilities([prompt])[0]), None
        shared = reusable_tokens(earlier[0], prompt) if earlier else 0
        past, new = earlier[1][:, :, :shared] if earlier else self._no_past, len(prompt) - shared
        visible = np.tri(new, len(prompt), shared, dtype=bool)
        log_odds, present = self._run(prompt[shared:], [new - 1], np.arange(shared, len(prompt)), visible, past)
        return float(sigmoid(log_odds)[0]), (prompt, present)
