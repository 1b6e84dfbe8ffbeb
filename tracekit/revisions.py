"""Mark the words of a partial that the final changes or removes, in the raw text as it was emitted."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise

from rapidfuzz.distance import Levenshtein

from tracekit.spoken import lag, spoken_form
from tracekit.text import word_ends, words

_SPACED = re.compile(r"\s*\S+")
_words_of_piece = lru_cache(maxsize=65_536)(words)


def _pieces(raw: str) -> list[str]:
    """The smallest parts that can be marked, each with the space before it. One may hold several words."""
    if raw.isascii():  # Most partials can be split at spaces alone, which is much faster.
        return _SPACED.findall(raw.rstrip())
    return [raw[start:end] for start, end in pairwise([0, *word_ends(raw)])]


@lru_cache(maxsize=4096)
def _is_only_respelled(raw: str, replacement: str, language: str | None) -> bool:
    return not lag(spoken_form(raw, language), spoken_form(replacement, language)).revised


def mark_revised(raw: str, final: Sequence[str], language: str | None = None) -> list[str]:
    """Split `raw` into parts that the final alternately keeps and revises. The first part is a kept one.

    Args:
        raw: The partial's text.
        final: The normalised words of the final.
        language: The turn's language. Words that the final only spells differently, as "4" for "four", are kept.
    """
    pieces = _pieces(raw)
    said = list(map(_words_of_piece, pieces))
    steps = Levenshtein.opcodes(list(chain.from_iterable(said)), final)
    word_counts, offsets = list(accumulate(map(len, said))), [0, *accumulate(map(len, pieces))]
    revised: set[int] = set()
    for is_equal, group in groupby(steps, lambda step: step.tag == "equal"):
        run = list(group)
        if not is_equal and run[0].src_start < run[-1].src_end:
            first, last = (bisect_right(word_counts, word) for word in (run[0].src_start, run[-1].src_end - 1))
            # A piece may hold words outside the run, which the final has too.
            before, after = (
                run[0].src_start - word_counts[first] + len(said[first]),
                word_counts[last] - run[-1].src_end,
            )
            replacement = " ".join(final[max(0, run[0].dest_start - before) : run[-1].dest_end + after])
            if not _is_only_respelled(raw[offsets[first] : offsets[last + 1]], replacement, language):
                revised.update(index for index in range(first, last + 1) if said[index])
    cuts: list[int] = []
    for index in sorted(revised):
        start, end = offsets[index : index + 2]
        if cuts and cuts[-1] == start:
            cuts[-1] = end
        else:
            cuts += [end - len(pieces[index].lstrip()), end]
    return [raw[start:end] for start, end in pairwise([0, *cuts, len(raw)])]
