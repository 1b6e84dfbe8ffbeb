import subprocess
import sys

import numpy as np
import pytest

from conftest import SAMPLE
from tracekit.audio.decoding import load_audio
from tracekit.audio.log_mel import log_mel, mel_filters
from tracekit.traces import Clip


@pytest.mark.parametrize("bands", [80, 128])
def test_the_filters_are_faster_whispers_bit_for_bit(bands):
    from faster_whisper.feature_extractor import FeatureExtractor

    assert np.array_equal(mel_filters(bands), FeatureExtractor(feature_size=bands).mel_filters)


@pytest.mark.parametrize(("bands", "length"), [(80, 48_000), (80, 4801), (80, 479), (128, 20_000)])
def test_the_log_mel_is_that_of_transformers(bands, length):
    from transformers import WhisperFeatureExtractor

    samples = load_audio(Clip(str(SAMPLE / "audio/turn-10.opus")))[4000:][:length]
    extractor = WhisperFeatureExtractor(feature_size=bands)
    expected = extractor(samples, sampling_rate=16_000, padding="do_not_pad", return_tensors="np").input_features[0]
    found = log_mel(samples, bands)
    assert (found.shape, found.dtype) == ((bands, length // 160), np.float32)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("length", [0, 159, 160, 1600])
def test_silence_of_any_length_is_at_the_floor(length):
    np.testing.assert_allclose(log_mel(np.zeros(length)), np.full((80, length // 160), -1.5), atol=1e-6)


def test_the_audio_modules_import_no_heavy_library():
    program = "import sys, tracekit.audio.decoding, tracekit.audio.log_mel, tracekit.audio.vad; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "tracekit.audio.vad" in loaded
    assert not {"pyarrow", "av", "torch", "faster_whisper"} & set(loaded)
