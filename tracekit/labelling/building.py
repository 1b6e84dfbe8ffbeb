"""Build a run's dataset from its traces and clean text, and write it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from tracekit.errors import TracekitError, require_choice
from tracekit.labelling.audit import Audit, audit_dataset
from tracekit.labelling.clean_mixing import CleanMixer, RealTexts
from tracekit.labelling.clean_text import default_clean, read_clean
from tracekit.labelling.dataset_card import dataset_card
from tracekit.labelling.partials import (
    PARTIAL_REASONS,
    TURN_REASONS,
    LabelRule,
    auto_within,
    exclusion_reason,
    label_turn,
    require_view,
)
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.dataset import FORMAT_VERSION, Example, Rows, write_rows, yes_no_rows
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS, Splits, run_splits
from tracekit.text import normalize
from tracekit.traces import Trace
from tracekit.trust import count_checks, describe_checks
from tracekit.util.files import atomic_folder


@dataclass(frozen=True, slots=True)
class DatasetOptions:
    """How to build a dataset. `tracekit.label` describes each field."""

    within: int | Literal["auto"]
    rule: str
    view: str
    keep_punctuation: bool
    clean: Sequence[Path]
    clean_share: float
    format: str
    tokenizer: str | None
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.clean_share < 1:
            raise TracekitError(
                f"--clean-share must be from 0 to below 1, as no real row is dropped; not {self.clean_share}."
            )
        require_choice("--format", self.format, ("yes-no", "eos"))
        if (self.format == "eos") != (self.tokenizer is not None):
            raise TracekitError("--format eos and --tokenizer NAME go together.")


def write_dataset(run: Run, options: DatasetOptions) -> tuple[dict[str, Rows], Audit]:
    """Replace the run's dataset, and return its rows by split and its audit. The caller holds the dataset's lock."""
    made_by, traces_digest, traces = run.header(), run.traces_digest(), run.traces()
    require_view(traces, options.view)
    splits = run_splits(run, [trace for trace in traces if trace.has_sound])
    checks = count_checks(traces)
    rule, tally = _label_rule(options, traces, splits), Counter[str]()
    rows = build_rows(traces, splits, rule, options.clean, options.clean_share, options.seed, tally)
    del traces  # They are large, and the prompts can now take their place in memory.
    formatted = _in_format(rows, options.tokenizer, options.seed, tally)
    audit = audit_dataset(rows, splits, rule, options.clean_share, tally, checks)
    del rows
    header = {
        "format_version": FORMAT_VERSION,
        "distance_version": DISTANCE_VERSION,
        "checks_version": run.checks_version,
        "traces": traces_digest,
        "recognizer": {"name": made_by["recognizer"], **made_by["settings"]},
        "settings": {
            **asdict(rule),
            "clean": [path.name for path in options.clean],
            "format": options.format,
            "tokenizer": options.tokenizer,
            "seed": options.seed,
        },
        "audit": audit,
    }
    with atomic_folder(run.dataset, "dataset") as draft:
        for split, split_rows in formatted.items():
            write_rows(split_rows, draft / f"{split}.parquet", header)
        (draft / "README.md").write_text(dataset_card(header), encoding="utf-8")
    return formatted, audit


def _label_rule(options: DatasetOptions, traces: Sequence[Trace], splits: Splits) -> LabelRule:
    within = options.within
    if within == "auto":
        within = auto_within([trace for trace in traces if splits.side.get(trace.id) == "train"], options.view)
    return LabelRule(within, options.rule, options.view, options.keep_punctuation)


def build_rows(
    traces: Sequence[Trace],
    splits: Splits,
    rule: LabelRule,
    clean: Sequence[Path],
    clean_share: float,
    seed: int,
    tally: Counter[str],
) -> dict[str, list[Example]]:
    """The rows of each split, with clean text mixed into the training split.

    Args:
        traces: The turns whose partials are labelled.
        splits: The split of each turn.
        rule: Which partials are positives.
        clean: Files of clean text. Without any, the training turns' finals and the packaged sentences are used.
        clean_share: The wanted share of clean text among the training rows.
        seed: Seeds the choice of clean sentences and of the places where they are cut.
        tally: Receives the counts that the audit reports.
    """
    sentences = [sentence for path in clean for sentence in read_clean(path)]
    rows: dict[str, list[Example]] = {split: [] for split in SPLITS}
    training, held_out = [], set()
    for trace in traces:
        side = splits.side.get(trace.id, "train")
        rows[side] += label_turn(trace, rule, tally)
        if side != "train":
            held_out |= {normalize(trace.final), normalize(trace.reference or "")}
        elif trace.has_end and not exclusion_reason(trace, rule):
            training.append(trace)
    if not any(rows.values()):
        reasons = ", ".join(
            f"{tally[reason]} {reason}" for reason in (*TURN_REASONS, *PARTIAL_REASONS) if tally[reason]
        )
        problem = f"No partial could be labelled ({reasons or 'the turns have no partials'})."
        raise TracekitError(" ".join([problem, *describe_checks(count_checks(traces))]))
    texts = [normalize(row.transcript) if rule.keep_punctuation else row.transcript for row in rows["train"]]
    positives = {text for text, row in zip(texts, rows["train"], strict=True) if row.label}
    negatives = {(text, row.agent) for text, row in zip(texts, rows["train"], strict=True) if not row.label}
    real = RealTexts(positives, negatives, {normalize(trace.final) for trace in training}, held_out)
    wanted = round(len(rows["train"]) * clean_share / (1 - clean_share))
    mixed_in = CleanMixer(real, rule, seed, tally).rows(sentences or default_clean(training), wanted)
    tally["clean_shortfall"] = max(0, wanted - len(mixed_in))
    rows["train"] += mixed_in
    return rows


def _in_format(
    rows: dict[str, list[Example]], tokenizer: str | None, seed: int, tally: Counter[str]
) -> dict[str, Rows]:
    """Each split as it is stored. With a tokenizer the format is eos, and `rows` is first balanced in place."""
    if tokenizer is None:
        return {split: yes_no_rows(rows[split]) for split in SPLITS}
    from tracekit.labelling.eos import balanced, eos_rows
    from tracekit.models.tokens import Tokens
    from tracekit.util.hub import model_folder

    tokens = Tokens(model_folder(tokenizer, weights=False))
    for split, examples in rows.items():
        rows[split] = balanced(examples, seed)
        tally["eos_balance"] += len(examples) - len(rows[split])
    return {split: eos_rows(rows[split], tokens) for split in SPLITS}
