"""The tokens of the comparison form, and how many spoken words they stand for.

Texts are compared token by token, but their differences are counted in words. A plain string is a token that begins
a word. The two other kinds equal the plain string of the same spelling, and differ only in how they are counted.
"""

from collections.abc import Sequence


class Joined(str):
    """A token that continues a word, such as "not" in "don't", or the zeros of "thousand"."""

    __slots__ = ()


class Implied(str):
    """A token that may or may not have been said, such as "point" in "7.30". Its absence is no difference."""

    __slots__ = ()


def begins_word(token: str) -> bool:
    return type(token) is str


def count_words(tokens: Sequence[str]) -> int:
    """How many spoken words the tokens belong to. If they begin in the middle of a word, that word counts too."""
    kinds = list(map(type, tokens))
    return kinds.count(str) + (bool(kinds) and kinds[0] is Joined)


def as_words(tokens: Sequence[str], words: int = 1) -> list[str]:
    """The tokens, marked so that they count as at most that many words."""
    return [*tokens[:words], *map(Joined, tokens[words:])]
