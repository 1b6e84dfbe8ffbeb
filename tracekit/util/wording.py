"""Counts in messages, with the words that agree with them."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """For example "1 turn", "1,200 turns" or "2 turns were". The default plural is the singular with an s."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
