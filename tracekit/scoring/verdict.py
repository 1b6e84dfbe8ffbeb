"""The plain sentence, and the notices that keep a score from flattering."""

from collections.abc import Mapping
from typing import Any

from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.tuning import BUDGETS

FEWEST_PAUSES = 60  # Below this, not even zero cut-offs shows a rate under 5% with 95% confidence.
RIVALS = {"timer": "the timer", "word-count": "the word counter"}


def standing(ours: Mapping[str, Any], theirs: Mapping[str, Any], difference: Mapping[str, Any], budget: float) -> str:
    """Better, worse or unclear. A gain in latency counts only if it was not bought with cut-offs."""
    if (latency := difference["latency_interval_ms"]) is None or ours["pauses"] < FEWEST_PAUSES:
        return "unclear"
    is_sound = ours["cutoff_rate"] <= max(budget, theirs["cutoff_rate"])
    if latency[1] < 0 and is_sound and ours["latency_ms"] < ours["timer_at_equal_cutoffs_ms"]:
        return "better"
    return "worse" if latency[0] > 0 and theirs["cutoff_rate"] <= max(budget, ours["cutoff_rate"]) else "unclear"


def sentence(name: str, budgets: Mapping[str, Any] | None, why_not: str | None) -> str:
    if not budgets:
        return f"The data cannot tell whether {name} beats the timer: {why_not}"
    result = budgets[str(BUDGETS[0])]
    if result["pauses"] < FEWEST_PAUSES:
        return (
            f"The data cannot tell whether {name} beats the timer or the word counter: "
            f"the test turns have too few pauses to judge ({result['pauses']} of the {FEWEST_PAUSES} needed)."
        )
    clauses = []
    for rival, title in RIVALS.items():
        if difference := result["versus"].get(rival):
            bounds = difference["latency_interval_ms"]
            gap = f"{difference['latency_ms']:+d} ms" + (
                f", 95% interval {bounds[0]:+d} to {bounds[1]:+d}" if bounds else ""
            )
            claim = {
                "better": f"{name} beats",
                "worse": f"{name} is slower than",
                "unclear": f"the data cannot tell whether {name} beats",
            }
            if difference["standing"] == "unclear" and bounds and bounds[0] * bounds[1] > 0:
                gap += ", but their cut-offs differ too much to compare"
            clauses.append(f"{claim[difference['standing']]} {title} ({gap})")
    return f"At a budget of {BUDGETS[0]:.0%} cut-offs, {', and '.join(clauses)}."


def why_no_budgets(evaluation: Evaluation) -> str | None:
    turns = evaluation.turns
    if not evaluation.timeline.knows_pauses.any():
        return "these traces have no speech times, so cut-offs cannot be measured."
    if evaluation.splits.by == "none":
        return "under 10 turns are too few to tune on, so tuning is refused."
    if not evaluation.pauses(turns.validation) or not evaluation.pauses(turns.test):
        return "the validation or test turns have no pauses, which is too few to judge cut-offs."
    if not evaluation.ends(turns.validation) or not evaluation.ends(turns.test):
        return "none of the validation turns, or none of the test turns, has an end to measure latency at."
    return None


def notices(evaluation: Evaluation, results: Mapping[str, Any]) -> list[str]:
    timeline, turns, found = evaluation.timeline, evaluation.turns, []
    for name, result in results.items():
        if result["seen_turns"]:
            found.append(
                f"{name} was trained or tuned on {result['seen_turns']} of the counted turns; its counts flatter it."
            )
        if count := result["seen_speaker_turns"]:
            found.append(
                f"{count} of the counted turns are new to {name}, but it was trained or tuned on speakers of the same "
                "names. It may do worse on new speakers."
            )
        if count := result["seen_sentence_turns"]:
            found.append(
                f"{count} of the counted turns are new to {name}, but say a sentence that it was trained or tuned on. "
                "It may do worse on new sentences."
            )
    for clock in sorted({trace.extra["times_from"] for trace in turns.traces if "times_from" in trace.extra}):
        found.append(f"Latencies are only as good as the log's times, which come from {clock}.")
    if evaluation.no_speech:
        found.append(f"{evaluation.no_speech} recordings without speech are not counted.")
    if endless := int((turns.scored & ~timeline.has_end).sum()):
        found.append(
            f"{endless} of the counted turns stop in a pause and have no end. Their pauses count, but they are in "
            "neither the latencies nor the counts of right, early, missed and interrupted turns."
        )
    if blind := int((turns.scored & (timeline.speech_end_ms >= 0) & ~timeline.knows_pauses).sum()):
        found.append(
            f"The pauses of {blind} of the counted turns are unknown, so a timeout inside a pause is not seen. The "
            "ungated `interrupted` and `missed` are lower bounds, and the other ungated figures assume no such timeout."
        )
    for known, what in (
        ((timeline.speech_end_ms >= 0) | ~timeline.has_end, "end of speech, so `interrupted`"),
        (timeline.knows_pauses, "pause times, so `gated`"),
    ):
        if 0 < (unknown := int((turns.scored & ~known).sum())) < turns.scored.sum():
            found.append(f"{unknown} of the counted turns have no {what} leaves them out.")
    if not why_no_budgets(evaluation) and (pauses := evaluation.pauses(turns.validation)) < FEWEST_PAUSES:
        found.append(f"The policies were chosen on too few pauses ({pauses}) for their budgets to be sure to hold.")
    return found
