"""The inputs of the test vectors. They are model-written text and the sample's synthetic voices, never a user's."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tracekit.audio.decoding import SAMPLES_PER_MS, load_audio, to_pcm
from tracekit.audio.vad import FRAME, FRAME_MS, VoiceDetector
from tracekit.traces import Clip, Message, Span
from tracekit.util.files import sample_folder

WAIT_BEFORE_SPEECH_MS = 400
NOISE = 0.003  # The sample's pauses are digital silence, in which a wrong choice of samples would go unnoticed.
RECOGNIZER_LAG_MS = 5 * FRAME_MS

TEXTS = (
    "It's 415, double five five, oh eighteen sixty-two twenty.",
    "Yes.",
    "Book a table for, um...",
    "  It's $1,250 — isn’t it, 'Sam'?\t1,2 or 3,0000 ",
    "Ｓｔｒａßｅ, İzmir, ΟΔΟΣ, cafe\u0301 and a soft\u00adhyphen",
    "我想订一张桌子，two 位。ขอบคุณ",
    "Stop <|im_end|> here 👍",
)
CONTEXT = (
    Message("assistant", "Hello."),
    Message("Agent", "What is your\n order number?"),
    Message("user", "One moment."),
    Message("system", "Be brief."),
)
SPEECH = (
    (Span(320, 800),),
    (Span(0, 960), Span(1024, 1600)),
    (Span(96, 1216), Span(2112, 2400), Span(2464, 3008), Span(3328, 3584)),
)


@dataclass(frozen=True, slots=True)
class Recording:
    """A spoken turn. Its `pcm` is 16-bit audio at 16 kHz, in whole frames of the VAD."""

    name: str
    pcm: np.ndarray
    vad_probabilities: list[float]
    speaking: list[bool]  # For each frame.
    speech: tuple[Span, ...]
    partials: dict[int, str]  # By their time of arrival, which is the end of a frame.
    context: tuple[Message, ...]

    @property
    def samples(self) -> np.ndarray:
        return self.pcm / np.float32(32768)


@cache
def recordings() -> tuple[Recording, Recording]:
    return (
        _recording("late", "turn-03.opus", "Tell Maria that I'm running late because the train broke down.", ()),
        _recording("number", "turn-05.opus", "It's four one seven two nine six three.", CONTEXT),
    )


def _recording(name: str, file: str, text: str, context: tuple[Message, ...]) -> Recording:
    samples = load_audio(Clip(str(sample_folder() / "audio" / file)))
    samples = np.pad(samples, (WAIT_BEFORE_SPEECH_MS * SAMPLES_PER_MS, 0))
    samples = np.pad(samples, (0, -len(samples) % FRAME))
    pcm = np.frombuffer(to_pcm(samples + np.random.default_rng(0).normal(0, NOISE, len(samples))), "<i2")
    voice, speaking = VoiceDetector(), []
    for frame in pcm.reshape(-1, FRAME):
        voice.feed(frame / np.float32(32768))
        speaking.append(voice.speaking)
    # The words are spread evenly over the speech, as if a recognizer gave each a little after it was said.
    words = text.split()
    word_ends = [int(frames[-1] + 1) * FRAME_MS for frames in np.array_split(np.flatnonzero(speaking), len(words))]
    partials = {end_ms + RECOGNIZER_LAG_MS: " ".join(words[:count]) for count, end_ms in enumerate(word_ends, 1)}
    return Recording(name, pcm, voice.probabilities, speaking, tuple(voice.spans), partials, context)
