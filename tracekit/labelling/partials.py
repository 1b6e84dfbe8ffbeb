"""Label the partials of one turn."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracekit import defaults
from tracekit.errors import TracekitError, require_choice, require_range
from tracekit.labelling.lag import lag_at
from tracekit.spoken import lag, next_word, spoken_form
from tracekit.storage.dataset import Example
from tracekit.text import is_looping, normalize, split_words, words
from tracekit.traces import VIEWS, Partial, Trace
from tracekit.trust import REASONS

RULES = ("distance", "speech-end")
# Why a turn, or one of its partials, is not in the dataset.
TURN_REASONS = ("no_speech", "empty_final", "looping_final", "no_speech_end", *REASONS)
PARTIAL_REASONS = ("empty_partial", "respelled", "repeat")


@dataclass(frozen=True, slots=True)
class LabelRule:
    """Which partials count as complete, and how their text is read. `tracekit.label` describes each field."""

    within: int = defaults.WITHIN
    rule: str = "distance"
    view: str = "text"
    keep_punctuation: bool = False

    def __post_init__(self) -> None:
        require_range("--within", self.within, 0)
        require_choice("--rule", self.rule, RULES)
        require_choice("--view", self.view, VIEWS)


class LabelledPartial(NamedTuple):
    """A partial with its normalised text, its distance to the final and its label."""

    partial: Partial
    transcript: str
    distance: int
    label: int
    left_out: str | None  # One of `PARTIAL_REASONS`, or None if the partial becomes a row.


def require_view(traces: Sequence[Trace], view: str) -> None:
    """Raise unless `view` is one of `VIEWS` and the traces have text in it."""
    require_choice("--view", view, VIEWS)
    if view == "stable" and any(partial.stable_text is None for t in traces for partial in t.partials[:1]):
        raise TracekitError("These traces have no stable text, as their log did not tell it. Use --view text.")


def auto_within(training: Sequence[Trace], view: str) -> int:
    """The value of `--within auto`: the 90th percentile of lag at the end of speech, rounded up."""
    usable = [trace for trace in training if trace.has_end and not exclusion_reason(trace, LabelRule())]
    lags = [lag_at(t, t.speech_end_ms, view).words for t in usable if t.speech_end_ms is not None]
    if not lags:
        raise TracekitError("--within auto needs the end of speech, and no training turn has it. Give a number.")
    return math.ceil(round(np.percentile(lags, 90), 9))


def exclusion_reason(trace: Trace, rule: LabelRule) -> str | None:
    """Why the turn gives no rows, as one of `TURN_REASONS`, or None if it does give rows."""
    if trace.is_silent:
        return "no_speech"
    if trace.set_aside:
        return trace.set_aside
    if not spoken_form(trace.final, trace.language):
        return "empty_final"
    if is_looping(words(trace.final)):
        return "looping_final"
    return "no_speech_end" if rule.rule == "speech-end" and trace.speech_end_ms is None else None


def label_partials(trace: Trace, rule: LabelRule) -> Iterator[LabelledPartial]:
    """Label every partial of a turn, in order. In a turn that has no end, every partial is incomplete."""
    final, kept, has_end = spoken_form(trace.final, trace.language), set(), trace.has_end
    raw, transcript, said, missing, gap = None, "", final, 0, 0
    for partial in trace.partials:
        if partial.read(rule.view) != raw:
            raw = partial.read(rule.view)
            transcript, said = normalize(raw, rule.keep_punctuation), spoken_form(raw, trace.language)
            missing, revised = lag(said, final)
            gap = missing + revised
        ended = has_end and trace.speech_end_ms is not None and partial.time_ms >= trace.speech_end_ms
        label = int(has_end and gap <= rule.within if rule.rule == "distance" else ended)
        left_out: str | None
        if not (said and transcript):
            left_out = "empty_partial"
        elif not label and ended and missing <= rule.within:
            left_out = "respelled"
        else:
            left_out = "repeat" if (transcript, label) in kept else None
            kept.add((transcript, label))
        yield LabelledPartial(partial, transcript, gap, label, left_out)


def standing_in_pauses(trace: Trace) -> set[int]:
    """The indexes of the partials that were the newest one during a pause, after which the speaker went on.

    The first `DELAY_MS` of a silence do not count, since no policy ends a turn so soon.
    """
    times = [partial.time_ms for partial in trace.partials]
    standing: set[int] = set()
    for start_ms, end_ms in trace.gaps:
        if end_ms - start_ms >= defaults.DELAY_MS:
            arrived = bisect_right(times, start_ms + defaults.DELAY_MS)
            standing.update(range(max(0, arrived - 1), max(arrived, bisect_left(times, end_ms))))
    return standing


def label_turn(trace: Trace, rule: LabelRule, tally: Counter[str]) -> list[Example]:
    """The turn's rows for the dataset. The counts that the audit reports are added to `tally`."""
    if reason := exclusion_reason(trace, rule):
        tally[reason] += 1
        return []
    rows, final, final_tokens = [], words(trace.final), set(spoken_form(trace.final, trace.language))
    labelled = list(label_partials(trace, rule))
    # A text that is repeated gives one row, which is marked if any of its repeats stood in a pause.
    paused = {(labelled[index].transcript, labelled[index].label) for index in standing_in_pauses(trace)}
    for partial, transcript, gap, label, left_out in labelled:
        if left_out:
            tally[left_out] += 1
            continue
        raw = partial.read(rule.view)
        following = (
            None if label else next_word(words(raw) if rule.keep_punctuation else split_words(transcript), final)
        )
        rows.append(
            Example(
                transcript=transcript,
                label=label,
                context=trace.context,
                next_word=following,
                raw_transcript=raw,
                source="partial",
                turn_id=trace.id,
                language=trace.language,
                distance=gap,
                time_ms=partial.time_ms,
                before_pause=(transcript, label) in paused,
            )
        )
        if label:
            tally["no_shared_word"] += final_tokens.isdisjoint(spoken_form(raw, trace.language))
            if trace.speech_end_ms is not None:
                tally["timed_positives"] += 1
                tally["during_speech"] += partial.time_ms < trace.speech_end_ms
            tally["positives_before_pause"] += rows[-1].before_pause
    if trace.has_end:
        tally["finished_turns"] += 1
        tally["no_positive"] += not any(row.label for row in rows)
    return rows
