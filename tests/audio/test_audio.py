import av
import numpy as np
import pytest
import soxr

from tracekit import TracekitError
from tracekit.audio.channels import speech_by_channel
from tracekit.audio.decoding import load_audio
from tracekit.audio.vad import FRAME_MS, FRESH_AFTER_FRAMES, find_speech
from tracekit.traces import Clip
from ways_in import quiet, speech, write

CODECS = {"mp3": "libmp3lame", "opus": "libopus", "m4a": "aac", "webm": "libopus"}


def encode(path, samples, rate=48_000):
    samples = soxr.resample(samples, 16_000, rate)
    if path.suffix[1:] not in CODECS:
        return write(path, samples, rate)
    with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".m4a" else {}) as file:
        stream = file.add_stream(CODECS[path.suffix[1:]], rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            file.mux(packet)
    return path


def assert_same_speech(samples, expected):
    """By where each stretch starts. At 8 kHz a final "s" is gone, and the end moves with it."""
    found, wanted = ([span.start_ms for span in find_speech(sound)] for sound in (samples, expected))
    assert found == pytest.approx(wanted, abs=64)
    assert len(samples) == pytest.approx(len(expected), abs=800)


@pytest.mark.parametrize(
    "name, rate",
    [("a.wav", 8000), ("a.wav", 44_100), ("a.flac", 22_050), ("a.aiff", 16_000), ("a.mp3", 44_100),
     ("a.opus", 48_000), ("a.m4a", 32_000), ("a.webm", 48_000)],
)  # fmt: skip
def test_every_format_and_rate_has_its_speech_in_the_same_place(tmp_path, name, rate):
    assert_same_speech(load_audio(Clip(str(encode(tmp_path / name, speech(1), rate)))), speech(1))


@pytest.mark.parametrize("suffix", ["wav", "flac", *CODECS])
def test_a_clip_is_that_part_of_the_whole(tmp_path, suffix):
    path = str(encode(tmp_path / f"a.{suffix}", np.concatenate([speech(3), speech(10)])))
    part, whole = load_audio(Clip(path, 6000, 8000)), load_audio(Clip(path))
    assert len(part) == 32_000
    # WebM's times are whole milliseconds, so compare loudness over 20 ms and not samples.
    loudness = [np.abs(samples).reshape(-1, 320).mean(1) for samples in (part, whole[96_000:128_000])]
    assert np.corrcoef(*loudness)[0, 1] > 0.99


@pytest.mark.parametrize("left, right", [(1, 0), (0, 1), (1, -1), (1, 1)])
def test_speech_on_one_channel_or_in_opposite_phase_survives(tmp_path, left, right):
    path = write(tmp_path / "a.wav", np.outer(speech(1), [left, right]), subtype="FLOAT")
    assert np.allclose(np.abs(load_audio(Clip(str(path)))), np.abs(speech(1)), atol=1e-6)


@pytest.mark.parametrize("true, given", [("mp3", "wav"), ("wav", "mp3"), ("webm", "flac")])
def test_content_decides_the_format(tmp_path, true, given):
    path = encode(tmp_path / f"a.{true}", speech(1)).rename(tmp_path / f"a.{given}")
    assert_same_speech(load_audio(Clip(str(path))), speech(1))


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", *CODECS])
def test_a_truncated_file_is_not_taken_for_a_short_turn(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", speech(10))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(TracekitError, match=r"truncated|not readable"):
        load_audio(Clip(str(path)))


def test_a_streamed_wav_with_no_length_in_its_header_is_whole(tmp_path):
    content = bytearray(write(tmp_path / "a.wav", speech(1)).read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(content)
    assert len(load_audio(Clip(str(tmp_path / "a.wav")))) == len(speech(1))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("<html>Not found</html>"), "not readable audio"),
        (lambda path: write(path, quiet(0)), "no samples"),
        (lambda path: write(path, np.array([0, np.nan] * 800), subtype="FLOAT"), "NaN"),
        (lambda path: write(path, np.zeros(31 * 60 * 1000), 1000), "longer than 30 minutes"),
        (lambda path: None, "no audio at"),
    ],
)
def test_bad_audio_is_named(tmp_path, make, message):
    make(tmp_path / "a.wav")
    with pytest.raises(TracekitError, match=message):
        load_audio(Clip(str(tmp_path / "a.wav")))


def test_times_in_the_wrong_unit_are_noticed(tmp_path):
    with pytest.raises(TracekitError, match="said to end at 3000000 ms"):
        load_audio(Clip(str(write(tmp_path / "a.wav", speech(1))), 0, 3_000_000))


@pytest.mark.parametrize("pieces", [1, 7, 400])
def test_a_soft_turn_in_a_long_recording_has_the_speech_that_it_has_alone(pieces):
    samples = np.concatenate([speech(4), quiet(2.5), 0.02 * speech(3)]).astype(np.float32)
    ((first, *later),) = speech_by_channel(np.array_split(samples[:, None], pieces)).speech
    fresh_ms = first.end_ms + FRESH_AFTER_FRAMES * FRAME_MS
    assert later == [(start + fresh_ms, end + fresh_ms) for start, end in find_speech(samples[16 * fresh_ms :])]
    assert later and later != list(find_speech(samples)[1:])


def test_a_tag_that_is_not_utf_8_does_not_stop_decoding(tmp_path):
    tag = b"Lavf"  # The start of the encoder's name.
    data = encode(tmp_path / "a.webm", speech(1)).read_bytes()
    assert tag in data
    (tmp_path / "a.webm").write_bytes(data.replace(tag, "Café".encode("latin-1")))
    assert_same_speech(load_audio(Clip(str(tmp_path / "a.webm"))), speech(1))
