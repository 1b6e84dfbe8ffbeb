"""Turn raw text into its comparison form: tokens that are equal wherever the same words were spoken."""

import re
from functools import cache, lru_cache

import regex

from tracekit.languages import language_code
from tracekit.spoken import english
from tracekit.spoken.number_words import number_words
from tracekit.spoken.numbers import split_number_word, to_digits
from tracekit.spoken.scripts import fold, likely_language, split_unspaced
from tracekit.spoken.symbols import IMPLIED, SYMBOL_OF, SYMBOLS, in_spoken_order, with_percent_signs, write_out
from tracekit.spoken.tokens import Implied, as_words
from tracekit.text import UNSPACED

CHUNK_CHARS = 300  # Long texts are read in chunks of about this size, which the partials of a turn mostly share.
_TOKENS_KEPT = 300_000  # Bounds the memory of a `_Reader`.
_GAP_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])\s+(?=[{UNSPACED}])")
_CHUNK_END = regex.compile(rf"(?<=\s)(\S+)\s(?=(\S+)\s)|(?=[{UNSPACED}])(?!\p{{M}})(\X)(?=(?=[{UNSPACED}])(\X).)")
_LETTERS = r"[\p{L}\p{M}\p{Nl}\p{No}]+"
_WORD_OR_DIGIT = regex.compile(rf"\d|{_LETTERS}(?:'{_LETTERS})*")
_ENDING_OF_DIGITS = re.compile(r"(?<=\d)(?:st|nd|rd|th|'?s)\b")  # "21st" and "the 80s"
_ENDING_IN_OTHER_LANGUAGES = re.compile(r"(?<=\d)[-']?([a-zа-я]{1,3})\b")  # "1er" and "3-й"


class _Reader(dict[str, tuple[str, ...]]):
    """Reads the texts of one language. As a dictionary, it keeps the tokens of each piece between two spaces."""

    def __init__(self, language: str) -> None:
        self._language, self._numbers = language, number_words(language)
        self._in_context = english.CONTEXT_WORDS if language == "en" else frozenset()
        self._changing = self._numbers.first_tokens | self._in_context | {"cent"}
        self._tokens_kept = 0

    def __missing__(self, piece: str) -> tuple[str, ...]:
        word = piece.rstrip(".,?!")
        # Most pieces are one plain word, for which the rules on symbols and scripts can be skipped.
        tokens = self._word_tokens(word.lower()) if word.isascii() and word.isalpha() else self._piece_tokens(piece)
        self._tokens_kept += len(tokens) + 1
        if self._tokens_kept > _TOKENS_KEPT:
            self.clear()
            self._tokens_kept = 0
        self[piece] = tuple(tokens)
        return self[piece]

    def _piece_tokens(self, piece: str) -> list[str]:
        text = fold(piece.replace(IMPLIED, " "), self._language)
        if self._language == "en":
            text = _ENDING_OF_DIGITS.sub(lambda ending: f" {IMPLIED}s " if ending[0].endswith("s") else " ", text)
        else:
            text = _ENDING_IN_OTHER_LANGUAGES.sub(rf" {IMPLIED}\1 ", text)
        tokens: list[str] = []
        for part in write_out(text, self._numbers.point):
            if part.startswith(IMPLIED):
                tokens.append(Implied(part[1:]))
            elif part in SYMBOLS:
                tokens.append(part)
            else:
                for word in _WORD_OR_DIGIT.findall(part):
                    tokens += self._word_tokens(word)
        return tokens

    def _word_tokens(self, word: str) -> list[str]:
        if word.isdecimal():
            return [str(int(word))]  # The digits of every script become 0 to 9.
        if word in SYMBOL_OF:
            return [SYMBOL_OF[word]]
        if (tokens := split_unspaced(word)) != [word]:
            return tokens
        if self._language == "en":
            return english.respell(word)
        word = word.replace("'", "")
        return as_words(split_number_word(word, self._numbers) or [word])

    def read(self, text: str) -> list[str]:
        tokens = [token for piece in text.split() for token in self[piece]]
        if self._changing.isdisjoint(tokens):
            return tokens
        tokens = with_percent_signs(tokens)
        if not self._numbers.first_tokens.isdisjoint(tokens):
            tokens = to_digits(tokens, self._numbers)
        return tokens if self._in_context.isdisjoint(tokens) else english.read_in_context(tokens)

    def chunk_length(self, text: str) -> int:
        """The first place after `CHUNK_CHARS` where the text reads the same when it is cut in two, or 0."""
        return next((match.end() for match in _CHUNK_END.finditer(text, CHUNK_CHARS) if self._can_cut(match)), 0)

    def _can_cut(self, match: "regex.Match[str]") -> bool:
        before, after = (self[piece] for piece in match.groups() if piece)
        neighbours = {*before[-1:], *after[:1]}
        return bool(before and after) and not (neighbours & self._changing or neighbours & self._numbers.vocabulary)


_reader = cache(_Reader)


@lru_cache(maxsize=512)
def _first_chunk(text: str, language: str) -> tuple[int, list[str]]:
    """The length of the text's first chunk, and its tokens."""
    length = _reader(language).chunk_length(text)
    return length, _reader(language).read(text[:length])


@lru_cache(maxsize=1024)
def _known_language(name: str | None) -> str | None:
    """The code of a language, or None for a word such as "multi" that names none."""
    code = language_code(name) or ""
    code = {"tl": "fil", "nb": "no"}.get(code, code)
    return code if 0 < len(code) <= 3 and code not in ("und", "mul") else None


def spoken_form(raw: str, language: str | None = None) -> list[str]:
    """The comparison form of a text, which `distance`, `lag`, `word_errors` and `count_words` take.

    Args:
        raw: The text as a recognizer or a person wrote it. Normalised text has lost its sound tags' brackets.
        language: Its language, which decides how numbers are spelled. By default it is guessed from the script.
    """
    return _spoken_form(raw, language).copy()


@lru_cache(maxsize=128)  # Several steps read the same final, and a partial is often read twice.
def _spoken_form(raw: str, language: str | None) -> list[str]:
    text = in_spoken_order(raw)
    language = _known_language(language) or likely_language(text)
    if not text.isascii():
        text = _GAP_IN_UNSPACED.sub("", text)
    return _read_in_chunks(text, language) if len(text) > 2 * CHUNK_CHARS else _reader(language).read(text)


def _read_in_chunks(text: str, language: str) -> list[str]:
    tokens: list[str] = []
    start, window = 0, 2 * CHUNK_CHARS
    while start + window < len(text):
        length, chunk = _first_chunk(text[start : start + window], language)
        tokens += chunk
        start, window = start + length, 2 * CHUNK_CHARS if length else 2 * window
    return tokens + _reader(language).read(text[start:])
