"""Labelled texts to learn from: the run's dataset, or files made elsewhere."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.detectors.seen import Seen, partial_texts
from tracekit.errors import TracekitError
from tracekit.models.prompts import agent_line
from tracekit.storage.dataset import read_dataset
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS, run_splits, split_turns
from tracekit.tables import Columns, Row, read_rows
from tracekit.text import normalize
from tracekit.traces import VIEWS, Message, Trace
from tracekit.util.progress import log

COLUMNS: Columns = {
    "transcript": ("text", "prefix", "sentence"),
    "label": (),
    "context": ("messages",),
    "dialogue": ("dialogue_id", "conversation", "conversation_id", "turn_id"),
    "next_word": ("target_token",),
    "kind": (),
}
_LABELS = {"complete": 1, "finished": 1, "incomplete": 0, "unfinished": 0}
_CHAT_MARKUP = re.compile(r".*<\|im_start\|>user\s", re.DOTALL)


class Labelled(NamedTuple):
    text: str
    agent: str
    label: int
    next_word: str | None = None


@dataclass(frozen=True, slots=True)
class Examples:
    rows: dict[str, list[Labelled]]  # By split.
    facts: dict[str, Any] = field(default_factory=dict)  # Fields of the detector's card.
    origin: dict[str, Any] = field(default_factory=dict)


def read_label(row: Row) -> int:
    if (label := _LABELS.get(row.text("label").strip().lower())) is None and (label := row.flag("label")) is None:
        raise row.error("label is empty. Write 1 for finished and 0 for unfinished.")
    return int(label)


def from_run(run: Run) -> Examples:
    tables, header = read_dataset(run)
    rows = {
        split: [
            Labelled(text, agent_line([Message(**m) for m in context]), _LABELS.get(label, label), following)
            for text, context, label, following in zip(
                *(table[name].to_pylist() for name in ("transcript", "context", "label", "next_word")), strict=True
            )
        ]
        for split, table in tables.items()
    }
    spoken = [trace for trace in run.traces() if not trace.is_silent]
    side, settings = run_splits(run, spoken).side, header["settings"]
    seen = {split: Seen.of_traces([t for t in spoken if side[t.id] == split], run.cache) for split in SPLITS[:2]}
    sources = tables["train"]["source"].to_pylist()
    clean = (row for row, source in zip(rows["train"], sources, strict=True) if source == "clean")
    seen["train"] |= Seen.of_texts(row.text for row in clean if row.label)
    facts = {
        "view": settings["view"],
        "keep_punctuation": settings["keep_punctuation"],
        "recognizer": header["recognizer"],
        "seen": seen,
    }
    return Examples(rows, facts, {"dataset": settings})


class _Group(NamedTuple):
    id: str
    speaker: None = None
    dialogue: None = None


def _source_turns(found: Sequence[tuple[str, Labelled]], paths: Sequence[Path], run: Run) -> dict[str, list[Trace]]:
    """By id, the turns that rows were made from: a row names the turn and holds one of its texts.

    They are looked for in `run`, and in any run whose dataset is among the `paths`.
    """
    texts: dict[str, set[str]] = {}
    for name, example in found:
        texts.setdefault(name, set()).add(example.text)
    owners = [Run(path.parent.parent) for path in map(Path.resolve, paths)]
    runs = [run, *(owner for owner, path in zip(owners, paths, strict=True) if owner.dataset == path.resolve().parent)]
    turns: dict[str, list[Trace]] = {}
    for each in {each.folder.resolve(): each for each in runs}.values():
        for trace in each.store:
            if trace.id in texts:
                said = {normalize(trace.final), *(text for view in VIEWS for text in partial_texts(trace, view))}
                if not said.isdisjoint(map(normalize, texts[trace.id])):
                    turns.setdefault(trace.id, []).append(trace)
    return turns


def _seen_in(found: Sequence[tuple[str, Labelled]], turns: Mapping[str, list[Trace]], run: Run) -> Seen:
    traces = [trace for name in dict(found) for trace in turns.get(name, ())]
    others = [example for name, example in found if name not in turns]
    texts = Seen.of_texts((row.text for row in others if row.label), (row.text for row in others))
    return Seen.of_traces(traces, run.cache) | texts


def from_files(paths: Sequence[Path], keep_punctuation: bool, run: Run) -> Examples:
    """`transcript, label` or `eos` rows. A dialogue, or else the copies of one text, stay on one side.

    Rows that were made from turns of `run` mark those turns as seen.
    """
    found = []
    for path in paths:
        for row in read_rows(path, COLUMNS, ["transcript", "label"]):
            text, label = (
                normalize(_CHAT_MARKUP.sub("", row.text("transcript"), 1), keep_punctuation),
                read_label(row),
            )
            following = None if label else row.text("next_word").lstrip("Ġ▁ ") or None
            if text:
                found.append(
                    (row.name("dialogue") or text, Labelled(text, agent_line(row.context()), label, following))
                )
    if not found:
        raise TracekitError(f"{paths[0]} holds no labelled text.")
    splits = split_turns([_Group(name) for name in dict(found)])
    if splits.by == "none":
        log.warning("Under 10 dialogues or texts: all are for training, and none is held out.")
    sides = {split: [(name, example) for name, example in found if splits.side[name] == split] for split in SPLITS}
    turns = _source_turns(found, paths, run)
    seen = {split: _seen_in(sides[split], turns, run) for split in SPLITS[:2]}
    rows = {split: [example for _, example in named] for split, named in sides.items()}
    return Examples(rows, {"keep_punctuation": keep_punctuation, "seen": seen}, {"files": [p.name for p in paths]})
