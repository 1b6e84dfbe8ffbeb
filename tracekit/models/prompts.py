"""The one prompt builder, for labelling, training, scoring and the live Endpointer."""

import re
from collections.abc import Sequence

from tracekit.errors import TracekitError
from tracekit.traces import Message

# The text comes late in these, so that the partials of a turn are prefixes of one another and share their work.
YES_NO_PROMPT = "Has the speaker finished? Answer yes or no.\n{question}Speaker: {text}{digits}"
DECISION_PROMPT = "Is the user's turn done?\n{context}\nuser: {text}"
YES, NO = " yes", " no"

QUESTION_CHARS = 120  # An agent's question comes last, and reading all of a long line would only cost time.

_SLOT = re.compile(r"\{(text|context|agent|question|digits)\}")
_UNITS = ("zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_DIGITS_IN = {**dict.fromkeys(_UNITS, 1), **dict.fromkeys(_TEENS + _TENS, 2), "double": 1, "triple": 2}
_COUNTED_WORDS = 20


def check_template(template: str) -> None:
    if template.count("{text}") != 1:
        raise TracekitError(
            "A prompt needs {text} exactly once. It may also hold {question}, {context}, {agent} or {digits}."
        )


def reads_context(template: str) -> bool:
    return any(slot in ("context", "agent", "question") for slot in _SLOT.findall(template))


def agent_line(context: Sequence[Message]) -> str:
    """What the other side said last."""
    return next(
        (" ".join(m.content.split()) for m in reversed(context) if m.role.strip().lower() not in ("user", "system")), ""
    )


def digits_at_end(text: str) -> int:
    """How many digits the text ends with, in figures or in English words. Small models are poor at counting them."""
    count, following = 0, ""
    for word in reversed(text.rsplit(" ", _COUNTED_WORDS)[-_COUNTED_WORDS:]):
        if not word.isdecimal() and word not in _DIGITS_IN:
            break
        count += _DIGITS_IN.get(word, len(word)) - (word in _TENS and following in _UNITS[2:])
        following = word
    return count


def fill(template: str, text: str, agent: str = "") -> str:
    """Fill the template's slots. Those for the agent's line and for the count of digits are empty if there is none."""
    digits = digits_at_end(text) if "{digits}" in template else 0
    slots = {
        "text": text,
        "agent": agent,
        "context": agent and f"agent: {agent}",
        "question": agent and f"Agent: {agent[-QUESTION_CHARS:]}\n",
        "digits": f" #{digits}" if digits > 1 else "",
    }
    return _SLOT.sub(lambda slot: slots[slot[1]], template)
