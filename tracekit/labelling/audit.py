"""The audit of a dataset: what it holds, what was left out, and how far its labels can be trusted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

from tracekit.labelling.clean_mixing import CLEAN_REASONS
from tracekit.labelling.partials import PARTIAL_REASONS, TURN_REASONS, LabelRule
from tracekit.storage.dataset import Example
from tracekit.storage.splits import SPLITS, Splits
from tracekit.trust import TrustCounts


class LabelCounts(TypedDict):
    positive: int
    negative: int


class Audit(TrustCounts):
    """What `label --json` prints, which the dataset also stores."""

    split_by: str
    split_note: str
    turns: dict[str, int]  # By split.
    rows: dict[str, dict[str, LabelCounts]]  # By split, and then by source.
    clean_share: float  # The share of clean text among the training rows.
    clean_share_wanted: float
    clean_shortfall: int  # How many more clean rows it would take to reach the wanted share.
    positive_share: float  # The share of positives among the training rows.
    left_out: dict[str, int]  # By reason.
    positives_during_speech: float | None  # The share of positive partials that came before the end of speech.
    positives_sharing_no_word: int  # Positive partials that have no word in common with their final.
    positives_before_pause: int  # Positive partials that stood in a pause, after which the speaker went on.
    turns_without_positive: int  # Among the turns that were labelled and have an end.
    turns_without_positive_share: float | None
    within: int
    rule: str
    view: str


def audit_dataset(
    rows: Mapping[str, Sequence[Example]],
    splits: Splits,
    rule: LabelRule,
    wanted_share: float,
    tally: Counter[str],
    checks: TrustCounts,
) -> Audit:
    """Summarise the rows of each split, together with what `tally` counted while they were made."""
    counts = Counter((split, row.source, row.label) for split in SPLITS for row in rows[split])
    turns, training = Counter(splits.side.values()), max(1, len(rows["train"]))
    timed, finished = tally["timed_positives"], tally["finished_turns"]
    return {
        **checks,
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
        "positives_during_speech": tally["during_speech"] / timed if timed else None,
        "positives_sharing_no_word": tally["no_shared_word"],
        "positives_before_pause": tally["positives_before_pause"],
        "turns_without_positive": tally["no_positive"],
        "turns_without_positive_share": tally["no_positive"] / finished if finished else None,
        "within": rule.within,
        "rule": rule.rule,
        "view": rule.view,
    }
