"""The decoder's keys and values of a draft, kept from one partial to the next, and which of its tokens to check."""

import copy
from typing import Any

import numpy as np

from tracekit.recognizers.whisper.fast.engines import Engine

NEWEST = 6  # The tokens at the end of a draft that are always checked,
RECHECKED = 24  # and how many older ones are.
AFTER_CORRECTION = 5  # A correction can change what follows, so the rest of the draft stays only if this many hold.
SMALLEST_LEAD = 0.5  # Added to each lead, so that near ties do not take all of the checks.
UNKNOWN_LEAD = 10.0  # For the tokens of a prompt, which predict nothing. They are refreshed as seldom as sure ones.
SLOTS_STEP = 32


class CachedText:
    """What the decoder has computed for each position of one stream's text. Times are counted in samples of audio.

    Attributes:
        leads: For each position, by how much the logit of the token that was chosen after it beat the next best.
    """

    def __init__(self, config: dict[str, Any], engine: Engine) -> None:
        self._engine, self._positions = engine, config["max_target_positions"]
        heads = config["decoder_attention_heads"]
        self._shape = (config["decoder_layers"], 2, heads), config["d_model"] // heads
        self.reset()

    def reset(self) -> None:
        self.leads = np.full(self._positions, UNKNOWN_LEAD)
        self._computed_at = np.zeros(self._positions, int)
        self._kept = 0
        self._memory = self._slots(0)

    def keep(self, count: int) -> None:
        """Note that only the first `count` positions belong to the text. The rest were wrong guesses."""
        self._kept = count

    def to_check(self, count: int, always: range, now: int) -> np.ndarray:
        """Which of a draft's `count` positions to compute, in ascending order.

        These are the newest, those in `always`, and the old ones whose choice more audio is most likely to have
        changed: the longer ago that it was made and the closer it was, the sooner.
        """
        settled = max(0, min(self._kept, count - NEWEST))
        old = np.r_[: min(settled, always.start), always.stop : settled]
        doubt = (now - self._computed_at[old]) / (self.leads[old] + SMALLEST_LEAD)
        doubtful = old[np.argsort(-doubt, kind="stable")[:RECHECKED]]
        return np.unique(np.concatenate([doubtful, always, np.arange(settled, count)]))

    def snapshot(self) -> "CachedText":
        """A copy for `resume` to read after this one has changed."""
        other = copy.copy(self)
        other.leads, other._memory = self.leads.copy(), copy.deepcopy(self._memory)
        return other

    def resume(self, draft: "CachedText", source: int, corrected: int, count: int) -> np.ndarray:
        """Go on with the rest of a draft after a correction, and return the positions to compute.

        Args:
            draft: The snapshot that was taken before the draft was checked.
            source: The position in it of the first token that follows the correction.
            corrected: The position of the corrected token.
            count: The number of positions, now that the rest follows that token.
        """
        self._reserve(count)
        start, first = corrected + AFTER_CORRECTION, source + AFTER_CORRECTION - 1
        kept = range(start, min(count - NEWEST, start + draft._kept - first))
        if kept:
            here, there = slice(start, kept.stop), slice(first, first + len(kept))
            self.leads[here] = draft.leads[there]
            self._computed_at[here] = 0  # They followed other words, so they are the first to be checked next time.
            self._memory[..., here, :] = draft._memory[..., there, :]
        return np.array([position for position in range(corrected, count) if position not in kept])

    def compute(self, tokens: list[int], positions: np.ndarray, audio: list[Any], now: int) -> Any:
        """The hidden states of the tokens at those positions, given `CachedAudio.encode`'s result."""
        self._reserve(len(tokens))
        stored = [part for memory in self._memory for part in memory]
        states, *outputs = self._engine.decoder(np.array(tokens)[positions], positions, *stored, *audio)
        for memory, new in zip(self._memory, outputs, strict=True):
            memory[:, :, positions] = new
        self._computed_at[positions] = now
        return states

    def _reserve(self, count: int) -> None:
        if count > (slots := self._memory.shape[3]):
            earlier, self._memory = self._memory, self._slots(-(-count // SLOTS_STEP) * SLOTS_STEP)
            self._memory[..., :slots, :] = earlier

    def _slots(self, count: int) -> Any:
        leading, width = self._shape
        return self._engine.array(np.zeros((*leading, count, width), np.float32))
