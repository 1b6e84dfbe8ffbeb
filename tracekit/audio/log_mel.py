"""Whisper's log-mel spectrogram of 16 kHz audio, in NumPy."""

from functools import cache

import numpy as np

from tracekit.audio.decoding import SAMPLE_RATE

HOP, WINDOW = 160, 400  # Samples: a frame every 10 ms, over 25 ms.
DYNAMIC_RANGE = 8  # In powers of ten, so 80 dB.
_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)

# Slaney's mel scale is linear up to 1 kHz and logarithmic above it.
_HZ_PER_MEL, _KNEE_HZ, _LOG_STEP = 200 / 3, 1000, np.log(6.4) / 27


@cache
def mel_filters(bands: int) -> np.ndarray:
    """Triangular filters of equal area on Slaney's mel scale, as a read-only array of bands by FFT bins."""
    knee_mel = _KNEE_HZ / _HZ_PER_MEL
    mels = np.linspace(0, knee_mel + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP, bands + 2)
    corners_hz = np.where(mels < knee_mel, mels * _HZ_PER_MEL, _KNEE_HZ * np.exp(_LOG_STEP * (mels - knee_mel)))
    low, peak, high = corners_hz[:-2, None], corners_hz[1:-1, None], corners_hz[2:, None]
    bins_hz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    triangles = np.minimum((bins_hz - low) / (peak - low), (high - bins_hz) / (high - peak)).clip(min=0)
    filters = (triangles * (2 / (high - low))).astype(np.float32)
    filters.flags.writeable = False
    return filters


@cache
def _filter_supports(bands: int) -> list[tuple[slice, np.ndarray]]:
    """For each band, the FFT bins that it covers and their weights."""
    covered = [np.flatnonzero(weights) for weights in mel_filters(bands)]
    spans = [slice(bins[0], bins[-1] + 1) if len(bins) else slice(0) for bins in covered]
    return [(span, weights[span]) for span, weights in zip(spans, mel_filters(bands), strict=True)]


def power_spectrum(samples: np.ndarray, first_frame: int = 0) -> np.ndarray:
    """Frames by FFT bins, from `first_frame` on. Frames are centred, and the last one is dropped as in Whisper."""
    padded = np.pad(samples, WINDOW // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][first_frame:-1]
    return np.abs(np.fft.rfft(frames * _HANN)) ** 2


def log_power(power: np.ndarray) -> np.ndarray:
    """The base 10 logarithm, with digital silence at -10."""
    return np.log10(np.maximum(power, 1e-10))


def normalize(log: np.ndarray) -> np.ndarray:
    """Raise what is more than 80 dB below the loudest value to that floor, and scale to about -1 to 1."""
    return (np.maximum(log, log.max() - DYNAMIC_RANGE) + 4) / 4


def log_mel(samples: np.ndarray, bands: int = 80) -> np.ndarray:
    """The input of a Whisper encoder, as transformers' WhisperFeatureExtractor computes it, with no padding to 30 s.

    Args:
        samples: Mono audio at 16 kHz, from -1 to 1.
        bands: The number of mel bands: 80, or 128 for large-v3.

    Returns:
        A float32 array of shape `(bands, len(samples) // 160)`.
    """
    if len(samples) < HOP:
        return np.zeros((bands, 0), np.float32)
    power = power_spectrum(np.asarray(samples, np.float32))
    # Band by band, because BLAS would start threads for one large product, and they keep spinning after it.
    return normalize(log_power(np.array([power[:, bins] @ weights for bins, weights in _filter_supports(bands)])))
