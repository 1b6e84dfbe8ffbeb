"""Labelled texts to learn from: the run's dataset, files made elsewhere, or clean text alone."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.detectors.seen import Seen
from tracekit.errors import TracekitError
from tracekit.labelling.clean_mixing import CleanMixer, RealTexts
from tracekit.labelling.clean_text import packaged_turns, read_clean
from tracekit.labelling.partials import LabelRule
from tracekit.scoring.seen_turns import partial_texts, seen_texts, seen_turns
from tracekit.storage.dataset import Example, read_dataset
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS, run_splits, split_turns
from tracekit.tables import Columns, read_rows
from tracekit.tables.labels import read_label
from tracekit.text import normalize
from tracekit.traces import VIEWS, Trace
from tracekit.training.row_choice import weighed_by_silence, with_short_answers, without_paused_positives
from tracekit.util.progress import log

COLUMNS: Columns = {
    "transcript": ("text", "prefix", "sentence"),
    "label": (),
    "context": ("messages",),
    "dialogue": ("dialogue_id", "conversation", "conversation_id", "turn_id"),
    "next_word": ("target_token",),
    "kind": (),
}
_CHAT_MARKUP = re.compile(r".*<\|im_start\|>user\s", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Examples:
    rows: dict[str, list[Example]]  # By split.
    keep_punctuation: bool
    trained_on: Seen
    validated_on: Seen
    origin: dict[str, Any]  # For the detector's card.
    view: str | None = None  # Of the partials, where the rows are a run's dataset.


def from_run(run: Run) -> Examples:
    """Read the dataset that `label` wrote."""
    rows, header = read_dataset(run)
    settings = header["settings"]
    spoken = [trace for trace in run.traces() if trace.has_sound]
    side = run_splits(run, spoken).side
    trained, validated = (seen_turns([t for t in spoken if side[t.id] == split], run.cache) for split in SPLITS[:2])
    trained |= seen_texts(row.transcript for row in rows["train"] if row.source == "clean" and row.label)
    rows["train"] = without_paused_positives(weighed_by_silence(rows["train"], spoken))
    rows["validation"] = weighed_by_silence(rows["validation"], spoken)
    if not settings["clean"] and any(row.turn_id is None for row in rows["train"]):  # It has packaged text.
        rows["train"] = with_short_answers(rows["train"])
    return Examples(rows, settings["keep_punctuation"], trained, validated, {"dataset": settings}, settings["view"])


def from_clean_text(paths: Sequence[Path], keep_punctuation: bool, seed: int) -> Examples:
    """The packaged turns and those in `paths`, whole and cut short. All are for training."""
    turns = [turn for path in paths for turn in read_clean(path)] + packaged_turns()
    mixer = CleanMixer(RealTexts(), LabelRule(keep_punctuation=keep_punctuation), seed, Counter())
    rows = mixer.rows(turns, 2 * len(turns))
    trained = seen_texts(row.transcript for row in rows if row.label)
    origin = {"clean": [path.name for path in paths]}
    return Examples({"train": rows, "validation": [], "test": []}, keep_punctuation, trained, Seen(), origin)


class _Group(NamedTuple):
    id: str
    speaker: None = None
    dialogue: None = None


def _source_turns(found: Sequence[tuple[str, Example]], paths: Sequence[Path], run: Run) -> dict[str, list[Trace]]:
    """By id, the turns that rows were made from: a row names the turn and holds one of its texts.

    They are looked for in `run`, and in any run whose dataset is among the `paths`.
    """
    texts: dict[str, set[str]] = {}
    for name, example in found:
        texts.setdefault(name, set()).add(example.transcript)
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


def _seen_in(found: Sequence[tuple[str, Example]], turns: Mapping[str, list[Trace]], run: Run) -> Seen:
    traces = [trace for name in dict(found) for trace in turns.get(name, ())]
    others = [example for name, example in found if name not in turns]
    texts = seen_texts((row.transcript for row in others if row.label), (row.transcript for row in others))
    return seen_turns(traces, run.cache) | texts


def from_files(paths: Sequence[Path], keep_punctuation: bool, run: Run) -> Examples:
    """Read `transcript, label` or `eos` rows. The rows of a dialogue, or else the copies of a text, share a split.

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
                found.append((row.name("dialogue") or text, Example(text, label, row.context(), following)))
    if not found:
        raise TracekitError(f"{paths[0]} holds no labelled text.")
    splits = split_turns([_Group(name) for name in dict(found)])
    if splits.by == "none":
        log.warning("Under 10 dialogues or texts: all are for training, and none is held out.")
    sides = {split: [(name, example) for name, example in found if splits.side[name] == split] for split in SPLITS}
    turns = _source_turns(found, paths, run)
    trained, validated = (_seen_in(sides[split], turns, run) for split in SPLITS[:2])
    rows = {split: [example for _, example in named] for split, named in sides.items()}
    return Examples(rows, keep_punctuation, trained, validated, {"files": [path.name for path in paths]})
