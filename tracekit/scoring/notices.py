"""What a reader must know so that a score does not flatter."""

from collections.abc import Mapping

import numpy as np

from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.scoring.results import DetectorMetrics
from tracekit.trust import describe_checks
from tracekit.util.wording import counted


def score_notices(evaluation: Evaluation, turns: np.ndarray, results: Mapping[str, DetectorMetrics]) -> list[str]:
    timeline, found = evaluation.timeline, []
    for name, result in results.items():
        if count := result.seen_turns:
            found.append(f"{name} was trained or tuned on {count} of the counted turns; its counts flatter it.")
        if count := result.seen_speaker_turns:
            found.append(
                f"{count} of the counted turns are new to {name}, but it was trained or tuned on speakers of the same "
                "names. It may do worse on new speakers."
            )
        if count := result.seen_sentence_turns:
            found.append(
                f"{count} of the counted turns are new to {name}, but say a sentence that it was trained or tuned on. "
                "It may do worse on new sentences."
            )
    for clock in sorted({trace.extra["times_from"] for trace in timeline.traces if "times_from" in trace.extra}):
        found.append(f"Latencies are only as good as the log's times, which come from {clock}.")
    if evaluation.no_speech:
        found.append(f"Not counted: {counted(evaluation.no_speech, 'recording')} without speech.")
    if sentences := describe_checks(evaluation.checks):
        found.append(" ".join(sentences))
    if endless := int((turns & ~timeline.has_end).sum()):
        found.append(
            f"{endless} of the counted turns stop in a pause and have no end. Their pauses count, but they are in "
            "neither the latencies nor the counts of right, early, missed and interrupted turns."
        )
    if blind := int((turns & (timeline.speech_end_ms >= 0) & ~timeline.knows_pauses).sum()):
        found.append(
            f"The pauses of {blind} of the counted turns are unknown, so a timeout inside a pause is not seen. The "
            "ungated `interrupted` and `missed` are lower bounds, and the other ungated figures assume no such timeout."
        )
    for known, what in (
        ((timeline.speech_end_ms >= 0) | ~timeline.has_end, "end of speech, so `interrupted`"),
        (timeline.knows_pauses, "pause times, so `gated`"),
    ):
        if 0 < (unknown := int((turns & ~known).sum())) < turns.sum():
            found.append(f"{unknown} of the counted turns have no {what} leaves them out.")
    tuned = [each for result in results.values() for each in (result.budgets or {}).values()]
    if (pauses := min((each.validation_pauses for each in tuned), default=FEWEST_PAUSES)) < FEWEST_PAUSES:
        found.append(f"The policies were chosen on too few pauses ({pauses}) for their budgets to be sure to hold.")
    return found
