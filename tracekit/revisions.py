"""Mark the words of a partial that the final changes or removes, in the raw text as it was emitted."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise

from rapidfuzz.distance import Levenshtein

from tracekit.text import word_ends, words

_SPACED = re.compile(r"\s*\S+")
_words_of_piece = lru_cache(maxsize=65_536)(words)


def _pieces(raw: str) -> list[str]:
    """The smallest parts that can be marked, each with the space before it. One may hold several words."""
    if raw.isascii():  # Most partials can be split at spaces alone, which is much faster.
        return _SPACED.findall(raw.rstrip())
    return [raw[start:end] for start, end in pairwise([0, *word_ends(raw)])]


def mark_revised(raw: str, final: Sequence[str]) -> list[str]:
    """Split `raw` into parts that the words of `final` alternately keep and revise. The first part is a kept one."""
    pieces = _pieces(raw)
    said = list(map(_words_of_piece, pieces))
    edits = Levenshtein.editops(list(chain.from_iterable(said)), final)
    word_counts, offsets = list(accumulate(map(len, said))), [0, *accumulate(map(len, pieces))]
    cuts: list[int] = []
    for index in sorted({bisect_right(word_counts, edit.src_pos) for edit in edits if edit.tag != "insert"}):
        start, end = offsets[index : index + 2]
        if cuts and cuts[-1] == start:
            cuts[-1] = end
        else:
            cuts += [end - len(pieces[index].lstrip()), end]
    return [raw[start:end] for start, end in pairwise([0, *cuts, len(raw)])]
