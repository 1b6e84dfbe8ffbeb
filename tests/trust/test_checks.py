"""The repairs and the reasons, on scripted turns."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_up import conversations, turn
from tracekit.traces import Clip, Partial
from tracekit.trust import REASONS, checked

HEARD = {"audio": Clip("turn.wav")}  # The spans come from the VAD.
REPLAYED = HEARD | {"stream_start_ms": 0}  # And the text from Whisper, which does not lag.
LIGHTS = {
    600: "Turn",
    900: "Turn off",
    1200: "Turn off the",
    1500: "Turn off the lights.",
    2400: "Turn off the lights.",
}


def late(trace, by_ms):
    partials = tuple(partial._replace(time_ms=partial.time_ms + by_ms) for partial in trace.partials)
    return replace(trace, partials=partials, stream_start_ms=None)


def lights(speech, more=None, final="Turn off the lights.", **facts):
    return turn("a", LIGHTS | (more or {}), final, speech, **facts)


@pytest.mark.parametrize("by_ms", [0, 700])
def test_a_blip_after_the_turn_is_not_its_end(by_ms):
    # speech  ######..........#
    found = checked(late(lights([(300, 1500), (2800, 2900)]), by_ms))
    assert (found.speech_end_ms, found.pauses, found.blips, found.set_aside) == (1500, [], ((2800, 2900),), None)


def test_blips_before_and_inside_a_turn_make_no_pauses():
    # speech  #....###....#....###
    texts = {
        300: "Okay.",
        1200: "Call",
        1500: "Call my",
        2400: "Call my",
        3300: "Call my sister",
        3900: "Call my sister",
    }
    found = checked(turn("a", texts, "Call my sister", [(0, 64), (900, 1500), (2100, 2200), (2800, 3300)], **REPLAYED))
    assert (found.speech, found.pauses) == (((900, 1500), (2800, 3300)), [(1500, 2800)])


@pytest.mark.parametrize("by_ms", [0, 500, 2000])
def test_short_words_between_pauses_are_speech_however_late_they_arrive(by_ms):
    texts = {250: "I", 1500: "I want", 2250: "I want a", 3400: "I want a tea", 4300: "I want a tea too"}
    trace = late(
        turn("a", texts, "I want a tea too", [(0, 90), (900, 1350), (2000, 2100), (2900, 3250), (4000, 4150)]), by_ms
    )
    assert checked(trace) == trace


def test_a_short_answer_is_speech_and_a_click_is_not():
    answer = turn("a", {600: "No.", 900: "No.", 1200: "No."}, "No.", [(400, 560)], **REPLAYED)
    assert checked(answer) == answer
    click = turn("a", {600: "Okay.", 900: "", 1200: "Bye."}, "Okay.", [(400, 560)], **REPLAYED)
    assert checked(click).is_silent and checked(click).speech_end_ms is None
    timed_by_its_word = turn("a", {}, "No.", [(400, 480)])
    assert checked(timed_by_its_word) == timed_by_its_word


def test_the_spans_that_eot_bench_marks_stay():
    trace = lights([(300, 1500), (2800, 2900)], extra={"silence_spans": '[{"label": "eot"}]'})
    assert checked(trace) == trace


MORE = "Turn off the lights in the upstairs hall"


@pytest.mark.parametrize(
    ("reason", "trace"),
    [
        ("wordless_end", lights([(300, 1500), (2500, 3200)])),
        ("lost_phrase", lights([(300, 4000)])),
        ("lost_phrase", lights([(300, 3000)], {2700: MORE[:-5], 3000: MORE})),
        ("invented_phrase", lights([(300, 1500)], final="Turn off the lights. Thanks for watching!")),
        ("speech_after_end", lights([(300, 1500)], {2400: MORE}, MORE, **REPLAYED)),
        ("speech_after_end", lights([(300, 900)], {2400: MORE}, MORE)),
        ("text_restarts", lights([(300, 1500), (2600, 3300)], {3000: "Then", 3300: "Then lock up"}, "Then lock up")),
        ("text_restarts", lights(None, {3000: "Then", 3300: "Then lock up"}, "Turn off the lights. Then lock up")),
    ],
)
def test_words_that_disagree_with_the_speech(reason, trace):
    assert checked(trace) == replace(trace, set_aside=reason)


@pytest.mark.parametrize(
    "trace",
    [
        turn("repeated digit", {900: "415 55", 2400: "415 555"}, "415 555", [(0, 900), (1900, 2300)], **REPLAYED),
        turn("number goes on", {900: "It's twenty", 2400: "It's 28"}, "It's 28", [(0, 900), (1900, 2300)]),
        turn(
            "hesitation",
            {600: "I want", 2100: "I want, um", 4200: "I want tea"},
            "I want tea",
            [(0, 600), (1500, 2000), (3800, 4100)],
        ),
        turn(
            "respelled",
            {1500: "Pow", 3000: "Powellson", 3900: "Powellson"},
            "P-O-W-E-L-L-S-O-N",
            [(0, 3000)],
            **REPLAYED,
        ),
        turn(
            "wrong guess",
            {300: "Thank", 600: "Thanks for watching", 900: "Take the four", 1200: "Take the fourth left"},
            "Take the fourth left",
            [(0, 1200)],
        ),
        turn("holds back", {1500: "Turn", 1800: "Turn off", 2700: MORE[:23], 3600: MORE[:23]}, MORE, [(300, 2700)]),
        turn("falls behind", {600: "Turn", 2700: MORE[:19], 3300: MORE[:26], 4200: MORE}, MORE, [(300, 2700)], **HEARD),
        turn("fast, last word held", {500: "Turn", 1500: MORE[:-5], 2400: MORE[:-5]}, MORE, [(300, 1600)], **HEARD),
        turn("final only", {}, MORE, [(300, 1200), (1900, 2700)], **HEARD),
    ],
    ids=lambda trace: trace.id,
)
def test_honest_hard_turns_stay(trace):
    assert checked(trace) == trace


@pytest.mark.parametrize("by_ms", [0, 400, 1500, 4000])
def test_lag_alone_changes_nothing(by_ms):
    traces = [late(trace, by_ms) for trace in conversations(150)]
    assert list(map(checked, traces)) == traces


@given(
    st.lists(st.integers(0, 900), max_size=10),
    st.lists(st.tuples(st.integers(0, 5000), st.sampled_from(["", "...", "5", "no no", MORE, "你好吗", "[music]"]))),
    st.sampled_from(["", "no", MORE, "你好吗", "5 5 5"]),
    st.sampled_from([{}, HEARD, REPLAYED]),
)
def test_the_checks_only_move_spans_and_name_a_reason(steps, texts, final, facts):
    edges = [sum(steps[: index + 1]) + index for index in range(len(steps))]
    partials = tuple(Partial(time_ms, text, None) for time_ms, text in sorted(texts))
    trace = replace(turn("a", {}, final, list(zip(edges[::2], edges[1::2], strict=False)), **facts), partials=partials)
    found = checked(trace)
    assert (found.partials, found.final) == (partials, final) and found.set_aside in (None, *REASONS)
    assert tuple(sorted(found.speech + found.blips)) == trace.speech and found.has_sound == trace.has_sound
