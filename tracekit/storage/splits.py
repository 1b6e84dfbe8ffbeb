"""Split turns into training, validation and test. A turn stays in its split when others are added."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import pyarrow as pa

from tracekit.storage.run import Run
from tracekit.storage.trace_store import read_parquet, write_parquet
from tracekit.util.files import digest
from tracekit.util.ownership import is_writable
from tracekit.util.progress import log
from tracekit.util.wording import counted

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
SHARES = (0.70, 0.15, 0.15)
FEWEST_GROUPS = 10
_ENDS = tuple(accumulate(SHARES))  # A group draws a number from 0 to 1, and each split's range ends here.


class Spoken(Protocol):
    """Anything that can be split like a turn."""

    @property
    def id(self) -> str: ...
    @property
    def speaker(self) -> str | None: ...
    @property
    def dialogue(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Splits:
    """The split and the group of each turn. All turns of a group are in the same split."""

    by: str  # "speaker", "dialogue", "turn", or "none" where there are too few turns to hold any out.
    side: Mapping[str, str]  # The split of each turn, by id.
    group: Mapping[str, str]  # The group of each turn, by id. Turns of one group are not independent.

    def explain(self) -> str:
        """A sentence for the user that says how the turns were split."""
        return {
            "speaker": "Split by speaker.",
            "dialogue": f"Split by dialogue, as there are under {FEWEST_GROUPS} separate speakers.",
            "turn": f"Split by turn, as there are under {FEWEST_GROUPS} known speakers or dialogues.",
            "none": f"Under {FEWEST_GROUPS} turns: all are for training, and nothing can be tuned.",
        }[self.by]


def _groups(turns: Sequence[Spoken], links: Sequence[str]) -> dict[str, str]:
    """The group of each turn, by id.

    Turns that share any of the fields `links`, directly or through other turns, form a group. It is named after the
    speaker, dialogue or turn that sorts first.
    """
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.setdefault(key, key)) != key:
            parent[key], key = parent[above], above
        return key

    keys = {}
    for turn in turns:
        names = [
            f"{rank} {name}"
            for rank, link in enumerate(("speaker", "dialogue"))
            if link in links and (name := getattr(turn, link))
        ]
        keys[turn.id] = names[0] if names else f"2 {turn.id}"
        first, *others = sorted(map(root, names or [keys[turn.id]]))
        parent.update(dict.fromkeys(others, first))
    return {turn_id: root(key) for turn_id, key in keys.items()}


def _grouping(turns: Sequence[Spoken]) -> tuple[str, dict[str, str]]:
    for by, links in (("speaker", ("speaker", "dialogue")), ("dialogue", ("dialogue",))):
        groups = _groups(turns, links)
        if len({groups[turn.id] for turn in turns if getattr(turn, by)}) >= FEWEST_GROUPS:
            return by, groups
    return "turn" if len(turns) >= FEWEST_GROUPS else "none", _groups(turns, ())


def split_turns(turns: Sequence[Spoken], earlier: Splits | None = None) -> Splits:
    """Split the turns by group. A hash of a group's name picks its split, unless `earlier` has already placed it."""
    by, group = _grouping(turns)
    if by == "none":
        return Splits(by, dict.fromkeys(group, "train"), group)
    placed = defaultdict(set)
    for turn_id, side in earlier.side.items() if earlier and earlier.by == by else ():
        if turn_id in group:
            placed[group[turn_id]].add(side)
    draws = {name: int(digest("split", name), 16) / 2**64 for name in set(group.values())}
    # If a new turn links groups of two splits, both go to the split that was trained or tuned on.
    sides = {
        name: min(placed[name], key=SPLITS.index) if name in placed else SPLITS[bisect_right(_ENDS[:-1], draw)]
        for name, draw in draws.items()
    }
    _fill_short_sides(sides, {name: draw for name, draw in draws.items() if name not in placed})
    return Splits(by, {turn_id: sides[name] for turn_id, name in group.items()}, group)


def _fill_short_sides(sides: dict[str, str], movable: Mapping[str, float]) -> None:
    """Move new groups into any split that chance has left with under half its share, nearest draws first."""
    for side, share, end in zip(SPLITS, SHARES, _ENDS, strict=True):
        middle = end - share / 2
        counts = {name: list(sides.values()).count(name) for name in SPLITS}
        for name in sorted(movable, key=lambda name: abs(movable[name] - middle)):
            if counts[side] >= share * len(sides) / 2:
                break
            if counts[sides[name]] > max(1, SHARES[SPLITS.index(sides[name])] * len(sides)):
                counts[sides[name]] -= 1
                sides[name] = side
                counts[side] += 1


def run_splits(run: Run, turns: Sequence[Spoken]) -> Splits:
    """The splits of a run's turns, which are stored in its folder unless that is read-only."""
    path, earlier = run.splits, None
    if path.exists():
        table, header = read_parquet(path, FORMAT_VERSION)
        earlier = Splits(header["by"], dict(zip(*table.to_pydict().values(), strict=True)), {})
    splits = split_turns(turns, earlier)
    if earlier and (moved := sum(splits.side.get(turn_id, side) != side for turn_id, side in earlier.side.items())):
        log.warning(
            "%s changed sides, as new turns changed how the corpus divides. %s",
            counted(moved, "turn"),
            splits.explain(),
        )
    if is_writable(run.folder) and (not earlier or (earlier.by, earlier.side) != (splits.by, splits.side)):
        table = pa.table({"id": list(splits.side), "split": list(splits.side.values())})
        write_parquet(table, path, {"format_version": FORMAT_VERSION, "by": splits.by})
    return splits
