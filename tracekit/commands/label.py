"""The `label` step."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice
from tracekit.labelling.clean import CLEAN_REASONS, CleanMixer, RealTexts
from tracekit.labelling.clean_text import default_clean, read_clean
from tracekit.labelling.dataset_card import dataset_card
from tracekit.labelling.partials import (
    PARTIAL_REASONS,
    TURN_REASONS,
    LabelRule,
    auto_within,
    label_turn,
    require_view,
    unusable,
)
from tracekit.storage.dataset import FORMAT_VERSION, Example, to_table
from tracekit.storage.run import Run, result_frame
from tracekit.storage.splits import SPLITS, Splits, run_splits
from tracekit.storage.trace_store import write_parquet
from tracekit.text import normalize
from tracekit.traces import Trace
from tracekit.util.files import PathLike, atomic_folder

if TYPE_CHECKING:
    import pandas as pd


def label(
    *,
    run: PathLike = defaults.RUN,
    within: int | Literal["auto"] = defaults.WITHIN,
    rule: str = "distance",
    view: str = "text",
    clean: PathLike | Sequence[PathLike] = (),
    clean_share: float = defaults.CLEAN_SHARE,
    keep_punctuation: bool = False,
    format: str = "yes-no",
    tokenizer: str | None = None,
    seed: int = 0,
) -> "pd.DataFrame":
    """Write the run's dataset, and return its rows with a `split` column. `attrs["summary"]` is the audit."""
    if not 0 <= clean_share < 1:
        raise TracekitError(f"--clean-share must be from 0 to below 1, as no real row is dropped; not {clean_share}.")
    require_choice("--format", format, ("yes-no", "eos"))
    if (format == "eos") != (tokenizer is not None):
        raise TracekitError("--format eos and --tokenizer NAME go together.")
    folder = Run(run)
    made_by = folder.header()
    folder.require_ours("dataset", "splits.parquet")
    files = [Path(path) for path in ([clean] if isinstance(clean, str | os.PathLike) else clean)]
    with folder.lock("dataset"):
        traces_digest, traces = folder.traces_digest(), folder.traces()
        require_view(traces, view)
        splits = run_splits(folder, [trace for trace in traces if not trace.is_silent])
        if within == "auto":
            within = auto_within([trace for trace in traces if splits.side.get(trace.id) == "train"], view)
        labelling, tally = LabelRule(within, rule, view, keep_punctuation), Counter[str]()
        rows = build_rows(traces, splits, labelling, files, clean_share, seed, tally)
        del traces
        tables = _tables(rows, tokenizer, seed, tally)
        settings = asdict(labelling) | {
            "clean": [path.name for path in files],
            "format": format,
            "tokenizer": tokenizer,
            "seed": seed,
        }
        audit = _audit(rows, splits, clean_share, tally) | {"within": within, "rule": rule, "view": view}
        recognizer = {"name": made_by["recognizer"], **made_by["settings"]}
        header = {
            "format_version": FORMAT_VERSION,
            "traces": traces_digest,
            "recognizer": recognizer,
            "settings": settings,
            "audit": audit,
        }
        del rows
        with atomic_folder(folder.dataset, "dataset") as draft:
            for split, table in tables.items():
                write_parquet(table, draft / f"{split}.parquet", header)
            (draft / "README.md").write_text(dataset_card(header), encoding="utf-8")
    named = [table.append_column("split", pa.repeat(split, len(table))) for split, table in tables.items()]
    return result_frame(pa.concat_tables(named), audit)


def build_rows(
    traces: Sequence[Trace],
    splits: Splits,
    rule: LabelRule,
    clean: Sequence[Path],
    clean_share: float,
    seed: int,
    tally: Counter[str],
) -> dict[str, list[Example]]:
    """Each split's rows, with clean text mixed into the training split."""
    sentences = [sentence for path in clean for sentence in read_clean(path)]
    rows: dict[str, list[Example]] = {split: [] for split in SPLITS}
    training, held_out = [], set()
    for trace in traces:
        side = splits.side.get(trace.id, "train")
        rows[side] += label_turn(trace, rule, tally)
        if side != "train":
            held_out |= {normalize(trace.final), normalize(trace.reference or "")}
        elif trace.has_end and not unusable(trace, rule):
            training.append(trace)
    if not any(rows.values()):
        reasons = ", ".join(f"{count} {reason}" for reason, count in tally.items()) or "the turns have no partials"
        raise TracekitError(f"No partial could be labelled ({reasons}).")
    negatives, positives = (
        {
            normalize(row.transcript) if rule.keep_punctuation else row.transcript
            for row in rows["train"]
            if row.label == value
        }
        for value in (0, 1)
    )
    real = RealTexts(positives, negatives, {normalize(trace.final) for trace in training}, held_out)
    wanted = round(len(rows["train"]) * clean_share / (1 - clean_share))
    mixed_in = CleanMixer(real, rule, seed, tally).rows(sentences or default_clean(training), wanted)
    tally["clean_shortfall"] = max(0, wanted - len(mixed_in))
    rows["train"] += mixed_in
    return rows


def _tables(
    rows: dict[str, list[Example]], tokenizer: str | None, seed: int, tally: Counter[str]
) -> dict[str, pa.Table]:
    if tokenizer is None:
        return {split: to_table(rows[split]) for split in SPLITS}
    from tracekit.labelling.eos import balanced, eos_table
    from tracekit.models.tokens import Tokens
    from tracekit.util.hub import model_folder

    tokens = Tokens(model_folder(tokenizer, weights=False))
    for split, examples in rows.items():
        rows[split] = balanced(examples, seed)
        tally["eos_balance"] += len(examples) - len(rows[split])
    return {split: eos_table(rows[split], tokens) for split in SPLITS}


def _audit(
    rows: Mapping[str, Sequence[Example]], splits: Splits, wanted_share: float, tally: Counter[str]
) -> dict[str, Any]:
    counts = Counter((split, row.source, row.label) for split in SPLITS for row in rows[split])
    turns, training = Counter(splits.side.values()), max(1, len(rows["train"]))
    return {
        "split_by": splits.by,
        "split_note": splits.explain(),
        "turns": {split: turns[split] for split in SPLITS},
        "rows": {
            split: {
                source: {"positive": counts[split, source, 1], "negative": counts[split, source, 0]}
                for source in ("partial", "clean")
            }
            for split in SPLITS
        },
        "clean_share": (counts["train", "clean", 0] + counts["train", "clean", 1]) / training,
        "clean_share_wanted": wanted_share,
        "clean_shortfall": tally["clean_shortfall"],
        "positive_share": (counts["train", "partial", 1] + counts["train", "clean", 1]) / training,
        "left_out": {
            reason: tally[reason] for reason in (*TURN_REASONS, *PARTIAL_REASONS, *CLEAN_REASONS, "eos_balance")
        },
        "positives_during_speech": tally["during_speech"] / tally["timed_positives"]
        if tally["timed_positives"]
        else None,
        "positives_sharing_no_word": tally["no_shared_word"],
    }
