"""The record of what a detector was trained or tuned on. `scoring.seen_turns` makes and reads its digests."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Seen:
    """Sorted digests, so that a detector's card spells out no sentence and no name. `a | b` merges two records."""

    turns: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()
    sentences: tuple[str, ...] = ()  # Whole turns and finished texts.
    texts: tuple[str, ...] = ()  # Labelled rows of which it is not known what turn they came from.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | list[str]) -> Self:
        """Reads what `dataclasses.asdict` gave, or the plain list of turn keys in a version 1 card."""
        kinds = {"turns": stored} if isinstance(stored, list) else stored
        if not all(isinstance(keys, list) and all(isinstance(key, str) for key in keys) for keys in kinds.values()):
            raise ValueError("seen must hold lists of digests")
        return cls(**{kind: tuple(keys) for kind, keys in kinds.items()})

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(*(tuple(sorted({*getattr(self, kind.name), *getattr(other, kind.name)})) for kind in fields(self)))
