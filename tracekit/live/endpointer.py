"""The live Endpointer: a trained detector and its policy, as `score` measured them."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Self

from tracekit.detectors.text_models import NextTokenModel, Question
from tracekit.errors import TracekitError, one_line, require_range
from tracekit.live.patience import Patience
from tracekit.live.shared import Stream, load_detector
from tracekit.models.prompts import agent_line
from tracekit.policy import Policy, Trigger, next_poll_ms
from tracekit.text import normalize
from tracekit.traces import Message
from tracekit.util.files import PathLike
from tracekit.util.progress import log

Context = str | Sequence[Message | Mapping[str, str]]
WAIT_MS = 1000


@dataclass(frozen=True, slots=True)
class Decision:
    ended: bool
    reason: str | None  # "detector", "timeout", or None while the turn goes on.
    probability: float | None  # For the newest text; None until the model has answered.


class Endpointer:
    """Follows one speaker. Make one for each stream: those loaded from one folder share the model."""

    def __init__(
        self, detector: NextTokenModel, policy: Policy | None = None, poll_ms: int = 0, wait_ms: float = WAIT_MS
    ) -> None:
        require_range("poll_ms", poll_ms, 0)
        require_range("wait_ms", wait_ms, 0, 3_600_000)
        self.detector, self.policy = detector, policy or detector.card.policy or Policy()
        self._poll_ms, self._wait_ms, self._stream = poll_ms, wait_ms, Stream(detector)
        self._answer: Future[float] | None = None
        self.reset()

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        base_model: Any = None,
        policy: Policy | None = None,
        poll_ms: int = 0,
        wait_ms: float = WAIT_MS,
        threads: int = 1,
    ) -> Self:
        """Load a folder that `train` or `export --onnx` wrote.

        `base_model` is a loaded transformers or PEFT model whose weights the adapter borrows; it is not changed.
        `wait_ms` is the longest that an update waits for the model. `threads` is for ONNX detectors.
        """
        return cls(load_detector(path, base_model, threads), policy, poll_ms, wait_ms)

    def fork(self, *, poll_ms: int | None = None, wait_ms: float | None = None) -> Self:
        """An Endpointer for another stream, on the same model and policy."""
        poll_ms = self._poll_ms if poll_ms is None else poll_ms
        wait_ms = self._wait_ms if wait_ms is None else wait_ms
        return type(self)(self.detector, self.policy, poll_ms, wait_ms)

    def reset(self, context: Context = ()) -> None:
        """Start the next turn. `context` is the earlier messages, or just the agent's last line."""
        if isinstance(context, str):
            context = [Message("assistant", context)]
        self._agent = agent_line([Message(m["role"], m["content"]) if isinstance(m, Mapping) else m for m in context])
        self._trigger, self._patience = Trigger(self.policy), Patience(self._wait_ms)
        self._text, self._polled_ms = "", float("-inf")
        self._change_question(None, None)

    def update(self, time_ms: float, text: str | None, speaking: bool) -> Decision:
        """Call on every audio frame, with the whole turn so far and whether the voice detector hears speech."""
        answer, patience_s = self._observe(time_ms, text, speaking)
        if answer:
            wait([answer], patience_s)
        return self._decide(answer)

    async def update_async(self, time_ms: float, text: str | None, speaking: bool) -> Decision:
        """`update` for an event loop, which it never blocks. Calls may overlap: each decides on the newest state."""
        answer, patience_s = self._observe(time_ms, text, speaking)
        if answer:
            answered = asyncio.wrap_future(answer)
            # Marks a failure as seen, since `_decide` logs it.
            answered.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([answered], timeout=patience_s)
        return self._decide(answer)

    def _change_question(self, question: Question | None, due_ms: float | None) -> None:
        if self._answer:
            self._answer.cancel()
        self._question, self._due_ms, self._answer = question, due_ms, None
        self._probability: float | None = None

    def _observe(self, time_ms: float, text: str | None, speaking: bool) -> tuple[Future[float] | None, float]:
        """Take in the update. Returns the answer that it has asked for, if any, and how long it may wait for it."""
        if self._trigger.reason:
            return None, 0
        if not time_ms >= self._trigger.time_ms:
            raise TracekitError(f"time_ms went from {self._trigger.time_ms} to {time_ms}. Call reset() between turns.")
        self._trigger.hear(time_ms, speaking)
        if text and text != self._text:
            self._text, question = text, self.detector.question(text, self._agent)
            if question != self._question and normalize(question[0]):
                due_ms = max(next_poll_ms(time_ms, self._poll_ms), self._polled_ms + self._poll_ms)
                self._change_question(question, due_ms if self._due_ms is None else self._due_ms)
        patience_s = self._patience.begin(time_ms, self.policy.timeout_ms - self._trigger.quiet_ms)
        if self._question and self._due_ms is not None and time_ms >= self._due_ms:
            self._polled_ms, self._due_ms = time_ms - time_ms % (self._poll_ms or 1), None
            self._answer = self._stream.ask(self._question)
            return self._answer, patience_s
        return None, 0

    def _decide(self, awaited: Future[float] | None) -> Decision:
        if awaited:
            self._patience.end()
            if awaited is self._answer and not awaited.done() and self._wait_ms:
                log.warning("The end-of-turn detector is slow. Until it answers, only the timeout can end the turn.")
        if self._answer and self._answer.done() and not self._trigger.reason:
            answer, self._answer = self._answer, None
            if error := answer.exception():
                log.error("The end-of-turn detector failed, so the timeout will end the turn (%s).", one_line(error))
            else:
                self._probability = answer.result()
        reason = self._trigger.decide(self._probability)
        return Decision(reason is not None, reason, self._probability)
