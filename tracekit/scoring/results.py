"""The records of a score. `to_json` turns them into what `score --json` prints."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from tracekit.policy import Policy

_OPTIONAL = {"omit_if_none": True}
_FLATTENED = {"flatten": True}


def to_json(value: Any) -> Any:
    if isinstance(value, Policy):
        return value.to_json()
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if not is_dataclass(value):
        return value
    converted: dict[str, Any] = {}
    for each in fields(value):
        item = to_json(getattr(value, each.name))
        if each.metadata == _FLATTENED:
            converted |= item
        elif item is not None or each.metadata != _OPTIONAL:
            converted[each.name] = item
    return converted


@dataclass(frozen=True, slots=True)
class Counts:
    """Turns by the partial that the detector fired on."""

    right: int
    early: int
    missed: int
    interrupted: int | None
    latency_ms: int | None
    interrupted_at_least: int | None = field(default=None, metadata=_OPTIONAL)  # Where pauses are not known.


@dataclass(frozen=True, slots=True)
class PolicyMetrics:
    """What a policy costs. Every end counts, also one whose turn was cut off earlier."""

    policy: Policy
    turns: int
    pauses: int
    cutoffs: int
    cutoff_rate: float | None
    turn_cutoff_rate: float | None
    latency_ms: int | None
    median_latency_ms: int | None
    p90_latency_ms: int | None
    timeout_share: float | None
    timer_at_equal_cutoffs_ms: int | None  # The timer that, with hindsight, cuts off as many of these pauses.


@dataclass(frozen=True, slots=True)
class Comparison:
    """One policy's figures minus another's on the same turns, with 95% intervals over groups of turns."""

    latency_ms: int
    latency_interval_ms: tuple[int, int] | None
    cutoff_rate: float | None
    cutoff_interval: tuple[float, float] | None
    # The difference in latency, less any part of it that was bought with cut-offs.
    latency_at_equal_cutoffs_ms: int
    latency_at_equal_cutoffs_interval_ms: tuple[int, int] | None
    groups: int
    pauses: int
    standing: Literal["better", "worse", "unclear"]
    data_needed: float | None  # If unclear, how many times as much data would tell. None if no likely amount would.


@dataclass(frozen=True, slots=True)
class TunedMetrics:
    """The figures of policies that were each chosen without the speakers that they are measured on."""

    metrics: PolicyMetrics = field(metadata=_FLATTENED)  # Its policy is the one that `tune` would save.
    validation_pauses: int  # How many pauses that policy was chosen on.
    versus: Mapping[str, Comparison]


@dataclass(frozen=True, slots=True)
class CurvePoint:
    policy: Policy
    cutoff_rate: float
    latency_ms: float


@dataclass(frozen=True, slots=True)
class BestThreshold:
    threshold: float
    turns: int
    counts: Counts = field(metadata=_FLATTENED)


@dataclass(frozen=True, slots=True)
class SliceMetrics:
    """The figures that can be taken on any subset of the turns."""

    ungated: Counts
    gated: Counts | None
    right_but_interrupted: Mapping[str, int]  # By "ungated", "gated" and "saved".
    at_threshold: PolicyMetrics | None
    saved: PolicyMetrics | None
    saved_counts: Counts | None  # Like `gated`, under the saved policy.


@dataclass(frozen=True, slots=True)
class DetectorMetrics:
    is_baseline: bool
    inputs: str
    threshold: float
    counted: SliceMetrics = field(metadata=_FLATTENED)
    budgets: Mapping[float, TunedMetrics] | None  # On the turns that no member was trained on.
    out_of_fold: Mapping[float, TunedMetrics] | None  # Also on the others, with the answers that training stored.
    at_current: TunedMetrics | None  # Tuned to the cut-off rate of `--current`.
    most_right: BestThreshold | None
    auc: float | None
    auc_equal_words: float | None
    eot_bench: Mapping[str, float | None] | None
    curve: list[CurvePoint] | None
    seen_turns: int
    seen_speaker_turns: int
    seen_sentence_turns: int
    fingerprint: str
    verdict: str | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class CurrentMetrics:
    """The user's present set-up."""

    detector: str
    description: str
    metrics: PolicyMetrics = field(metadata=_FLATTENED)


@dataclass(frozen=True, slots=True)
class GateResult:
    detector: str
    judged: Literal["given", "saved", "tuned"]
    policy: Policy
    figure: Literal["cutoff_rate", "latency_ms"]
    value: float
    limit: float
    passed: bool
    message: str
