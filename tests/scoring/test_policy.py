"""The vectorised scoring against the state machine that a live app runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tracekit.scoring.statistics import auc

from made_up import turn
from tracekit.policy import Policy, Trigger
from tracekit.scoring import eot_bench
from tracekit.scoring.fires import OUTCOMES, gated, policy_figures, ungated
from tracekit.scoring.sweep import steps_in, sweep
from tracekit.scoring.timeline import Timeline
from tracekit.scoring.tuning import PauseLengths, choose_policies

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


policies = st.builds(
    Policy, st.sampled_from(LEVELS), st.sampled_from([0, 200, 300, 700]), st.sampled_from([200, 500, 1500])
)


def scored(traces, latency_ms=0, poll_ms=0):
    timeline = Timeline(traces, asr_latency_ms=latency_ms, poll_ms=poll_ms)
    track = timeline.track(np.array([LEVELS[int(text[1])] for text in timeline.raw], float)[timeline.reading])
    return timeline, track, steps_in(track, timeline.silences)


def live(trace, policy, latency_ms, poll_ms):
    trigger, text, probability = Trigger(policy), "", None
    arrivals = {partial.time_ms + latency_ms: partial.text for partial in trace.partials if partial.text}
    for time_ms in range(0, 20_000, TICK):
        if arrivals.get(time_ms, text) != text:
            text, probability = arrivals[time_ms], None
        if text and time_ms % (poll_ms or TICK) == 0:
            probability = LEVELS[int(text[1])]
        trigger.hear(time_ms, any(start <= time_ms < end for start, end in trace.speech))
        if reason := trigger.decide(probability):
            return time_ms, reason


@given(st.lists(turns(), min_size=1, max_size=3), policies, st.sampled_from([0, 200]), st.sampled_from([0, 300, 500]))
@settings(max_examples=400)
def test_gated_fires_are_the_state_machines(traces, policy, latency_ms, poll_ms):
    timeline, _, steps = scored(traces, latency_ms, poll_ms)
    fires = gated(timeline, steps, policy, 2)
    found = [
        (time, "timeout" if OUTCOMES[outcome] == "missed" else "detector")
        for time, outcome in zip(fires.time_ms, fires.outcome, strict=True)
    ]
    assert found == [live(trace, policy, latency_ms, poll_ms) for trace in traces]


@given(st.lists(turns(), min_size=1, max_size=4))
@settings(max_examples=60)
def test_the_sweep_agrees_with_each_policy_alone(traces):
    _, _, steps = scored(traces)
    swept = sweep(steps, np.array(LEVELS), (200, 400, 900), (300, 800, 1500))
    for index in range(swept.cutoffs.size):
        alone = policy_figures(steps, swept.policy(index), np.ones(len(traces), bool))
        assert swept.cutoffs.flat[index] == alone["cutoffs"]
        assert swept.latency_ms.flat[index] == pytest.approx(alone["latency_ms"], abs=0.5)


def test_nothing_ends_before_speech_or_during_it():
    trigger = Trigger(Policy(0.2, 0, 100))
    for time_ms, speaking in ((0, False), (9000, False), (9100, True), (20_000, True)):
        trigger.hear(time_ms, speaking)
        assert trigger.decide(1.0) is None


def test_timeout_inside_a_pause_is_missed_and_interrupted():
    # speech  #####....................#####
    # score                                .9
    timeline, track, steps = scored([turn("t", {3000: "p3"}, "p3", [(0, 500), (2500, 3000)])])
    expected = {"right": 0, "early": 0, "missed": 1, "interrupted": 1, "latency_ms": None}
    assert ungated(timeline, track, Policy(), 2).counts(np.array([True])) == expected
    assert gated(timeline, steps, Policy(), 2).counts(np.array([True])) == expected


def test_the_gate_saves_a_turn_that_the_first_partial_would_interrupt():
    # speech  ##########.....
    # score      .9
    timeline, track, steps = scored([turn("t", {300: "p3"}, "a b c d", [(0, 1000)])])
    assert list(ungated(timeline, track, Policy(), 2).counts(np.array([True])).values()) == [0, 1, 0, 1, None]
    assert list(gated(timeline, steps, Policy(), 2).counts(np.array([True])).values()) == [1, 0, 0, 0, 200]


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


def test_the_margin_is_wider_when_one_speaker_makes_the_long_pauses():
    lengths, speakers = np.repeat([2000, 300], [10, 190]), np.arange(200)
    spread, gathered = (PauseLengths(lengths, group).share_over([1000])[0] for group in (speakers % 10, speakers // 20))
    assert 0.05 < spread < 0.06 < 0.12 < gathered


def test_validation_without_long_pauses_does_not_excuse_firing_early():
    # The detector fires on everything. Validation's pauses are all 300 ms; half of the others' are 900 ms.
    traces = [turn("t", {100: "p3"}, "p3", [(0, 200), (500, 700)])] * 100
    lengths = PauseLengths(np.tile([300, 900], 200), np.arange(400))
    (policy,) = choose_policies(scored(traces)[2], lengths, [0.05]).values()
    assert min(policy.delay_ms if policy.threshold < 1 else 900, policy.timeout_ms) == 900
