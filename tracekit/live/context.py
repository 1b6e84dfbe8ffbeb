"""An app's chat history as the messages that a detector reads."""

from collections.abc import Iterable, Mapping
from typing import Any

from tracekit.traces import Message, message_text

Context = str | Iterable[Any] | None
UNSPOKEN_ROLES = ("tool", "function", "developer")  # A detector would take their text for the agent's last line.


def spoken_messages(context: Context) -> tuple[Message, ...]:
    """The messages that have text, without the results of tools.

    Args:
        context: The agent's last line, or messages with a `role` and a `content`, as mappings or objects.
    """
    if isinstance(context, str):
        return (Message("assistant", context),)
    messages = (Message(_field(item, "role"), message_text(_field(item, "content"))) for item in context or ())
    return tuple(each for each in messages if each.role and each.role not in UNSPOKEN_ROLES and each.content.strip())


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
