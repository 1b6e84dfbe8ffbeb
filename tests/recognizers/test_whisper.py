import json
import shutil

import numpy as np
import pytest
import soundfile
from faster_whisper import WhisperModel

import tracekit
from conftest import SAMPLE
from tracekit import TracekitError, defaults
from tracekit.audio.decoding import load_audio
from tracekit.recognizers.whisper.model_files import ctranslate2_folder
from tracekit.recognizers.whisper.streaming import Decoded, WhisperStream, token_cap
from tracekit.recognizers.whisper.window import WINDOW_MS
from tracekit.replaying.language_detection import turn_language
from tracekit.spoken import word_errors
from tracekit.text import words
from tracekit.traces import Clip, Span


def transcribe(model, samples, language, **options):
    settings = {"beam_size": 1, "temperature": 0, "without_timestamps": True, "condition_on_previous_text": False}
    settings["max_new_tokens"] = 2 * token_cap(len(samples), language) - 4
    return "".join(
        segment.text for segment in model.transcribe(samples, language=language, **settings | options)[0]
    ).strip()


@pytest.fixture(scope="module")
def model():
    return WhisperModel(str(ctranslate2_folder(defaults.WHISPER)), "cpu", compute_type="int8")


def assert_exact(model, trace, **options):
    samples = np.pad(load_audio(trace.audio), (0, 16_000))
    assert trace.partials
    for time_ms, text in [*(partial[:2] for partial in trace.partials), (trace.speech_end_ms + 1000, trace.final)]:
        assert text == transcribe(model, samples[trace.stream_start_ms * 16 : time_ms * 16], trace.language, **options)


def test_each_partial_is_what_transcribe_returns(model, sample_run):
    assert_exact(model, tracekit.Run(sample_run).trace("audio/turn-03"))


def test_exact_on_real_speech_with_a_beam_and_a_prompt(model, data, tmp_path):
    tracekit.replay(
        data / "readers",
        run=tmp_path,
        limit=1,
        step_ms=900,
        beam_size=3,
        prompt="A photograph.",
        device="cpu",
        language="en",
    )
    assert_exact(model, tracekit.Run(tmp_path).traces()[0], beam_size=3, initial_prompt="A photograph.")


def test_workers_and_order_change_nothing(sample_run, tmp_path):
    for name, turn in (("a", "14"), ("b", "02")):
        shutil.copy(SAMPLE / f"audio/turn-{turn}.opus", tmp_path / f"{name}.opus")
    folder = ctranslate2_folder(defaults.WHISPER)
    tracekit.replay(tmp_path, run=tmp_path / "run", step_ms=600, workers=1, model=str(folder))
    for trace, turn in zip(tracekit.Run(tmp_path / "run").traces(), ("14", "02"), strict=True):
        earlier = tracekit.Run(sample_run).trace(f"audio/turn-{turn}")
        assert (trace.partials, trace.final, trace.language) == (earlier.partials, earlier.final, "en")


def test_a_turn_past_30_seconds_keeps_its_words(tmp_path):
    rows = [json.loads(line) for line in (SAMPLE / "metadata.jsonl").read_text().splitlines()][2:20]
    soundfile.write(
        tmp_path / "long.wav",
        np.concatenate([load_audio(Clip(str(SAMPLE / row["file_name"]))) for row in rows]),
        16_000,
    )
    tracekit.replay(tmp_path / "long.wav", run=tmp_path / "run", step_ms=10_000, language="en")
    (trace,), said = tracekit.Run(tmp_path / "run").traces(), words(" ".join(row["text"] for row in rows))
    assert trace.speech_end_ms > 2 * WINDOW_MS
    assert word_errors(words(trace.final), said) < 0.25 * len(said)


class Ruler:
    """A decoder whose text is the loudness that it was given."""

    def __init__(self):
        self.lengths = []

    def reset(self):
        pass

    def language_probabilities(self, samples):
        return {"en": 0.2, "zh": 0.8}

    def decode(self, samples, language):
        self.lengths.append(len(samples))
        return Decoded(str(np.abs(samples).sum(dtype=float)), False)


@pytest.mark.parametrize("silence_s", [0, 70])
def test_windows_cover_all_speech_once_and_none_is_silent(silence_s):
    speech = load_audio(Clip(str(SAMPLE / "calibration.opus")))
    samples = np.concatenate([speech, np.zeros(silence_s * 16_000, np.float32), speech])
    stream = WhisperStream(ruler := Ruler(), ruler)
    for start in range(0, len(samples), 16_000):
        stream.feed(samples[start : start + 16_000])
    windows = list(map(float, stream.finish().split()))
    assert sum(windows) == pytest.approx(np.abs(samples).sum(dtype=float), rel=1e-3)
    assert min(windows) > 1
    assert max(ruler.lengths) <= WINDOW_MS * 16


def test_an_accent_does_not_overrule_the_corpus():
    assert [turn_language(Ruler(), np.zeros(9000), [Span(0, 500)], main) for main in ("en", None)] == ["en", "zh"]


def test_a_model_that_is_no_whisper_is_refused(small_llama, tmp_path):
    with pytest.raises(TracekitError, match="not a Whisper model"):
        tracekit.replay(SAMPLE, run=tmp_path, model=small_llama)
