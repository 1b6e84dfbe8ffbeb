import numpy as np
import pytest
import torch
from faster_whisper.feature_extractor import FeatureExtractor

import tracekit
from conftest import SAMPLE
from tracekit import TracekitError, defaults
from tracekit.audio.decoding import load_audio
from tracekit.recognizers.base import ReplaySettings
from tracekit.recognizers.whisper.exact import ExactDecoder
from tracekit.recognizers.whisper.fast import decoder as decoding
from tracekit.recognizers.whisper.fast.engines import torch_engine
from tracekit.recognizers.whisper.fast.growing_mel import GrowingMel
from tracekit.recognizers.whisper.fast.recognizer import fast_decoder
from tracekit.recognizers.whisper.model_files import ctranslate2_folder
from tracekit.spoken import word_errors
from tracekit.text import words
from tracekit.traces import Clip
from tracekit.util.hub import model_folder

SPEECH = load_audio(Clip(str(SAMPLE / "audio/turn-10.opus")))
STEP = 4800


@pytest.fixture(scope="module")
def fast_run(tmp_path_factory):
    tracekit.replay(
        SAMPLE, run=(run := tmp_path_factory.mktemp("fast")), recognizer="whisper-fast", step_ms=600, limit=16
    )
    return run


def emissions(recognizer, samples, step=STEP):
    recognizer.reset("en")
    return [recognizer.feed(samples[start : start + step]) for start in range(0, len(samples) - step + 1, step)]


def test_it_is_close_to_the_exact_recognizer_and_has_its_finals(sample_run, fast_run):
    summary = tracekit.compare(sample_run, fast_run).attrs["summary"]
    assert summary["b"]["recognizer"] == "whisper-fast"
    assert summary["same_finals"] == 1
    assert summary["word_error"] < 0.08


def test_an_app_gets_the_partials_that_were_replayed(fast_run):
    trace = tracekit.Run(fast_run).trace("audio/turn-10")
    live = [
        text for text in emissions(tracekit.whisper_fast(), np.pad(SPEECH, (0, 16_000)), 2 * STEP) if text is not None
    ]
    assert live[: len(trace.partials)] == [partial.text for partial in trace.partials]


def test_later_audio_changes_no_earlier_partial():
    recognizer, changed = tracekit.whisper_fast(), SPEECH.copy()
    changed[8 * STEP :] = np.random.default_rng(0).uniform(-1, 1, len(changed) - 8 * STEP)
    first, second = emissions(recognizer, SPEECH), emissions(recognizer, changed)
    assert first[:8] == second[:8]
    assert first[8:] != second[8:]


def test_a_draft_changes_no_text():
    # In float32: int8 rounds a pass of many tokens and a pass of one differently, which tips close calls.
    decoder = fast_decoder(ReplaySettings(prompt="A report.", compute_type="float32"))
    ends = range(2 * STEP, len(SPEECH), STEP)
    drafted = [decoder.decode(SPEECH[:end], "en") for end in ends]
    assert drafted == [decoder.reset() or decoder.decode(SPEECH[:end], "en") for end in ends]


def test_the_growing_log_mel_is_faster_whispers():
    mel = GrowingMel(80)
    for end in (100, 4801, 4960, 20_000):
        expected = FeatureExtractor()(SPEECH[8000:][:end])[:, :-1]
        assert mel(SPEECH[8000:][:end], 100) == pytest.approx(
            np.pad(expected, ((0, 0), (0, 200 - expected.shape[1]))), abs=1e-3
        )


def test_with_no_padding_cached_the_network_is_whisper(monkeypatch):
    """Also the one run of the PyTorch engine that needs no GPU."""
    monkeypatch.setattr(decoding, "MARGIN", 1500)
    decoder = fast_decoder(ReplaySettings())
    decoder._engine = torch_engine(model_folder(defaults.WHISPER), "cuda" if torch.cuda.is_available() else "cpu")
    exact = ExactDecoder(ctranslate2_folder(defaults.WHISPER), ReplaySettings(compute_type="float32"))
    assert decoder.decode(SPEECH, "en") == exact.decode(SPEECH, "en")


def test_other_languages(data):
    decoder = fast_decoder(ReplaySettings())
    exact = ExactDecoder(ctranslate2_folder(defaults.WHISPER), ReplaySettings(compute_type="float32"))
    clips = [load_audio(Clip(str(path))) for path in sorted((data / "layouts/commonvoice/ru/clips").iterdir())[:6]]
    pairs = [
        (words(decoder.reset() or decoder.decode(clip, "ru").text), words(exact.decode(clip, "ru").text))
        for clip in clips
    ]
    assert sum(word_errors(*pair) for pair in pairs) < 0.3 * sum(len(said) for _, said in pairs)


def test_a_beam_is_refused(tmp_path):
    with pytest.raises(TracekitError, match="greedily"):
        tracekit.replay(SAMPLE, run=tmp_path, recognizer="whisper-fast", beam_size=2)
