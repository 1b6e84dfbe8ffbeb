"""How one policy ends each turn of the page, and which turns it does worst."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracekit.scoring.fires import OUTCOMES, Fires
from tracekit.scoring.results import Counts


@dataclass(frozen=True)
class TurnOutcomes:
    """`fires` holds only for the turns in the mask `turns`."""

    fires: Fires
    turns: np.ndarray

    @cached_property
    def counts(self) -> Counts:
        return self.fires.counts(self.turns)

    @cached_property
    def listed(self) -> np.ndarray:
        """A mask of the turns that are in the counts. A recording that stops in a pause is not."""
        return self.turns & self.fires.timeline.has_end

    def _has(self, outcome: str) -> np.ndarray:
        return self.listed & (self.fires.outcome == OUTCOMES.index(outcome))

    @property
    def _is_cut_off(self) -> np.ndarray:
        return self.listed & (self.fires.latency_ms < 0)

    def cut_off(self, outcome: str) -> int:
        """How many of the turns with that outcome were ended while the speaker had more to say."""
        return int((self._has(outcome) & self._is_cut_off).sum())

    @property
    def by_colour(self) -> dict[str, int]:
        """Each turn once, as the bar and the plots colour it. A cut-off has failed, whatever partial it fired on."""
        right, missed = (int((self._has(outcome) & ~self._is_cut_off).sum()) for outcome in ("right", "missed"))
        return {"right": right, "missed": missed, "failed": int(self.listed.sum()) - right - missed}

    @cached_property
    def lost_ms(self) -> np.ndarray:
        """For each turn, the speech that came after it was ended. Pauses that are known do not count."""
        silences, ended_ms = self.fires.timeline.silences, np.nan_to_num(self.fires.time_ms)
        gaps = silences.where(~silences.is_end)
        quiet_ms = np.clip(gaps.start_ms + gaps.length_ms - ended_ms[gaps.turn], 0, gaps.length_ms)
        spoken_ms = -self.fires.latency_ms - np.bincount(gaps.turn, quiet_ms, len(ended_ms))
        return np.where(self._is_cut_off, np.fmax(spoken_ms, 1), 0)  # A log's span of speech may have no length.

    @cached_property
    def worst_first(self) -> np.ndarray:
        """The listed turns: cut-offs by the speech that they lost, then other early fires, then the longest waits."""
        waited_ms = np.nan_to_num(self.fires.latency_ms)
        order = np.lexsort((~self._has("missed"), -waited_ms, ~self._has("early"), -self.lost_ms))
        return order[self.listed[order]]
