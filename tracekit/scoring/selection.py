"""Which turns are counted, tuned on and tested on, given what the detectors have seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np

from tracekit.detectors.base import Detector
from tracekit.detectors.fusion import Fusion
from tracekit.detectors.seen import Seen, TurnKeys
from tracekit.errors import TracekitError, require_choice
from tracekit.storage.splits import SPLITS, Splits
from tracekit.traces import Trace


@dataclass(frozen=True, slots=True)
class Selection:
    """Masks over `traces`, which holds only the turns that are needed."""

    traces: list[Trace]
    split: str
    scored: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    fitting: np.ndarray  # For fusions: no test turn, and none that a member was trained on.
    seen: dict[str, np.ndarray]  # By detector: the turns that it was trained, fitted or tuned on.
    seen_speaker: dict[str, np.ndarray]  # By detector: the other turns of those turns' speakers.
    seen_sentence: dict[str, np.ndarray]  # By detector: the other turns that say a sentence that it has seen.
    group: np.ndarray


def leaves(detector: Detector) -> Sequence[Detector]:
    return detector.members if isinstance(detector, Fusion) else [detector]


def _seen_by(detectors: Sequence[Detector], *roles: str) -> Seen:
    cards = [leaf.card for detector in detectors for leaf in leaves(detector) if leaf.card]
    return reduce(or_, (card.seen[role] for card in cards for role in roles if role in card.seen), Seen())


def select(
    traces: Sequence[Trace],
    splits: Splits,
    detectors: Sequence[Detector],
    split: str | None,
    only_held_out: bool = False,
    cache: Path | None = None,
) -> Selection:
    require_choice("--split", split or "all", ("all", *SPLITS))
    side = np.array([splits.side[trace.id] for trace in traces])
    keys = TurnKeys(traces, cache)
    overlaps = {d.name: _seen_by([d], "train", "validation").overlap(keys) for d in detectors}
    trained = _seen_by(detectors, "train").holds(keys)
    known = reduce(or_, (overlap.turns for overlap in overlaps.values()))
    fusions = [detector for detector in detectors if isinstance(detector, Fusion)]
    fitting = (side != "test") & ~trained & bool(fusions)
    seen = {d.name: overlaps[d.name].turns | (fitting & (d in fusions)) for d in detectors}
    test, validation = (side == "test") & ~known, (side == "validation") & ~trained
    if split:
        scored = (side == split) | (split == "all")
    else:
        split, scored = ("test", test) if known.any() or fusions else ("all", np.ones(len(traces), bool))
    if not scored.any():
        raise TracekitError(
            f"There are no {split} turns to score. {splits.explain()} --split all scores every turn, seen or not."
        )
    needed = (scored & (not only_held_out)) | validation | test | fitting
    return Selection(
        [trace for trace, is_needed in zip(traces, needed, strict=True) if is_needed],
        split,
        scored[needed],
        validation[needed],
        test[needed],
        fitting[needed],
        {name: mask[needed] for name, mask in seen.items()},
        {name: overlap.speakers[needed] for name, overlap in overlaps.items()},
        {name: overlap.sentences[needed] for name, overlap in overlaps.items()},
        np.unique([splits.group[trace.id] for trace in traces], return_inverse=True)[1][needed],
    )
