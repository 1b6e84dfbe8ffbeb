"""Turns with many pauses, spliced from the sample corpus: real audio, real VAD spans and scripted partials."""

import random
from functools import cache

import numpy as np
import soundfile
import soxr

from made_up import SENTENCES
from tracekit.audio.decoding import load_audio
from tracekit.audio.vad import find_speech
from tracekit.traces import Clip, Partial, Trace
from tracekit.util.files import sample_folder

TAIL_MS = 400


@cache
def _speech(number):
    samples = load_audio(Clip(str(sample_folder() / f"audio/turn-{number:02d}.opus")))
    speech = find_speech(samples)
    return samples[speech[0].start_ms * 16 : speech[-1].end_ms * 16]


def _splice(rng):
    """The starts of some recordings, each followed by a pause, and then the end of another."""
    pieces = [np.zeros(16 * rng.randrange(100, 300))]
    for _ in range(rng.randint(1, 4)):
        pause_ms = rng.choice([60, 250, 250, 300, 300, 400, 400]) + int(rng.expovariate(1 / 250))
        pieces += [_speech(rng.randint(1, 40))[: 16 * rng.randrange(400, 800)], np.zeros(16 * pause_ms)]
    pieces += [_speech(rng.randint(1, 40))[-16 * rng.randrange(500, 1100) :], np.zeros(16 * TAIL_MS)]
    samples = np.concatenate(pieces)
    return samples + np.random.default_rng(rng.getrandbits(32)).normal(0, 3e-4, len(samples))


def _partials(sentence, speech, rng):
    """The words are spread over the speech. The first partial may come as late as the first pause."""
    said, total_ms = sentence.split(), sum(end - start for start, end in speech)
    lag_ms, partials = rng.randrange(400), []
    for time_ms in range(rng.randrange(300, 1300), speech[-1].end_ms + 1000, 290):
        heard_ms = sum(max(0, min(end, time_ms - lag_ms) - start) for start, end in speech)
        text = " ".join(said[: len(said) * heard_ms // total_ms])
        partials.append(Partial(time_ms, text, text))
    return tuple(partials)


def spliced_turns(folder, count, seed=0, rate=16_000):
    """Traces whose recordings are written into `folder` as 16-bit WAV. Every other turn is called German."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, traces = random.Random(seed), []
    for number in range(count):
        path = folder / f"{seed}-{number:03d}.wav"
        soundfile.write(path, soxr.resample(_splice(rng), 16_000, rate).clip(-1, 1), rate, "PCM_16")
        speech, sentence = find_speech(load_audio(Clip(str(path)))), rng.choice(SENTENCES)
        facts = {"language": ("en", "de")[number % 2], "speaker": f"s{seed}-{number // 2 % 20}"}
        traces.append(
            Trace(path.stem, _partials(sentence, speech, rng), sentence, speech, audio=Clip(str(path)), **facts)
        )
    return traces
