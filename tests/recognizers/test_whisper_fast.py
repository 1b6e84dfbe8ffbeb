from dataclasses import replace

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
from tracekit.recognizers.whisper.fast import cached_audio, cached_text
from tracekit.recognizers.whisper.fast import decoder as decoding
from tracekit.recognizers.whisper.fast import recognizer as fast
from tracekit.recognizers.whisper.fast.decoder import FastDecoder
from tracekit.recognizers.whisper.fast.engines import torch_engine
from tracekit.recognizers.whisper.fast.growing_mel import GrowingMel
from tracekit.recognizers.whisper.fast.padding import Padding
from tracekit.recognizers.whisper.fast.quantization import Int8Linear
from tracekit.recognizers.whisper.fast.recognizer import fast_decoder
from tracekit.recognizers.whisper.model_files import ctranslate2_folder
from tracekit.spoken import word_errors
from tracekit.text import words
from tracekit.traces import Clip
from tracekit.util.hub import model_folder

SPEECH = load_audio(Clip(str(SAMPLE / "audio/turn-10.opus")))
LONG_SPEECH = load_audio(Clip(str(SAMPLE / "calibration.opus")))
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


def test_with_everything_refreshed_a_draft_changes_no_text(monkeypatch):
    monkeypatch.setattr(cached_audio, "REFRESHED_PER_ROOT", 1500)
    monkeypatch.setattr(cached_audio, "REFRESHED", 1500)
    monkeypatch.setattr(cached_text, "NEWEST", 448)
    # In float32: int8 rounds a pass of many tokens and a pass of one differently, which tips close calls.
    decoder = fast_decoder(ReplaySettings(prompt="A report.", compute_type="float32"))
    ends = range(2 * STEP, len(SPEECH), STEP)
    drafted = [decoder.decode(SPEECH[:end], "en") for end in ends]
    assert drafted == [decoder.reset() or decoder.decode(SPEECH[:end], "en") for end in ends]


def test_a_step_costs_no_more_as_the_window_fills_and_the_words_stay():
    decoder, passes = fast_decoder(ReplaySettings()), []
    engine = decoder._engine
    decoder._audio._engine = decoder._text._engine = engine._replace(
        encoder=lambda *inputs: passes.append([len(inputs[1])]) or engine.encoder(*inputs),
        decoder=lambda *inputs: passes[-1].append(len(inputs[1])) or engine.decoder(*inputs),
    )
    cached = [decoder.decode(LONG_SPEECH[:end], "en").text for end in range(40 * STEP, 80 * STEP + 1, STEP)][-1]
    positions, tokens = zip(*((sizes[0], max(sizes[1:])) for sizes in passes[1:]), strict=True)
    assert max(positions) < 1.25 * positions[0] < 300
    assert max(tokens) <= 34 < len(words(cached))
    decoder.reset()
    afresh = decoder.decode(LONG_SPEECH[: 80 * STEP], "en").text
    assert word_errors(words(cached), words(afresh)) < 0.1 * len(words(afresh))


def test_a_window_that_is_cut_short_keeps_nothing_of_the_audio_after_the_cut():
    decoder = fast_decoder(ReplaySettings())
    afresh = decoder.decode(LONG_SPEECH[: 20 * STEP], "en")
    decoder.decode(LONG_SPEECH[: 40 * STEP], "en")
    assert decoder.decode(LONG_SPEECH[: 20 * STEP], "en") == afresh


@pytest.mark.parametrize("threshold", [-1.0, 0.0])
def test_what_seems_no_speech_is_dropped_only_if_its_text_is_unlikely(monkeypatch, threshold):
    monkeypatch.setattr(decoding, "NO_SPEECH_THRESHOLD", -1)
    monkeypatch.setattr(decoding, "LOG_PROBABILITY_THRESHOLD", threshold)
    assert bool(fast_decoder(ReplaySettings()).decode(SPEECH, "en").text) == (threshold < 0)


def test_a_run_of_another_method_opens_and_is_not_continued(fast_run, monkeypatch):
    spec = fast.make_spec(ReplaySettings("whisper-fast"))
    monkeypatch.setattr(fast, "make_spec", lambda _: replace(spec, identity={**spec.identity, "method": 99}))
    with pytest.raises(TracekitError, match="another version of whisper-fast"):
        tracekit.replay(SAMPLE, run=fast_run, recognizer="whisper-fast", step_ms=600)
    assert len(tracekit.Run(fast_run).traces()) == 16


def test_no_two_neighbouring_int8_weights_can_overflow_16_bits():
    weight = torch.randn(50, 64, generator=torch.Generator().manual_seed(0))
    layer = Int8Linear(weight, torch.zeros(50))
    assert 255 * layer.weight.int().unflatten(0, (-1, 2)).sum(dim=1).abs().max() < 2**15
    assert ((layer.weight * layer.scales - weight.T).abs() <= 0.501 * layer.scales).all()


def test_int8_leaves_the_lead_of_the_best_token_exact():
    states = np.random.default_rng(0).normal(size=(6, 384)).astype(np.float32)
    int8, exact = (
        np.sort(fast_decoder(ReplaySettings(compute_type=kind))._engine.head(states)[0])[:, -2:]
        for kind in ("int8", "float32")
    )
    assert int8 == pytest.approx(exact, abs=1e-3)


def test_the_growing_log_mel_is_faster_whispers():
    mel = GrowingMel(80)
    for end in (100, 4801, 4960, 20_000):
        expected = FeatureExtractor()(SPEECH[8000:][:end])[:, :-1].T
        assert mel(SPEECH[8000:][:end], 100) == pytest.approx(
            np.pad(expected, ((0, 200 - len(expected)), (0, 0))), abs=1e-3
        )


def test_with_no_padding_cached_the_network_is_whisper(monkeypatch):
    """Also the one run of the PyTorch engine that needs no GPU."""
    monkeypatch.setattr(cached_audio, "MARGIN", 1500)
    source, padding = model_folder(defaults.WHISPER), Padding(fast._prepare(ReplaySettings())[0])
    decoder = FastDecoder(source, torch_engine(source, "cuda" if torch.cuda.is_available() else "cpu"), padding, None)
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
