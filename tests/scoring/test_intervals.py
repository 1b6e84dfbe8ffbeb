"""The intervals and the verdict, on simulated speakers whose true figures are known."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tracekit.policy import NO_ANSWER, Policy
from tracekit.scoring.intervals import FEWEST_PAUSES, compare
from tracekit.scoring.policy_search import PolicySearch
from tracekit.scoring.steps import Steps, end_silences
from tracekit.scoring.timeline import FOREVER, Silences
from tracekit.scoring.tuning import FOLDS, deal_folds
from tracekit.util.log_odds import sigmoid

GRADED = Policy.graded([(0.2, 1600), (0.6, 700), (0.9, 250)])


def simulate(rng, speakers, silences_each=80):
    """One step for each silence, and its speaker. Speakers differ in size, pause length and the detector's skill."""
    sizes = np.ceil(silences_each * rng.lognormal(-0.18, 0.6, speakers)).astype(int)
    speaker = np.repeat(np.arange(speakers), sizes)
    scale_ms, skill = 250 * rng.lognormal(0, 0.35, speakers), rng.normal(2, 0.6, speakers)
    number, is_end = np.arange(len(speaker)), rng.random(len(speaker)) < 0.5
    pause_ms = np.minimum(200 + rng.exponential(scale_ms[speaker]), 5000).astype(int)
    length_ms = np.where(is_end, FOREVER, pause_ms)
    probability = sigmoid(1.5 * (skill[speaker] * (is_end - 0.5) + rng.normal(size=len(speaker))))
    return Steps(Silences(number, 0 * number, length_ms), number, 0 * number, length_ms, probability), speaker


def compared(steps, speaker, ours, theirs):
    endings = (end_silences(steps, policy) for policy in (ours, theirs))
    return compare(steps.silences, *endings, np.ones(len(speaker), bool), speaker)


@cache
def everybody():
    """The probabilities at the ends, and the probabilities and lengths of the pauses, of 5,000 speakers."""
    steps, _ = simulate(np.random.default_rng(0), 5000, 8)
    is_end, is_pause = steps.silences.is_end, steps.silences.is_pause
    return steps.probability[is_end], steps.probability[is_pause], steps.silences.length_ms[is_pause]


def true_figures(policy):
    """The mean latency and the share of pauses that are cut off."""
    *probabilities, length_ms = everybody()
    at_ends, in_pauses = (np.minimum(policy.detector_wait_ms(each), policy.timeout_ms) for each in probabilities)
    return at_ends.mean(), (in_pauses < length_ms).mean()


def true_timer_ms(rate):
    return round(np.quantile(everybody()[2], 1 - rate))


def coverage(speakers, trials):
    """The share of trials in which each interval holds the truth, against the timer of equal true cut-offs."""
    latency_ms, rate = true_figures(GRADED)
    timer_ms, rng = true_timer_ms(rate), np.random.default_rng(speakers)
    found = [compared(*simulate(rng, speakers), GRADED, Policy.timer(timer_ms)) for _ in range(trials)]
    truths = {
        "latency_interval_ms": latency_ms - timer_ms,
        "latency_at_equal_cutoffs_interval_ms": latency_ms - timer_ms,
        "cutoff_interval": 0,
    }
    return {
        name: np.mean([getattr(each, name)[0] <= truth <= getattr(each, name)[1] for each in found])
        for name, truth in truths.items()
    }


@pytest.mark.parametrize("speakers", [5, 10, 30])
def test_intervals_of_fixed_policies_cover_about_95_percent(speakers):
    covered = coverage(speakers, 600)
    assert 0.92 <= covered["latency_interval_ms"] <= 0.97
    assert min(covered.values()) >= 0.92, covered


def tuned_by_folds(steps, speaker):
    """How each silence ends under a policy that was tuned on the other folds, and those policies."""
    fold, never = deal_folds(speaker, 1.0 * steps.silences.is_pause), np.full(len(speaker), np.inf)
    policies = [PolicySearch(steps, never, fold != number).within_budget(0.05, speaker) for number in range(FOLDS)]
    endings = end_silences(steps, [(fold == number, policy) for number, policy in enumerate(policies)])
    return endings, np.average([true_figures(policy) for policy in policies], axis=0, weights=np.bincount(fold))


def against_the_tuned_timer(steps, speaker):
    """The comparison that the verdict makes, and the true differences: plain, and at equal cut-offs."""
    timer, (timer_ms, _) = tuned_by_folds(replace(steps, probability=np.full(len(speaker), NO_ANSWER)), speaker)
    ours, (latency_ms, rate) = tuned_by_folds(steps, speaker)
    found = compare(steps.silences, ours, timer, np.ones(len(speaker), bool), speaker, tuned_timer=True)
    return found, latency_ms - timer_ms, latency_ms - true_timer_ms(rate)


def tuned_coverage(speakers, trials):
    """How often the plain and the equal-cut-offs interval hold the truth, and how often the second flatters."""
    rng, rows = np.random.default_rng(speakers), []
    for _ in range(trials):
        found, plain_ms, equal_ms = against_the_tuned_timer(*simulate(rng, speakers))
        (low, high), (equal_low, equal_high) = found.latency_interval_ms, found.latency_at_equal_cutoffs_interval_ms
        rows.append((low <= plain_ms <= high, equal_low <= equal_ms <= equal_high, equal_ms > equal_high))
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("speakers", [5, 10, 30])
def test_intervals_of_tuned_policies_cover_about_95_percent_and_do_not_flatter(speakers):
    plain, at_equal_cutoffs, flattering = tuned_coverage(speakers, 100)
    assert min(plain, at_equal_cutoffs) >= 0.88  # Three standard errors of 100 trials below 95%.
    assert flattering <= 0.05


@pytest.mark.parametrize("speakers", [9, 10, 20, 30])
def test_a_perfect_detector_wins_on_400_pauses_and_noise_almost_never(speakers):
    rng, perfect, noise = np.random.default_rng(speakers), [], []
    for _ in range(15):
        steps, speaker = simulate(rng, speakers, 800 / speakers)
        for found, probability in ((perfect, 0.1 + 0.8 * steps.silences.is_end), (noise, rng.random(len(speaker)))):
            found.append(against_the_tuned_timer(replace(steps, probability=probability), speaker)[0].standing)
    assert perfect.count("better") >= 14
    assert noise.count("better") <= 1


def test_latency_that_was_bought_with_cutoffs_is_no_win():
    found = compared(*simulate(np.random.default_rng(0), 30), Policy.timer(600), Policy.timer(900))
    assert (found.latency_ms, found.latency_interval_ms, found.standing) == (-300, (-300, -300), "unclear")


def test_the_data_that_is_said_to_be_needed_tells_more_often_than_not():
    rng, standings = np.random.default_rng(0), []
    timer = Policy.timer(true_timer_ms(true_figures(GRADED)[1]))
    while len(standings) < 40:
        if needed := compared(*simulate(rng, 3), GRADED, timer).data_needed:
            standings.append(compared(*simulate(rng, math.ceil(3 * needed)), GRADED, timer).standing)
    assert standings.count("better") > len(standings) / 2


def test_too_few_pauses_never_give_a_verdict():
    steps, speaker = simulate(np.random.default_rng(0), 10, 8)
    found = compared(replace(steps, probability=1.0 * steps.silences.is_end), speaker, GRADED, Policy.timer(5000))
    assert found.latency_interval_ms[1] < -4000
    assert (found.standing, found.data_needed) == ("unclear", FEWEST_PAUSES / found.pauses)
