"""A tracekit detector as a LiveKit Agents turn detector.

session = AgentSession(stt=..., vad=..., turn_handling=TurnDetector("run/detector").turn_handling())
"""

import math
from pathlib import Path
from typing import Any

from tracekit.live.endpointer import Endpointer
from tracekit.traces import Message
from tracekit.util.files import PathLike


class TurnDetector:
    """LiveKit asks after each final transcript. It then waits `min_delay` if we are sure, else `max_delay`.

    It gives neither the audio nor the turn's timing, so this goes by the text model and the two-step policy.
    """

    provider = "tracekit"

    def __init__(self, detector: PathLike | Endpointer) -> None:
        self._endpointer = detector.fork() if isinstance(detector, Endpointer) else Endpointer.load(detector)
        self.model = Path(self._endpointer.detector.name).name
        self._policy = self._endpointer.two_step_policy

    def turn_handling(self) -> dict[str, Any]:
        """`AgentSession`'s `turn_handling`: this detector, with its policy's delay and timeout."""
        policy = self._policy
        delays = {"min_delay": min(policy.delay_ms, policy.timeout_ms) / 1000, "max_delay": policy.timeout_ms / 1000}
        return {"turn_detection": self, "endpointing": delays}

    async def supports_language(self, language: str | None) -> bool:
        return True  # Told no, LiveKit would end every turn after the short delay.

    async def unlikely_threshold(self, language: str | None) -> float:
        # LiveKit takes the short delay at the threshold, and a policy only above it.
        return math.nextafter(self._policy.threshold, 2)

    async def predict_end_of_turn(self, chat_ctx: Any, *, timeout: float | None = None) -> float:
        """0 where the model fails or is slow: after an exception LiveKit would take the short delay."""
        messages = [Message(item.role, item.text_content or "") for item in chat_ctx.items if item.type == "message"]
        if not messages or messages[-1].role != "user":
            return 0.0
        # LiveKit counts its timeout from the end of speech, which is already some way back.
        wait_ms = min(self._policy.timeout_ms / 2, math.inf if timeout is None else timeout * 1000)
        endpointer = self._endpointer.fork(wait_ms=wait_ms, poll_ms=0)
        endpointer.reset(messages[:-1])
        return (await endpointer.update_async(0, messages[-1].content, speaking=True)).probability or 0.0
