"""What both adapters share, on a clock that the test keeps."""

import numpy as np
import pytest

from scripted_calls import HALF_SURE_MS, SURE_MS, Punctuation, endpointer_of, speech_in
from tracekit import Endpointer, Policy
from tracekit.audio.vad import find_speech
from tracekit.detectors.baselines import WordCount
from tracekit.detectors.combiner import Combiner
from tracekit.detectors.detector import Detector, Mode
from tracekit.live.call import Call
from tracekit.live.late_final import REMEMBERED_MS, CommittedInterim


@pytest.fixture
def call():
    return Call(endpointer_of(Punctuation()), tuple)


def hear(call, samples, channels=1):
    call.add_audio((samples.repeat(channels) * 32767).astype("<i2").tobytes(), 16_000, channels)


def over_at_ms(call, most_ms=5000):
    """When the turn is over if no more audio comes, or None."""
    for _ in range(most_ms // 10):
        call.pass_time(10)
        if call.is_over:
            return call.time_ms
    return None


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("idle_ms", [0, 12_000])
def test_the_graded_wait_holds_when_the_audio_stops(call, channels, idle_ms):
    samples = speech_in([(200, 1000)], 1300)
    hear(call, np.zeros(16 * idle_ms), channels)
    hear(call, samples, channels)
    call.add_final("Well,")
    assert over_at_ms(call) - idle_ms - find_speech(samples)[0].end_ms == pytest.approx(HALF_SURE_MS, abs=80)


def test_short_gaps_in_the_audio_are_not_taken_for_silence(call):
    hear(call, speech_in([(0, 800)], 800))
    call.add_final("Book a table.")
    assert over_at_ms(call, 280) is None
    assert (call.time_ms, call.is_speaking) == (800, True)


def test_a_final_that_changes_the_text_is_weighed_before_the_turn_ends(call):
    call.add_interim("Book a table.")
    hear(call, speech_in([(200, 1000)], 1700))
    assert call.is_decided and not call.is_over
    call.add_final("Book a table for,")
    assert not call.is_over
    assert over_at_ms(call) - call.speech_end_ms == pytest.approx(HALF_SURE_MS, abs=50)


def test_the_turn_stays_open_while_the_framework_hears_speech(call):
    call.report_speech_start(0)
    hear(call, speech_in([(200, 1000)], 1300))
    call.add_final("Book a table.")
    assert over_at_ms(call) is None
    call.report_speech_end(800)
    assert call.is_over


def test_without_audio_the_wait_counts_from_the_true_end_of_speech(call):
    call.report_speech_start(200)
    call.pass_time(1000)
    call.report_speech_end(200)
    call.add_final("Book a table.")
    assert over_at_ms(call) == 800 + SURE_MS


@pytest.mark.parametrize(("weight", "bias", "ends"), [(20, -5, [False, True]), (-20, 5, [True, False])])
def test_without_audio_the_policy_weighs_the_whole_turns_timing(weight, bias, ends):
    modes = {"text": Mode(Policy.graded([(0.1, 30_000), (0.9, 400)]), Combiner({"gaps_so_far": weight}, bias))}
    call = Call(Endpointer(Detector("timing", (WordCount("word-count"),), combines=True, modes=modes)), tuple)
    for word, does_end in zip(("one", "two"), ends, strict=True):
        call.report_speech_start(0)
        call.pass_time(500)
        call.report_speech_end(100)
        call.add_final(word)
        assert (over_at_ms(call, 800) is not None) == does_end


@pytest.mark.parametrize(
    ("committed", "later", "after_ms", "new_part"),
    [
        ("book a table", "Book a table.", 0, ""),
        ("book a cable", "Book a table. For six.", 0, "For six."),
        ("订一张桌子", "订一张桌子。六个人", 0, "六个人"),
        ("book a table", "For six people.", 0, None),
        ("yes", "Yes.", REMEMBERED_MS + 1, None),
    ],
)
def test_committed_words_are_taken_off_their_own_segment_only(committed, later, after_ms, new_part):
    assert CommittedInterim(committed, 0).new_part(later, after_ms) == new_part
