"""The one prompt builder, for labelling, training, scoring and the live Endpointer."""

import re
from collections.abc import Sequence

from tracekit.errors import TracekitError
from tracekit.traces import Message

# These end with the text, so that the partials of a turn are prefixes of one another and share their work.
YES_NO_PROMPT = "Has the speaker finished? Answer yes or no.\nSpeaker: {text}"
DECISION_PROMPT = "Is the user's turn done?\n{context}\nuser: {text}"
YES, NO = " yes", " no"

_SLOT = re.compile(r"\{(text|context|agent)\}")


def check_template(template: str) -> None:
    if template.count("{text}") != 1:
        raise TracekitError("A prompt needs {text} exactly once. It may also hold {context} or {agent}.")


def reads_context(template: str) -> bool:
    return "{context}" in template or "{agent}" in template


def agent_line(context: Sequence[Message]) -> str:
    """What the other side said last."""
    return next(
        (" ".join(m.content.split()) for m in reversed(context) if m.role.strip().lower() not in ("user", "system")), ""
    )


def fill(template: str, text: str, agent: str = "") -> str:
    """`{agent}` is the agent's last line, and `{context}` is "agent: " and that line, or nothing."""
    slots = {"text": text, "agent": agent, "context": agent and f"agent: {agent}"}
    return _SLOT.sub(lambda slot: slots[slot[1]], template)
