"""One user's side of a call, turn after turn. This is all of an adapter that does not depend on its framework."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np

from tracekit.audio.vad import FRAME_MS
from tracekit.live.audio_stream import to_float
from tracekit.live.context import Context
from tracekit.live.endpointer import AdvisoryEndpointer, Endpointer
from tracekit.live.transcript import Transcript
from tracekit.text import normalize
from tracekit.traces import Span
from tracekit.util.files import PathLike

TICK_MS = 20
AUDIO_GAP_MS = 300  # Audio that has not come for this long is taken to be silence which the transport dropped.
IDLE_MS = 10_000  # Scored turns begin soon after the voice detector does, so it starts afresh this often between turns.


def as_endpointer(detector: PathLike | Endpointer) -> Endpointer:
    return detector if isinstance(detector, Endpointer) else Endpointer.load(detector)


class Call:
    """Takes a framework's audio and transcripts, and says when the turn is over. No method blocks.

    The Endpointer decides on the audio, as in `score`. If its voice detector hears nothing of a turn, because the
    speech is faint or no audio arrives, the text policy decides on the speech that the framework reports.

    Args:
        endpointer: Gives the models and the settings. It is not changed.
        read_context: Returns the conversation so far.
    """

    def __init__(self, endpointer: Endpointer, read_context: Callable[[], Context]) -> None:
        self._listener, self._reader = AdvisoryEndpointer.like(endpointer), AdvisoryEndpointer.like(endpointer)
        self._read_context = read_context
        self.transcript = Transcript()
        self.time_ms = 0.0  # Counted in samples, and by `keep_time` while none come.
        self._sample_rate: int | None = None
        self._no_audio_ms = self._unfilled_ms = 0.0
        self._reported_since_ms: float | None = None  # Set while the framework's voice detector hears speech.
        self.next_turn()

    def next_turn(self) -> None:
        """Forget the present turn."""
        self._listener.reset()
        self._reader.reset()
        self.transcript.clear()
        self.has_heard_speech = False
        self.speech_end_ms: float | None = None
        self._began_ms, self._text, self._unheard_words = self.time_ms, "", ""
        self._has_reports = self._reported_since_ms is not None
        self._reported: list[Span] = []

    @property
    def is_in_turn(self) -> bool:
        return self.has_heard_speech or bool(self._reported) or self.is_speaking

    @property
    def is_speaking(self) -> bool:
        """Whether either voice detector hears speech."""
        return self._listener.speaking or self._reported_since_ms is not None

    @property
    def is_decided(self) -> bool:
        """Whether the detector would end the turn now. Its last words may still be on their way."""
        return self._decider.would_end and not self.is_speaking

    @property
    def is_over(self) -> bool:
        """Whether the turn is decided, and no more of its words are to be expected."""
        return self.is_decided and self.transcript.is_complete(self.time_ms, self._decider.policy.timeout_ms)

    @property
    def _decider(self) -> AdvisoryEndpointer:
        return self._listener if self.has_heard_speech else self._reader

    def add_audio(self, pcm: Any, sample_rate: int, channels: int) -> None:
        """Take the bytes of interleaved 16-bit samples."""
        if sample_rate != self._sample_rate:
            self._listener.reset()
            self._sample_rate, self.has_heard_speech = sample_rate, False
        self._no_audio_ms = self._unfilled_ms = 0
        self._hear(to_float(bytes(pcm)).reshape(-1, channels).mean(axis=1), sample_rate)

    def add_interim(self, text: str) -> None:
        """Take the open segment's text."""
        self.transcript.add_interim(self.time_ms, text)
        self._read()

    def add_final(self, text: str, covers_all_speech: bool = False) -> None:
        """Take a segment's final text."""
        self.transcript.add_final(self.time_ms, text, covers_all_speech)
        self._read()

    def report_speech_start(self, ago_ms: float) -> None:
        """Take the framework's word that speech began, which its voice detector gives `ago_ms` late."""
        self._has_reports = True
        self._reported_since_ms = max([self.time_ms - ago_ms, *(span.end_ms for span in self._reported[-1:])])
        if not self.has_heard_speech:
            self.transcript.speech_began(self._reported_since_ms)

    def report_speech_end(self, ago_ms: float) -> None:
        """Take the framework's word that speech ended, which its voice detector gives `ago_ms` late."""
        start_ms, self._reported_since_ms = self._reported_since_ms, None
        if start_ms is not None and not self.has_heard_speech:
            end_ms = max(start_ms, self.time_ms - ago_ms)
            self.transcript.speech_ended(end_ms)
            self._retell([*self._reported, Span(int(start_ms), int(end_ms))])

    async def keep_time(self, on_tick: Callable[[], Awaitable[None]]) -> None:
        """Keep the clock going while no audio comes, as when the user mutes. It runs until it is cancelled."""
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            await asyncio.sleep(TICK_MS / 1000)
            # After a stall of the event loop, audio is waiting to be read. So a long tick does not count in full.
            self.pass_time(min((clock() - began) * 1000, 3 * TICK_MS))
            await on_tick()

    def pass_time(self, elapsed_ms: float) -> None:
        """Note that this much time has gone by on the wall clock."""
        self._no_audio_ms, self._unfilled_ms = self._no_audio_ms + elapsed_ms, self._unfilled_ms + elapsed_ms
        if self._sample_rate is None:
            self._advance(elapsed_ms)
        elif self._no_audio_ms >= AUDIO_GAP_MS:
            missing, self._unfilled_ms = round(self._unfilled_ms * self._sample_rate / 1000), 0
            self._hear(np.zeros(missing, np.float32), self._sample_rate)

    def _hear(self, samples: np.ndarray, sample_rate: int) -> None:
        length = FRAME_MS * sample_rate // 1000  # A frame at a time, so that each start and end of speech is seen.
        for start in range(0, len(samples), length):
            piece, was_speaking = samples[start : start + length], self._listener.speaking
            self._listener.feed(piece, self._text, sample_rate=sample_rate)
            self._advance(len(piece) * 1000 / sample_rate)
            if self._listener.speaking and not was_speaking:
                self.has_heard_speech = True
                self.transcript.speech_began(self.time_ms)
            elif was_speaking and not self._listener.speaking:
                self.speech_end_ms = self.time_ms - FRAME_MS
                self.transcript.speech_ended(self.speech_end_ms)

    def _advance(self, elapsed_ms: float) -> None:
        self.time_ms += elapsed_ms
        if self._reported and not self.has_heard_speech:
            self._reader.update(self.time_ms, self._text, speaking=False)
        elif self.time_ms - self._began_ms > IDLE_MS and not self.is_in_turn:
            self.next_turn()

    def _read(self) -> None:
        """Show the Endpointer the text in the view that its detector was trained on."""
        is_stable = self._listener.detector.view == "stable"
        text = self.transcript.finals if is_stable else self.transcript.text
        if not (self.has_heard_speech or self._has_reports) and normalize(self.transcript.text) != self._unheard_words:
            # No voice detector heard these words, so the speech is taken to last for as long as new ones arrive.
            self._unheard_words, now_ms = normalize(self.transcript.text), int(self.time_ms)
            self._retell([Span(self._reported[0].start_ms if self._reported else now_ms, now_ms)])
        if text != self._text:
            self._text = text
            self._listener.set_context(self._read_context())
            if self._sample_rate:
                self._listener.feed(b"", text, sample_rate=self._sample_rate)
            self._advance(0)

    def _retell(self, reported: list[Span]) -> None:
        """Tell the text policy the whole turn again, since reports come late and it weighs the true times."""
        self._reported, self.speech_end_ms = reported, reported[-1].end_ms
        self._reader.reset(self._read_context())
        for start_ms, end_ms in reported:
            self._reader.update(start_ms, None, speaking=True)
            self._reader.update(end_ms, None, speaking=False)
        self._advance(0)
