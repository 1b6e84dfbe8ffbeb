"""Tune a detector for an app, as `train`, `tune` and `export` do before they save it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS
from tracekit.detectors.card import mode_to_json
from tracekit.detectors.combiner import TIMING
from tracekit.detectors.detector import AppConditions, Detector
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import TracekitError
from tracekit.scoring.evaluation import DetectorOnRun, Evaluation
from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.scoring.metrics import Measured
from tracekit.scoring.policy_search import FEWEST_PAUSES_TO_TUNE
from tracekit.scoring.results import PolicyMetrics, to_json
from tracekit.scoring.seen_turns import seen_turns
from tracekit.scoring.tuning import FEWEST_PAUSES_FOR_A_LANGUAGE, cross_validate
from tracekit.traces import Span
from tracekit.util.progress import log
from tracekit.util.wording import counted

LEAST_MODEL_MS = 16
TIMED_TEXTS = ("could", "could you", "could you book", "could you book a", "could you book a table", "could you not")


class CannotTune(TracekitError):
    """The run lacks what tuning needs. `reason` is a clause that says what."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} cannot be tuned: {reason}")
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Tuned:
    detector: Detector
    out_of_fold: dict[str, PolicyMetrics]  # By inputs, for policies that were chosen without the speakers measured.
    notices: list[str]


def measure_model_ms(member: Member) -> int:
    """The time of one live answer on this machine, rounded up to a power of two so that it seldom varies."""
    noise = np.random.default_rng(0).normal(0, 0.01, 1000 * SAMPLES_PER_MS).astype(np.float32)
    quickest_s, state = math.inf, None
    for text in TIMED_TEXTS:
        moment = Moment(text, text, time_ms=1200, speech=(Span(0, 1000),), _read=lambda *_: noise)
        started, used = time.perf_counter(), time.process_time()
        state = member.ask_next(moment, state)[1]
        # On a busy machine the clock also counts the time spent waiting for a core.
        quickest_s = min(quickest_s, time.perf_counter() - started, time.process_time() - used)
    return 2 ** math.ceil(math.log2(max(LEAST_MODEL_MS, quickest_s * 1000)))


def tune_detector(evaluation: Evaluation, detector: Detector, budget: float, by_language: bool = False) -> Tuned:
    """Fit a combiner and a policy for each set of inputs, on all the turns outside the test split."""
    conditions, known_ms = evaluation.conditions, detector.conditions.model_ms
    model_ms = {
        member.name: known_ms[member.name] if member.name in known_ms else measure_model_ms(member)
        for member in detector.members
        if not member.is_instant and conditions.model_ms is None
    }
    timed = replace(
        detector, conditions=AppConditions(conditions.asr_latency_ms or 0, conditions.poll_ms or 0, model_ms)
    )
    on_run = DetectorOnRun(evaluation, timed, needs_audio=True)
    if on_run.why_not_tunable:
        raise CannotTune(detector.name, on_run.why_not_tunable)
    modes, timeline = on_run.tuned([budget], all_inputs=True, by_language=by_language)[budget], evaluation.timeline
    turns = on_run.tuning_turns & timeline.knows_pauses
    tuned = replace(
        on_run.detector,
        modes=modes,
        budget=budget,
        view=timeline.view,
        recognizer=detector.recognizer or evaluation.recognizer,
        tuned_on=detector.tuned_on | seen_turns(timeline.traces_of(turns), evaluation.run.cache),
    )
    out_of_fold = {}
    for inputs in reversed(tuned.possible_inputs):
        given = on_run.tuning_observations.given_only(inputs)
        endings = cross_validate(given, evaluation.group, [budget], by_language)[budget]
        covered = np.bincount(given.steps.turn, minlength=len(turns)) > 0
        out_of_fold[inputs] = Measured(on_run, modes[inputs].policy, endings, covered).metrics()
    notices = _notices(tuned, timeline.count_pauses(turns), by_language)
    notices += filter(None, [evaluation.cut_warning])
    if unusable := int((~on_run.held_out_turns & (evaluation.side != "test")).sum()):
        notices.append(
            f"{counted(unusable, 'turn was', 'turns were')} left out, as the detector has no held-out answers for "
            "such training turns."
        )
    for notice in notices:
        log.warning("%s", notice)
    return Tuned(tuned, out_of_fold, notices)


def _notices(detector: Detector, pauses: int, by_language: bool) -> list[str]:
    found, mode = [], detector.modes[detector.inputs]
    if pauses < FEWEST_PAUSES_TO_TUNE:
        found.append(
            f"There are too few pauses ({pauses}) to tune on, so the policy is a cautious one that outlasts them all."
        )
    elif pauses < FEWEST_PAUSES:
        found.append(f"The policy was chosen on too few pauses ({pauses}) for its budget to be sure to hold.")
    if detector.combines and not (mode.combiner and set(mode.combiner.weights) & set(TIMING)):
        found.append("There are too few pauses to weigh the turn's timing, so the combiner leaves it out.")
    if mode.combiner and (unused := [m.name for m in detector.members if m.name not in mode.combiner.weights]):
        found.append(f"The combiner gives no weight to {' and '.join(unused)}, which did not help on these turns.")
    for inputs, each in detector.modes.items():
        policies = {inputs: each.policy} | {f"{inputs} in {name}": own for name, own in each.by_language.items()}
        found += [
            f"On {where}, the detector did no better than a timer, so that policy never asks it and "
            f"{policy.describe()}. More turns with pauses may change that."
            for where, policy in policies.items()
            if policy.is_timer and detector.members_for(inputs)
        ]
    if by_language and not mode.by_language:
        found.append(f"No language has the {FEWEST_PAUSES_FOR_A_LANGUAGE} pauses that a policy of its own takes.")
    return found


def tuning_summary(detector: Detector, tuned: Tuned | None) -> dict[str, object]:
    """What `train`, `tune` and `export` print about the policies of a detector that they saved."""
    figures = tuned.out_of_fold if tuned else {}
    return {
        "inputs": detector.inputs,
        "members": [member.name for member in detector.members],
        "policy": to_json(detector.policy),
        "budget": detector.budget,
        "conditions": to_json(detector.conditions),
        "modes": {
            inputs: mode_to_json(detector.modes[inputs]) | {"out_of_fold": to_json(figures.get(inputs))}
            for inputs in reversed(detector.possible_inputs)
        },
        "notices": tuned.notices if tuned else [],
    }
