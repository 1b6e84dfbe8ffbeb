"""Align two texts in comparison form, and count the spoken words in which they differ."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein, Prefix

from tracekit.spoken.tokens import Implied, Joined, as_words, begins_word, count_words

STRETCH_WORDS = 12  # About the last five seconds of speech. Revisions before them do not count toward a distance.
_SURE_MATCH_TOKENS = 6  # No compound reaches across this many equal tokens.
# A long partial is first aligned up to a checkpoint, which many partials of its turn share.
_CHECKPOINT_TOKENS = 64
_LOOKAHEAD_TOKENS = 32

Tokens = Sequence[str]


class Lag(NamedTuple):
    """The distance from a partial to its final, as the sum of two parts."""

    missing: int  # Words of the final that are not there yet.
    revised: int  # Words that the final changes or takes back.

    @property
    def words(self) -> int:
        return self.missing + self.revised


def _parts_of_compounds(tokens: Tokens, other: Tokens) -> Iterator[tuple[str, Tokens]]:
    """Each of the tokens that `other` writes as several, with those parts."""
    letters, index_at = "".join(other), None
    for token in tokens:
        if token not in letters or len(token) == 1 or letters.count(token) == other.count(token):
            continue
        start = letters.find(token)
        while start >= 0:
            index_at = index_at or {offset: i for i, offset in enumerate(accumulate(map(len, other), initial=0))}
            first, end = index_at.get(start), index_at.get(start + len(token))
            if first is not None and end is not None and end - first > 1:
                yield token, [str(part) for part in other[first:end]]
                break
            start = letters.find(token, start + 1)


def _with_same_breaks(first: Tokens, second: Tokens) -> tuple[Tokens, Tokens]:
    """Both texts, with "email" split in two if either of them has "e-mail"."""
    same = Prefix.similarity(first, second)
    rest, other_rest = first[same:], second[same:]
    parts = dict([*_parts_of_compounds(rest, other_rest), *_parts_of_compounds(other_rest, rest)])
    if not parts:
        return first, second

    def split(token: str) -> list[str]:
        if token not in parts or isinstance(token, Implied):
            return [token]
        return as_words([str(piece) for part in parts[token] for piece in split(part)], begins_word(token))

    return [part for token in first for part in split(token)], [part for token in second for part in split(token)]


def _without_unsaid(tokens: Tokens, other: Tokens) -> Tokens:
    """The tokens without the implied words that the other text lacks, which would only mislead the alignment."""
    if Implied not in map(type, tokens):
        return tokens
    said = {token for token in other if not isinstance(token, Implied)}
    return [token for token in tokens if not isinstance(token, Implied) or token in said]


def _count_differences(said: Tokens, final: Tokens) -> Lag:
    """Count each run of differing tokens as the words that it touches, on the side where it touches more."""
    runs: list[list[int]] = []
    for tag, start, end, final_start, final_end in Levenshtein.opcodes(said, final).as_list():
        if tag == "equal":
            continue
        if runs and (runs[-1][3] == final_start or set(map(type, final[runs[-1][3] : final_start + 1])) == {Joined}):
            runs[-1][1::2] = end, final_end  # This run and the last one are neighbours, or lie in one word.
        else:
            runs.append([start, end, final_start, final_end])
    missing = revised = 0
    for start, end, final_start, final_end in runs:
        taken_back = count_words(said[start:end])
        revised += taken_back
        missing += max(0, count_words(final[final_start:final_end]) - taken_back)
    return Lag(missing, revised)


def _place_in(whole: Tokens, said: Tokens, index: int) -> int:
    """Where `said[index]` lies in `whole`, when `said` is aligned with the prefix of `whole` that it is closest to.

    An alignment with all of `whole` could match the end of an early partial to a later repeat of the same phrase.
    """
    if not (edits := Levenshtein.distance(said, whole[: len(said)], score_hint=16)):
        return index
    # The closest prefix is within `edits` tokens of this length. Padding that matches nothing costs the same
    # wherever that prefix ends, so the rest of `whole` is free.
    padded, prefix = [*said, *[""] * (2 * edits)], whole[: len(said) + edits]
    steps = Levenshtein.editops(padded, prefix, score_hint=3 * edits).as_opcodes()
    step = next(step for step in map(steps.__getitem__, reversed(range(len(steps)))) if step.src_start <= index)
    return min(step.dest_start + index - step.src_start, step.dest_end)


_remembered_place_in = lru_cache(maxsize=4)(_place_in)


def _last_stretch(said: Tokens, whole: Tokens, words: int) -> tuple[Tokens, Tokens]:
    """The last words of `said`, and `whole` from the matching place to its end."""
    start = len(said)
    while start and words:
        start -= 1
        words -= begins_word(said[start])
    if (checkpoint := (start - _LOOKAHEAD_TOKENS) // _CHECKPOINT_TOKENS * _CHECKPOINT_TOKENS) > 0:
        place = _remembered_place_in(tuple(whole), tuple(said[: checkpoint + _LOOKAHEAD_TOKENS]), checkpoint)
        said, whole, start = said[checkpoint:], whole[place:], start - checkpoint
    return (said[start:], whole[_place_in(whole, said, start) :]) if start else (said, whole)


def lag(said: Tokens, final: Tokens) -> Lag:
    """The spoken words that a partial still lacks, and those of its last `STRETCH_WORDS` that the final revises.

    Args:
        said: The partial, as `spoken_form` gives it.
        final: The final, in the same form.
    """
    if said == final[: len(said)]:
        return Lag(count_words(final[len(said) :]), 0)
    beyond = 0
    if len(said) > 3 * STRETCH_WORDS:  # The exact comparison below is slow, so it only sees the surroundings.
        said, final = _last_stretch(said, final, 2 * STRETCH_WORDS)
    if len(final) > (reach := 2 * len(said) + 4 * STRETCH_WORDS):
        final, beyond = final[:reach], list(map(type, final[reach:])).count(str)
    said, final = _with_same_breaks(_without_unsaid(said, final), _without_unsaid(final, said))
    if len(said) > STRETCH_WORDS:
        said, final = _last_stretch(said, final, STRETCH_WORDS)
    missing, revised = _count_differences(said, final)
    return Lag(missing + beyond, revised)


def distance(said: Tokens, final: Tokens) -> int:
    """How many spoken words near its end a partial is from its final. The arguments are those of `lag`."""
    return sum(lag(said, final))


def word_errors(said: Tokens, reference: Tokens) -> int:
    """The spoken words that differ anywhere between two texts in comparison form: the numerator of a WER."""
    if said == reference:
        return 0
    matches = Levenshtein.editops(said, reference).as_matching_blocks()
    middles = [
        (each.a + each.size // 2, each.b + each.size // 2) for each in matches if each.size >= _SURE_MATCH_TOKENS
    ]
    errors = 0
    for (start, reference_start), (end, reference_end) in pairwise([(0, 0), *middles, (len(said), len(reference))]):
        first, second = said[start:end], reference[reference_start:reference_end]
        first, second = _with_same_breaks(_without_unsaid(first, second), _without_unsaid(second, first))
        errors += _count_differences(first, second).words
    return errors


def next_word(said: Tokens, whole: Tokens) -> str | None:
    """The word of `whole` that follows its prefix `said`. The prefix may have misspelled, merged or split words.

    Both are lists of normalised words, not comparison forms, because a detector learns to predict the result.
    """
    end = len(said)
    if said != whole[:end]:
        said, whole = _last_stretch(said, whole, 2 * STRETCH_WORDS)
        ends = range(max(1, len(said) - 2), min(len(whole), len(said) + 2) + 1)
        end = min(
            ends, key=lambda end: (Levenshtein.distance(said, whole[:end]), abs(end - len(said))), default=len(whole)
        )
    return whole[end] if end < len(whole) else None
