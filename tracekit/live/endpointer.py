"""The live Endpointer: a saved detector, deciding as `score` measured it."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any, Self

from tracekit.audio.decoding import SAMPLE_RATE
from tracekit.audio.vad import FRAME_MS
from tracekit.detectors.detector import Detector
from tracekit.errors import TracekitError, require_range
from tracekit.languages import language_code
from tracekit.live.audio_stream import AudioStream, to_float
from tracekit.live.context import Context, spoken_messages
from tracekit.live.member_stream import MemberStream
from tracekit.live.shared_models import load_shared
from tracekit.live.turn_state import Decision, TurnState
from tracekit.live.wait_budget import WaitBudget
from tracekit.policy import Policy
from tracekit.util.files import PathLike

Waits = Iterator[tuple[list[Future[float]], float]]  # Answers, and the seconds for which they may be waited for.


class Endpointer:
    """Follows one speaker. Make one for each stream, with `load` or `fork`: they share the models.

    Call `reset` at the start of each turn, and then either `feed` with the audio or `update` without it.
    """

    _is_binding = True

    def __init__(
        self,
        detector: Detector,
        policy: Policy | None = None,
        poll_ms: int | None = None,
        wait_ms: float | None = None,
        language: str | None = None,
    ) -> None:
        require_range("poll_ms", poll_ms, 0)
        require_range("wait_ms", wait_ms, 0, 3_600_000)
        self.detector, self._given, self._language = detector, policy, language_code(language)
        self._poll_ms, self._wait_ms = detector.conditions.poll_ms if poll_ms is None else poll_ms, wait_ms
        model_ms = detector.conditions.model_ms
        self._streams = [MemberStream(each, self._poll_ms, model_ms.get(each.name, 0)) for each in detector.members]
        self.reset()

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        base_model: Any = None,
        policy: Policy | None = None,
        poll_ms: int | None = None,
        wait_ms: float | None = None,
        threads: int = 1,
        language: str | None = None,
    ) -> Self:
        """Load a detector.

        Args:
            path: A folder that `train`, `tune` or `export --onnx` wrote, or a Hugging Face repository that holds one.
            base_model: A loaded transformers or PEFT model whose weights the adapter borrows. It is not changed.
            policy: A policy to use in place of the saved ones.
            poll_ms: Ask the text model at most once in each such interval. The default is what it was tuned for.
            wait_ms: The longest that one call waits for a model. With 0, no call ever waits. By default, a live
                stream waits up to 50 ms, and one that is fed faster than real time waits up to a second.
            threads: The threads of an ONNX language model.
            language: The speaker's language, for a detector that was tuned by language.
        """
        return cls(load_shared(path, base_model, threads), policy, poll_ms, wait_ms, language)

    def fork(self, *, poll_ms: int | None = None, wait_ms: float | None = None, language: str | None = None) -> Self:
        """An Endpointer for another stream, on the same models and policy. The arguments are those of `load`."""
        poll_ms = self._poll_ms if poll_ms is None else poll_ms
        wait_ms = self._wait_ms if wait_ms is None else wait_ms
        return type(self)(self.detector, self._given, poll_ms, wait_ms, language or self._language)

    @property
    def policy(self) -> Policy:
        """The policy for the inputs that this turn has had. Before any audio, that is the text policy."""
        return self._turn.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        """Takes the place of the saved policies."""
        self._given = self._turn.given_policy = policy

    @property
    def answers(self) -> dict[str, float | None]:
        """By member, its probability for the newest text or the present silence, or None if it has not answered."""
        return {stream.member.name: stream.probability for stream in self._streams}

    @property
    def speaking(self) -> bool:
        """Whether the newest frame held speech."""
        return self._turn.speaking

    def reset(self, context: Context = (), language: str | None = None) -> None:
        """Start the next turn.

        Args:
            context: The earlier messages as `{role, content}`, or just the agent's last line. Content may be text, a
                list of parts, None or missing. The results of tools are left out.
            language: This turn's language, if it is not the one given to `load`.
        """
        messages = spoken_messages(context)
        for stream in self._streams:
            stream.reset()
        self._turn = TurnState(
            self.detector, self._streams, messages, language_code(language) or self._language, self._given
        )
        self._wait_budget = WaitBudget(self._wait_ms)
        self._audio: AudioStream | None = None
        self._texts: deque[tuple[int, str]] = deque()  # Texts that came later than the last whole frame, with times.
        self._fed_text = ""

    def feed(self, samples: Any, text: str | None = None, *, sample_rate: int = SAMPLE_RATE) -> Decision:
        """Take the next piece of audio. Time is kept by the samples, and speech is found as it is in `replay`.

        Args:
            samples: Mono audio of any length: floats from -1 to 1, int16, or the bytes of int16.
            text: The whole turn's text so far. It counts as having arrived at the end of these samples.
            sample_rate: Of the samples. It must stay the same through a turn.
        """
        return self._wait_for(self._feed(samples, text, sample_rate))

    async def feed_async(self, samples: Any, text: str | None = None, *, sample_rate: int = SAMPLE_RATE) -> Decision:
        """`feed` for an event loop, which runs on while a model is asked. Await each call before the next."""
        return await self._await(self._feed(samples, text, sample_rate))

    def update(self, time_ms: float, text: str | None, speaking: bool) -> Decision:
        """Decide without audio, by the text policy. Call it on every audio frame.

        Args:
            time_ms: From any origin. It must not run backwards within a turn.
            text: The whole turn's text so far.
            speaking: Whether your voice detector hears speech.
        """
        return self._wait_for(self._update(time_ms, text, speaking))

    async def update_async(self, time_ms: float, text: str | None, speaking: bool) -> Decision:
        """`update` for an event loop, which it never blocks. Calls may overlap: each decides on the newest state."""
        return await self._await(self._update(time_ms, text, speaking))

    def _wait_for(self, waits: Waits) -> Decision:
        for answers, seconds in waits:
            wait(answers, seconds)
        return self._turn.decision

    async def _await(self, waits: Waits) -> Decision:
        for answers, seconds in waits:
            futures = list(map(asyncio.wrap_future, answers))
            for future in futures:  # Marks a failure as seen, since the member's stream logs it.
                future.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait(futures, timeout=seconds)
        return self._turn.decision

    def _update(self, time_ms: float, text: str | None, speaking: bool) -> Waits:
        if self._turn.has_ended:
            return
        if self._audio:
            raise TracekitError("This turn has had audio through feed(). Call reset() before update().")
        if not time_ms >= self._turn.time_ms:
            raise TracekitError(f"time_ms went from {self._turn.time_ms} to {time_ms}. Call reset() between turns.")
        yield from self._step(time_ms, text, speaking)

    def _feed(self, samples: Any, text: str | None, sample_rate: int) -> Waits:
        turn, audio = self._turn, self._audio_stream(sample_rate)
        if turn.has_ended:
            return
        audio.add(to_float(samples))
        if text and text != self._fed_text:
            self._texts.append((audio.fed_ms, text))
            self._fed_text = text
        for start_ms, speaking in audio.frames():
            # Within a frame the probability changes only at a few known times. Deciding at the first and the last
            # millisecond of each stretch between them gives exactly what `score` computes.
            time_ms: float = start_ms
            while time_ms < start_ms + FRAME_MS:
                arrived = None
                while self._texts and self._texts[0][0] <= time_ms:
                    arrived = self._texts.popleft()[1]
                yield from self._step(time_ms, arrived, speaking)
                time_ms = min(start_ms + FRAME_MS, turn.next_event_ms(), self._texts[0][0] if self._texts else math.inf)
                if not speaking and not turn.has_ended:
                    yield from self._step(time_ms - 1, None, speaking)
                if turn.has_ended:
                    return

    def _audio_stream(self, sample_rate: int) -> AudioStream:
        if self._audio is None:
            if self._turn.time_ms > -math.inf:
                raise TracekitError("This turn began with update(). Call reset() before feed().")
            self._audio = AudioStream(sample_rate)
            self._turn.read_audio = self._audio.snapshot
        if sample_rate != self._audio.sample_rate:
            raise TracekitError(
                f"sample_rate went from {self._audio.sample_rate} to {sample_rate}. Call reset() first."
            )
        return self._audio

    def _step(self, time_ms: float, text: str | None, speaking: bool) -> Waits:
        """Observe, yield the open answers if the caller has time to wait for them, and decide."""
        turn, wait_budget = self._turn, self._wait_budget
        has_asked = turn.observe(time_ms, text, speaking)
        seconds = wait_budget.begin(time_ms, turn.policy.timeout_ms - (turn.quiet_ms or 0), has_asked)
        if seconds and (answers := turn.open_answers()):
            yield answers, seconds
            wait_budget.end()
        self._turn.decide(self._is_binding)


class AdvisoryEndpointer(Endpointer):
    """Says at each moment whether it would end the turn, and goes on listening.

    A framework cannot always end a turn at once, and meanwhile the speaker may resume or the text may change.
    """

    _is_binding = False

    @classmethod
    def like(cls, other: Endpointer) -> Self:
        """One with the other's models and settings. It never waits for a model, so it never blocks an event loop."""
        return cls(other.detector, other._given, other._poll_ms, 0, other._language)

    @property
    def would_end(self) -> bool:
        """Whether it would end the turn, having weighed the newest text."""
        return self._turn.decision.ended and not self._texts

    def set_context(self, context: Context) -> None:
        """Replace the turn's context, from the next text on. The agent speaks after the `reset` that began the turn."""
        self._turn.context = spoken_messages(context)
