"""Turn spelled numbers into digits, so that "fourteen oh eight" and "one thousand four hundred and eight" are 1408."""

from collections.abc import Sequence
from typing import NamedTuple

from tracekit.spoken.number_words import NumberWords
from tracekit.spoken.tokens import as_words, begins_word

LONGEST_NUMBER_WORD = 80  # Letters. German writes every number below a million as one word.


class _Part(NamedTuple):
    """One of the amounts that add up to a number, such as the 400 in 1408."""

    value: int
    room: int  # What follows is added only if it is smaller than this.
    end: int  # The index of the token after it.


def split_number_word(word: str, known: NumberWords) -> list[str] | None:
    """The parts of a number that is written as one word, such as "zweihundertdrei", or None for any other word."""
    if word in known.vocabulary:
        return [word]
    if len(word) > LONGEST_NUMBER_WORD:
        return None
    splits: dict[int, list[str]] = {0: []}  # The fewest parts that make up each prefix of the word.
    for start in range(len(word)):
        for end in range(start + 1, len(word) + 1) if start in splits else ():
            if word[start:end] in known.vocabulary and (end not in splits or len(splits[end]) > len(splits[start]) + 1):
                splits[end] = [*splits[start], word[start:end]]
    parts = splits.get(len(word))
    return parts if parts and parts[-1] not in known.links else None


def _phrase_at(tokens: Sequence[str], start: int, known: NumberWords) -> tuple[int, bool, int] | None:
    """The value of the longest number phrase that begins at `start`, whether it is a scale, and where it ends."""
    if start < len(tokens) and tokens[start] in known.first_tokens:
        for end in range(min(len(tokens), start + known.longest), start, -1):
            if (phrase := tuple(tokens[start:end])) in known.scales:
                return known.scales[phrase], True, end
            if phrase in known.values:
                return known.values[phrase], False, end
    return None


def _is_digit_at(tokens: Sequence[str], start: int, known: NumberWords) -> bool:
    found = _phrase_at(tokens, start, known)
    return found is not None and found[0] < 10


def _read_number(tokens: Sequence[str], start: int, known: NumberWords) -> list[_Part]:
    """The parts of the longest number that begins at `start`. There are none if no number begins there."""
    parts: list[_Part] = []
    while True:
        index = parts[-1].end if parts else start
        is_linked = bool(parts) and parts[-1].room > 1 and index < len(tokens) and tokens[index] in known.links
        if not (found := _phrase_at(tokens, index + is_linked, known)):
            return parts
        value, is_scale, end = found
        if is_scale:
            room, larger = value, [part for part in parts if part.room >= value]
            if len(larger) < len(parts):
                value *= sum(part.value for part in parts[len(larger) :])
            if parts and not value:
                return parts
        else:
            room, larger = 10 ** (len(str(value)) - 1) if value >= 100 else 0, parts
        if larger and not 0 < value < larger[-1].room:  # Another number begins, as in "two hundred three hundred".
            return larger
        if known.language == "en" and larger and value < 10 and not is_linked and _is_digit_at(tokens, end, known):
            return larger  # Digits are being read out, as in "eight hundred five five five".
        parts = [*larger, _Part(value, room, end)]


def to_digits(tokens: Sequence[str], known: NumberWords) -> list[str]:
    """Replace each spelled number by its digits. They count as no more words than were spoken."""
    read: list[str] = []
    done = 0
    for start in [index for index, token in enumerate(tokens) if token in known.first_tokens]:
        if start < done or not (parts := _read_number(tokens, start, known)):
            continue
        read += tokens[done:start]
        digits, done = str(sum(part.value for part in parts)), parts[-1].end
        words, before = sum(map(begins_word, tokens[start:done])), read[-1] if read else ""
        if (first := _phrase_at(tokens, start, known)) and first[1]:  # The number begins with a scale.
            if before.isdecimal():  # "25 million"
                digits = digits[1:]
            elif before == "a" and known.language == "en":
                words += begins_word(read.pop())
        # Each digit of a phone number is a word, even where they are written without spaces.
        read += as_words(digits, max(words, before.isdecimal()))
    return [*read, *tokens[done:]]
