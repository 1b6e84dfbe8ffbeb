"""Nothing but the speech may tell an end from a pause, also where the recordings stop right at the end of speech."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

import tracekit
from conftest import SAMPLE
from made_up import oracle, turn, write_run
from tracekit import TracekitError
from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS, load_audio
from tracekit.cli.score_output import show_score
from tracekit.scoring.auc import auc
from tracekit.traces import Clip

PAUSE_MS = 600
RECENT = 200 * SAMPLES_PER_MS
CHEATS = {
    "zeros": lambda audio, time_ms: np.mean(audio[-RECENT:] == 0),
    "length": lambda audio, time_ms: float(len(audio) < time_ms * SAMPLES_PER_MS),
    "energy": lambda audio, time_ms: 1 / (1 + 100 * audio[-RECENT:].std()),
}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """Pieces of sample speech with room noise between them, and nothing at all after a turn's last piece.

    Each piece is as likely to be the last as any other, so the speech itself tells nothing.
    """
    folder, rng, traces = tmp_path_factory.mktemp("tight"), np.random.default_rng(0), []
    clips = [load_audio(Clip(str(path))) for path in sorted((SAMPLE / "audio").glob("*.opus"))[:20]]
    for number in range(200):
        audio, speech = np.zeros(0), []
        for _ in range(rng.geometric(0.5)):
            clip, length = clips[rng.integers(len(clips))], int(rng.integers(400, 800)) * SAMPLES_PER_MS
            start, pause = rng.integers(len(clip) - length), np.zeros(PAUSE_MS * SAMPLES_PER_MS * bool(speech))
            audio = np.concatenate([audio, pause, clip[start : start + length]])
            speech.append(((len(audio) - length) // SAMPLES_PER_MS, len(audio) // SAMPLES_PER_MS))
        soundfile.write(path := folder / f"{number}.wav", audio + rng.normal(0, 0.003, len(audio)), SAMPLE_RATE)
        partials = dict.fromkeys(range(100, speech[-1][1] + 500, 100), "so")
        final = "so then"  # With no word after the pauses, the turn would be set aside.
        traces.append(turn(f"t{number}", partials, final, speech, audio=Clip(str(path)), speaker=f"s{number % 15}"))
    return write_run(folder / "run", traces)


def plugin(cheat, inputs):
    def detect(moments):
        return [CHEATS[cheat](moment.audio, moment.time_ms) for moment in moments]

    detect.inputs = inputs
    return detect


@pytest.mark.parametrize("cheat", CHEATS)
def test_each_cheat_would_work_on_the_files_themselves(tight, cheat):
    scores, is_end = [], []
    for trace in tracekit.Run(tight).traces():
        for time_ms in (span.end_ms + 200 for span in trace.speech):
            audio = load_audio(trace.audio)[: time_ms * SAMPLES_PER_MS]
            padding = 0 if cheat == "length" else time_ms * SAMPLES_PER_MS - len(audio)
            scores.append(CHEATS[cheat](np.pad(audio, (0, padding)), time_ms))
            is_end.append(time_ms > trace.speech_end_ms)
    assert auc(np.array(scores), np.array(is_end)) > 0.95


@pytest.mark.parametrize("inputs", ["text", "audio"])
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_detector_that_looks_for_the_end_of_the_file_learns_nothing(tight, cheat, inputs):
    assert tracekit.score(plugin(cheat, inputs), run=tight).loc["detect", "auc"] == pytest.approx(0.5, abs=0.1)


def listener(moments):
    listener.calls += 1
    return [min(len(moment.speech) / 5, 1) for moment in moments]


vars(listener).update(inputs="audio", calls=0)


def test_inputs_narrow_a_detector_to_what_the_app_gives(tight, cli):
    both = "test_real_sound:listener+word-count"
    for given, used in (("text", "text"), ("audio", "audio"), ("Audio, text", "text,audio"), (None, "text,audio")):
        listener.calls = 0
        result = tracekit.score(both, run=tight, inputs=given).attrs["summary"]["detectors"][both]
        assert (result["inputs"], listener.calls > 0) == (used, "audio" in used)
    (line,) = cli("score", "--run", tight, "--detector", "word-count", "--inputs", "audio", code=1).stderr.splitlines()
    assert "word-count has no model for --inputs audio" in line
    with pytest.raises(TracekitError, match="--inputs takes"):
        tracekit.score(oracle, run=tight, inputs="video")


def test_a_detector_that_only_listens_needs_the_audio(tight, tmp_path):
    traces = tracekit.Run(tight).traces()[:12]
    run = write_run(tmp_path, [*traces[1:], replace(traces[0], audio=None)])
    with pytest.raises(TracekitError, match="needs the audio"):
        tracekit.score(listener, run=run)


def test_a_detector_that_only_listens_has_no_row_for_partials(tight, capsys):
    show_score(tracekit.score(listener, run=tight).attrs["summary"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("listener  ")]
    assert ["if quiet" in row for row in rows] == [False, True]  # One row in each table.
