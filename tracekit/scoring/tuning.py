"""Fit a detector's combiners and policies, and measure that fit by folds of speakers."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tracekit.defaults import DELAY_MS
from tracekit.detectors.combiner import Combiner, member_feature
from tracekit.detectors.detector import Mode
from tracekit.policy import Policy
from tracekit.scoring.observations import Observations
from tracekit.scoring.policy_search import FEWEST_PAUSES_TO_TUNE, PolicySearch
from tracekit.scoring.steps import Endings, Steps, end_silences
from tracekit.util.regression import fit_logistic

FOLDS = 5
FITTED_AT_MS = (DELAY_MS, 400, 600, 800)  # Into a silence, where policies decide. A long pause so counts more often.
FEWEST_PAUSES_FOR_TIMING = 40
FEWEST_PAUSES_FOR_A_LANGUAGE = 60
MOST_SAMPLES = 100_000
PENALTY = 10.0

Modes = dict[str, Mode]


def deal_folds(group: np.ndarray, weight: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """A fold for each turn, such that a group stays together and the folds have about the same `weight`."""
    totals = np.bincount(group, weight)
    place = np.argsort(np.argsort(-totals, kind="stable"), kind="stable") % (2 * count)
    return np.minimum(place, 2 * count - 1 - place)[group]  # Dealt from the largest down, back and forth.


def can_tune(observations: Observations) -> bool:
    """Whether there is a pause to spare and an end to be quick at."""
    silences, present = observations.steps.silences, observations.steps.silence
    return bool(silences.is_pause[present].any() and silences.is_end[present].any())


def fit_combiner(observations: Observations, inputs: str) -> Combiner | None:
    """Tells ends from pauses. With few pauses it leaves out the timing, and with fewer it averages the members."""
    detector, steps = observations.detector, observations.steps
    if not detector.combines:
        return None
    names = [member.name for member in detector.members_for(inputs)]
    usable = (steps.silences.is_pause | steps.silences.is_end)[steps.silence]
    for name in names:
        usable = usable & (observations.answers[name] >= 0)
    rows = np.concatenate(
        [np.flatnonzero(usable & (steps.start_ms <= ms) & (ms < steps.end_ms)) for ms in FITTED_AT_MS]
    )
    rows = np.sort(rows)[:: max(1, -(-len(rows) // MOST_SAMPLES))]
    is_end = steps.silences.is_end[steps.silence[rows]]
    pauses = len(np.unique(steps.silence[rows][~is_end]))
    if pauses < FEWEST_PAUSES_TO_TUNE or not is_end.any():
        return Combiner(dict.fromkeys(names, 1 / len(names))) if names else None
    features = {name: member_feature(observations.answers[name][rows]) for name in names}
    if pauses >= FEWEST_PAUSES_FOR_TIMING:
        features |= {name: values[rows] for name, values in observations.timing.items()}
    while features:
        model = fit_logistic(np.column_stack(list(features.values())), is_end, PENALTY)
        weights = dict(zip(features, model.weights.tolist(), strict=True))
        # A member that seems to say the opposite of the truth has only been fitted to noise.
        if not (perverse := [name for name in names if weights.get(name, 0) < 0]):
            return Combiner(weights, model.bias)
        del features[perverse[0]]
    return Combiner({})


def fit_modes(
    observations: Observations,
    group: np.ndarray,
    budgets: Sequence[float],
    wanted: Collection[str],
    by_language: bool = False,
) -> dict[float, Modes]:
    """For each budget, a combiner and a policy for each set of inputs.

    Args:
        observations: What to fit on.
        group: For each turn of the timeline, a number for its speaker.
        budgets: Shares of pauses that may be cut off.
        wanted: The sets of inputs. They must include those that the fullest falls back on in the observations.
        by_language: Whether a language with enough pauses gets a policy of its own.
    """
    detector, timeline = observations.detector, observations.timeline
    speaker = group[timeline.silences.turn]
    tuned: dict[float, Modes] = {budget: {} for budget in budgets}
    combiners: dict[str, Combiner | None] = {}
    for inputs in (inputs for inputs in detector.possible_inputs if inputs in wanted):
        given = observations.given_only(inputs)
        combiners[inputs] = fit_combiner(given, inputs)
        steps = given.with_probabilities(combiners)
        own = steps.where(given.inputs_in_use().get(inputs, np.zeros(len(steps.silence), bool)))
        present = np.bincount(steps.silence, minlength=len(speaker)) > 0
        subsets = {"": present} | (_languages(timeline.language, steps, present) if by_language else {})
        for budget, modes in tuned.items():
            # Until text arrives the audio mode decides, and its cut-offs come out of this mode's budget.
            ended_ms = end_silences(steps, given.rules(modes)).after_ms
            policies = {name: _policy(own, ended_ms, chosen, budget, speaker) for name, chosen in subsets.items()}
            modes[inputs] = Mode(policies.pop(""), combiners[inputs], policies)
    return tuned


def _policy(steps: Steps, ended_ms: np.ndarray, chosen: np.ndarray, budget: float, group: np.ndarray) -> Policy:
    if not (chosen & steps.silences.is_pause).any() or not (chosen & steps.silences.is_end).any():
        return Policy(threshold=1.0)
    return PolicySearch(steps, ended_ms, chosen).within_budget(budget, group)


def _languages(of_turn: np.ndarray, steps: Steps, present: np.ndarray) -> dict[str, np.ndarray]:
    """The silences of each language that has enough pauses."""
    language = of_turn[steps.silences.turn]
    names, pauses = np.unique(language[present & steps.silences.is_pause], return_counts=True)
    enough = names[(pauses >= FEWEST_PAUSES_FOR_A_LANGUAGE) & (names != "")]
    return {str(name): present & (language == name) for name in enough}


def cross_validate(
    observations: Observations, group: np.ndarray, budgets: Sequence[float], by_language: bool = False
) -> Mapping[float, Endings]:
    """For each budget, how every silence ends under the modes that were fitted without its speaker."""
    steps, silences = observations.steps, observations.steps.silences
    present = np.bincount(steps.silence, minlength=len(silences.turn)) > 0
    # Each pause weighs far more than an end, so that the folds get equal numbers of pauses first.
    weight = np.bincount(silences.turn, present * (1000 * silences.is_pause + 1), len(group))
    fold, wanted = deal_folds(group, weight), observations.inputs_in_use()
    nothing = Endings(np.full(len(present), np.inf), np.zeros(len(present), bool))
    endings = dict.fromkeys(budgets, nothing)
    for number in np.unique(fold[steps.turn]):
        held_out, fitting = observations.of_turns(fold == number), observations.of_turns(fold != number)
        for budget, modes in fit_modes(fitting, group, budgets, wanted, by_language).items():
            endings[budget] = endings[budget].merged(held_out.endings(modes))
    return endings
