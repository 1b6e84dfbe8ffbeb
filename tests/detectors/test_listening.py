"""What a member that listens is given."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import soundfile

import tracekit
from made_up import write_run
from spliced import spliced_turns
from tracekit import Moment
from tracekit.audio.decoding import load_audio
from tracekit.detectors.registry import find_detector
from tracekit.traces import Clip, Span


def heard_by_a_plugin(run, inputs):
    """By language, which here names the turn, and by time: the moment's speech and audio."""
    heard = {}

    def listening(moments):
        heard.update({(each.language, each.time_ms): (each.speech, each.audio) for each in moments})
        return [0.5] * len(moments)

    listening.inputs = inputs
    tracekit.score(listening, run=run)
    return heard


@pytest.mark.parametrize("inputs", ["text", "audio"])
def test_a_plugin_hears_the_real_audio_before_its_moment_and_nothing_later(tmp_path, inputs):
    traces = [replace(trace, language=trace.id) for trace in spliced_turns(tmp_path / "audio", 4)]
    heard = heard_by_a_plugin(write_run(tmp_path / "run", traces), inputs)
    recordings = {trace.id: load_audio(trace.audio) for trace in traces}
    assert len(heard) > 8
    for (name, time_ms), (speech, audio) in heard.items():
        assert len(audio) == time_ms * 16
        assert (real := 16 * (speech[-1].end_ms if speech else time_ms)) <= len(audio)
        assert np.array_equal(audio[:real], recordings[name][:real])

    # Everything from the start of the last pause is replaced by loud noise. No moment up to its end may notice.
    changed = []
    for trace in traces:
        samples, path = recordings[trace.id].copy(), tmp_path / f"{trace.id}.wav"
        later = samples[16 * trace.speech[-2:][0].end_ms :]
        later[:] = np.random.default_rng(0).uniform(-0.5, 0.5, len(later))
        soundfile.write(path, samples, 16_000, "FLOAT")
        changed.append(replace(trace, audio=Clip(str(path))))
    again, resumed_ms = (
        heard_by_a_plugin(write_run(tmp_path / "changed", changed), inputs),
        {t.id: t.speech[-1].start_ms for t in traces},
    )
    is_same = {key: np.array_equal(again[key][1], audio) for key, (_, audio) in heard.items()}
    assert all(same for (name, time_ms), same in is_same.items() if time_ms <= resumed_ms[name])
    assert not all(is_same.values())


def test_smart_turn_is_given_what_pipecat_gives_it(tmp_path):
    """The inputs are compared, because this int8 model turns a rounding error in them into a difference of 0.05."""
    analyzer = pytest.importorskip("pipecat.audio.turn.smart_turn.local_smart_turn_v3").LocalSmartTurnAnalyzerV3()
    (member,) = find_detector("smart-turn").members
    samples = np.concatenate([load_audio(trace.audio) for trace in spliced_turns(tmp_path, 4)])
    session = type(analyzer._session)
    for end_ms in (500, 3000, 9000):
        moment = Moment(
            "", "", time_ms=end_ms + 200, speech=(Span(0, end_ms),), _read=lambda a, b: samples[16 * a : 16 * b]
        )
        with patch.object(session, "run", autospec=True, side_effect=session.run) as calls:
            (probability,) = member.ask([moment])
            analyzer._predict_endpoint(moment.audio)
        ours, theirs = (call.args[2] for call in calls.call_args_list)
        np.testing.assert_allclose(ours["input_features"], theirs["input_features"], atol=1e-4)
        assert probability == pytest.approx(analyzer._session.run(None, ours)[0].item(), abs=1e-5)
