"""Normalise text as detectors read it, and split it into written words. `tracekit.spoken` compares two texts."""

import re
import unicodedata
from collections.abc import Sequence

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_WORD = regex.compile(rf"(?=[{UNSPACED}])\X|[^\s{UNSPACED}]+")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Cs}]")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_IN_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_PUNCTUATION = regex.compile(rf"(?V1)[[\p{{P}}\p{{Cc}}]--']|(?<!{_IN_WORD})'|'(?!{_IN_WORD})")
_ASCII_PUNCTUATION = bytes(32 if c != 39 and _PUNCTUATION.match(chr(c)) else c for c in range(256))
_LOOSE_ASCII_APOSTROPHE = re.compile(r"'(?:(?<![a-z0-9]')|(?![a-z0-9]))")
_STUTTER = re.compile(r"([^\W\d]{1,4})\1{15}")
_SENTENCE_END = regex.compile(r"(?<!\.\s?)\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"'\s]*$", regex.REVERSE)

LOOP_WORDS = 12  # People say "no no no" and read out "0 0 0 0"; they do not go on for this long.


def normalize(text: str, keep_punctuation: bool = False) -> str:
    """The form of a text that detectors read: NFKC, case folded, and no punctuation but apostrophes inside words."""
    if plain := text.isascii():
        text = text.lower()
    else:
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        text = unicodedata.normalize("NFKC", text.casefold()).replace("’", "'").replace("ʼ", "'")
    if not keep_punctuation:
        text = _THOUSANDS.sub("", text)
        if plain:  # For most partials, a lookup table does the same ten times as fast.
            text = text.encode().translate(_ASCII_PUNCTUATION).decode()
            text = _LOOSE_ASCII_APOSTROPHE.sub(" ", text) if "'" in text else text
        else:
            text = _PUNCTUATION.sub(" ", text)
    text = " ".join(text.split())
    # A space left by a Chinese comma would tell a detector that the comma was there.
    return text if plain else _SPACE_IN_UNSPACED.sub("", text)


def split_words(normalized: str) -> list[str]:
    """The words of normalised text. In scripts without spaces a grapheme is a word."""
    return normalized.split() if normalized.isascii() else _WORD.findall(normalized)


def words(text: str) -> list[str]:
    """The normalised words of raw text."""
    return split_words(normalize(text))


def word_ends(text: str) -> list[int]:
    """The offsets at which raw text can be cut between words. Punctuation stays with the word before it."""
    ends: list[int] = []
    for match in _WORD.finditer(text):
        if match[0].isalnum() or normalize(match[0]):
            ends.append(match.end())
        elif ends:
            ends[-1] = match.end()
    return ends


def join(first: str, second: str) -> str:
    """Join two parts of a turn, with a space between them unless the script is written without spaces."""
    first, second = first.rstrip(), second.lstrip()
    unspaced = _SPACE_IN_UNSPACED.match(f" {second[:1]}") is not None
    return first + second if unspaced or not first or not second else f"{first} {second}"


def shared_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the common prefix of two sequences."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def is_looping(said: Sequence[str]) -> bool:
    """Whether a recognizer is stuck in a loop.

    It is if three or more repeats of a phrase fill `LOOP_WORDS` words, or if a word repeats a syllable 16 times.
    """
    if any(len(word) >= 16 and _STUTTER.search(word) for word in said):
        return True
    # The shortest loop repeats two thirds of its words, so most texts are ruled out by counting their repeated triples.
    if (
        len(said) < LOOP_WORDS
        or len(said) - len(set(zip(said, said[1:], said[2:], strict=False))) < LOOP_WORDS * 2 // 3
    ):
        return False
    for period in range(1, min(len(said) // 3, 20) + 1):
        repeated, needed = 0, max(2 * period, LOOP_WORDS - period)
        for word, earlier in zip(said[period:], said, strict=False):
            repeated = repeated + 1 if word == earlier else 0
            if repeated >= needed:
                return True
    return False


def ends_sentence(raw: str) -> bool:
    """Whether raw text ends with a full stop, question mark or the like. An ellipsis does not count."""
    return _SENTENCE_END.search(raw[-16:]) is not None
