"""The vectorised scoring against the rule that a live app applies, one moment at a time."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from made_up import turn
from tracekit import TracekitError
from tracekit.policy import NO_ANSWER, Policy, reason_to_end
from tracekit.scoring import eot_bench
from tracekit.scoring.auc import auc
from tracekit.scoring.fires import OUTCOMES, gated, policy_metrics, ungated
from tracekit.scoring.policy_search import PolicySearch
from tracekit.scoring.results import Counts
from tracekit.scoring.steps import end_silences, steps_in
from tracekit.scoring.sweep import sweep
from tracekit.scoring.timeline import Timeline

TICK = 100
LEVELS = [0.0, 0.2, 0.5, 0.9, 1.0]
ticks = st.integers(1, 9).map(lambda n: n * TICK)


@st.composite
def turns(draw):
    """Each partial's text is its probability."""
    edges = np.cumsum(draw(st.lists(st.tuples(ticks, ticks), min_size=1, max_size=3))).tolist()
    times = draw(st.sets(st.integers(1, 45).map(lambda n: n * TICK), max_size=12))
    partials = {time: draw(st.sampled_from(["", *(f"p{n}" for n in range(len(LEVELS)))])) for time in sorted(times)}
    return turn("t", partials, "x", list(zip(edges[::2], edges[1::2], strict=True)))


@st.composite
def graded_policies(draw):
    points = sorted(draw(st.sets(st.sampled_from([0.0, 0.1, 0.2, 0.5, 0.7, 0.9, 1.0]), min_size=1, max_size=4)))
    waits_ms = sorted((draw(st.integers(1, 1600)) for _ in points), reverse=True)
    return Policy.graded(list(zip(points, waits_ms, strict=True)))


policies = graded_policies() | st.builds(
    Policy, st.sampled_from(LEVELS), st.sampled_from([0, 200, 300, 700]), st.sampled_from([200, 500, 1500])
)


def scored(traces, latency_ms=0, poll_ms=0, model_ms=0):
    timeline = Timeline(traces, asr_latency_ms=latency_ms, poll_ms=poll_ms)
    answers = np.array([LEVELS[int(text[1])] for text in timeline.raw], float)[timeline.reading]
    track = timeline.track(answers, model_ms=model_ms)
    return timeline, track, steps_in(track, timeline.silences, np.ones(len(timeline.silences.turn), bool))


def live(trace, policy, latency_ms, poll_ms, model_ms):
    """When and why an app ends the turn. Everything changes on a tick, but a graded wait may end between two."""
    arrivals = {partial.time_ms + latency_ms: partial.text for partial in trace.partials if partial.text}
    text, ready_ms = "", None
    for tick_ms in range(0, 20_000, TICK):
        if arrivals.get(tick_ms, text) != text:
            text, ready_ms = arrivals[tick_ms], None
        if text and ready_ms is None and tick_ms % (poll_ms or TICK) == 0:
            ready_ms = tick_ms + model_ms
        probability = LEVELS[int(text[1])] if ready_ms is not None and ready_ms <= tick_ms else None
        begun = [span for span in trace.speech if span.start_ms <= tick_ms]
        quiet_ms = tick_ms - begun[-1].end_ms if begun else -1
        if quiet_ms >= 0 and reason_to_end(policy, probability, quiet_ms + TICK - 1):
            reasons = ((ms, reason_to_end(policy, probability, quiet_ms + ms)) for ms in range(TICK))
            return next((tick_ms + ms, reason) for ms, reason in reasons if reason)


@given(
    st.lists(turns(), min_size=1, max_size=3),
    policies,
    st.tuples(st.sampled_from([0, 200]), st.sampled_from([0, 300, 500]), st.sampled_from([0, 100, 400])),
)
@settings(max_examples=400)
def test_gated_fires_are_those_of_a_live_app(traces, policy, delays_ms):
    timeline, _, steps = scored(traces, *delays_ms)
    fires = gated(timeline, end_silences(steps, policy), 2)
    found = [
        (time, "timeout" if OUTCOMES[outcome] == "missed" else "detector")
        for time, outcome in zip(fires.time_ms, fires.outcome, strict=True)
    ]
    assert found == [live(trace, policy, *delays_ms) for trace in traces]


def metrics_of(steps, policy):
    everything = np.ones(len(steps.silences.turn), bool)
    return policy_metrics(steps.silences, end_silences(steps, policy), policy, everything)


@given(st.lists(turns(), min_size=1, max_size=4))
@settings(max_examples=60)
def test_the_sweep_agrees_with_each_policy_alone(traces):
    steps, delays_ms, timeouts_ms = scored(traces)[2], (200, 400, 900), (300, 800, 1500)
    swept = sweep(steps, np.array(LEVELS), delays_ms, timeouts_ms)
    for index in np.ndindex(swept.cutoffs.shape):
        alone = metrics_of(steps, Policy(LEVELS[index[2]], delays_ms[index[0]], timeouts_ms[index[1]]))
        assert swept.cutoffs[index] == alone.cutoffs
        assert swept.latency_ms[index] == pytest.approx(alone.latency_ms, abs=0.5)


def test_a_graded_wait_follows_straight_lines_between_its_points():
    policy = Policy.graded([(0.2, 1500), (0.6, 700), (0.8, 300)])
    waits_ms = policy.detector_wait_ms(np.array([NO_ANSWER, 0.1, 0.2, 0.4, 0.7, 0.8, 1]))
    assert waits_ms.tolist() == [np.inf, np.inf, np.inf, 1100, 500, 300, 300]
    assert [reason_to_end(policy, 0.4, 1099), reason_to_end(policy, 0.4, 1100)] == [None, "detector"]
    assert reason_to_end(policy, 0.1, 1500) == reason_to_end(policy, None, 1500) == "timeout"
    assert Policy(**policy.to_json()) == policy
    with pytest.raises(TracekitError, match="must rise"):
        Policy.graded([(0.2, 300), (0.8, 1500)])


def test_nothing_ends_before_speech_or_during_it():
    # speech  ..........##########.
    # score    1
    timeline, _, steps = scored([turn("t", {100: "p4"}, "p4", [(9100, 20_000)])])
    assert gated(timeline, end_silences(steps, Policy(0.2, 0, 100)), 2).time_ms.tolist() == [20_000]


def test_timeout_inside_a_pause_is_missed_and_interrupted():
    # speech  #####....................#####
    # score                                .9
    timeline, track, steps = scored([turn("t", {3000: "p3"}, "p3", [(0, 500), (2500, 3000)])])
    expected = Counts(right=0, early=0, missed=1, interrupted=1, latency_ms=None)
    assert ungated(timeline, track, Policy(), 2).counts(np.array([True])) == expected
    assert gated(timeline, end_silences(steps, Policy()), 2).counts(np.array([True])) == expected


def test_the_gate_saves_a_turn_that_the_first_partial_would_interrupt():
    # speech  ##########.....
    # score      .9
    timeline, track, steps = scored([turn("t", {300: "p3"}, "a b c d", [(0, 1000)])])
    assert astuple(ungated(timeline, track, Policy(), 2).counts(np.array([True])))[:5] == (0, 1, 0, 1, None)
    assert astuple(gated(timeline, end_silences(steps, Policy()), 2).counts(np.array([True])))[:5] == (1, 0, 0, 0, 200)


@pytest.mark.parametrize(
    ("spans", "policy", "expected"),
    [
        (
            [(False, {0: 0, 200: 0.9}), (False, {0: 0, 300: 0.8, 1000: 0.8}), (True, {0: 0, 400: 0.95, 1000: 0.95})],
            (0.7, 500, 1000),
            (0.5, 500),
        ),
        ([(is_eot, {0: 0, 200: 0.8, 500: 0.1, 1000: 0.1}) for is_eot in (False, True)], (0.7, 500, 1500), (1, 500)),
        ([(is_eot, {0: 0.9, 500: 0.1, 1000: 0.1}) for is_eot in (False, True)], (0.9, 500, 1500), (0, 1500)),
    ],
)
def test_eot_bench_cases(spans, policy, expected):
    numbers = np.arange(len(spans))
    found = eot_bench.Spans(
        numbers, numbers, 0 * numbers, np.array([max(p) for _, p in spans]), np.array([e for e, _ in spans])
    )
    rows = [(number, *point) for number, (_, points) in enumerate(spans) for point in points.items()]
    swept = eot_bench.grid(
        eot_bench.latched_steps(found, eot_bench.Predictions(*map(np.array, zip(*rows, strict=True)))), False
    )
    index = (eot_bench.DELAYS_MS.index(policy[1]), eot_bench.TIMEOUTS_MS.index(policy[2]), round(policy[0] * 100))
    assert (swept.cutoffs[index] / swept.pauses, swept.latency_ms[index]) == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(0, 2)), min_size=1, max_size=20))
def test_auc_counts_pairs_within_strata(rows):
    pairs = [(a > b) + (a == b) / 2 for a, p, s in rows for b, q, t in rows if p and not q and s == t]
    assert auc(*map(np.array, zip(*rows, strict=True))) == (pytest.approx(np.mean(pairs)) if pairs else None)


def search_on(traces):
    steps = scored(traces)[2]
    count = len(steps.silences.turn)
    return PolicySearch(steps, np.full(count, np.inf), np.ones(count, bool)), steps


def pausing(length_ms, text="p3"):
    return turn("t", {100: text}, text, [(0, 200), (200 + length_ms, 400 + length_ms)])


@given(st.lists(turns(), min_size=2, max_size=8), st.integers(0, 4))
@settings(max_examples=60)
def test_the_search_keeps_to_its_cutoffs_and_is_no_slower_than_the_timer(traces, allowed):
    search, steps = search_on([*traces, pausing(300)])
    found = metrics_of(steps, search.quickest(allowed))
    timer_ms = max(200, *sorted(steps.silences.length_ms[steps.silences.is_pause])[::-1][allowed : allowed + 1], 0)
    assert found.cutoffs <= allowed
    assert found.latency_ms <= max(timer_ms, found.timer_at_equal_cutoffs_ms)


def test_the_margin_is_wider_when_one_speaker_makes_the_long_pauses():
    search, steps = search_on([pausing(2200 - 10 * number) for number in range(200)])
    spread, gathered = (
        metrics_of(steps, search.within_budget(0.1, speaker)).cutoff_rate
        for speaker in (steps.silences.turn % 10, steps.silences.turn // 20)
    )
    assert gathered < spread <= 0.1


def test_the_margin_is_wider_for_a_few_speakers():
    search, steps = search_on([pausing(2200 - 2 * number) for number in range(600)])
    few, many = (
        metrics_of(steps, search.within_budget(0.1, steps.silences.turn % speakers)).cutoff_rate for speakers in (3, 60)
    )
    assert few < many <= 0.1


def test_a_detector_that_fires_on_everything_waits_out_the_long_pauses():
    search, steps = search_on([pausing(300), pausing(900)] * 100)
    found = metrics_of(steps, search.within_budget(0.05, steps.silences.turn))
    assert (found.cutoffs, found.latency_ms) == (0, 900)
