"""Lay token sequences out so that a prefix that several share is computed once.

    book a            book a table  cab
    book a table  ->    ^0   ^1     ^2      "cab" sees "book a" and not "table"
    book a cab

A row that branches needs a mask, which only attention obeys. Models that carry state along the row
(convolutions, linear attention) get rows that never branch, padded on the right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tracekit.text import shared_prefix

Prompt = tuple[int, ...]
ROW_TOKENS = 128  # The usual limit on a row, as the cost of attention grows with the square of its length.


class Batch(NamedTuple):
    tokens: np.ndarray  # Of the shape (rows, columns).
    positions: np.ndarray
    visible: np.ndarray  # Of the shape (rows, columns, columns): which tokens each token attends to.
    indices: list[int]  # The sequences that end in this batch, by their place in the input.
    rows: list[int]  # The row and the column of the last token of each.
    columns: list[int]


@dataclass(slots=True)
class _Row:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    ends: list[tuple[int, int]] = field(default_factory=list)  # A sequence, and the column of its last token.


def reusable_tokens(earlier: Prompt, prompt: Prompt) -> int:
    """How many cached tokens serve the new prompt. Its last token is always computed, as that is the one read."""
    return min(shared_prefix(earlier, prompt), len(prompt) - 1)


def _rows(sequences: Sequence[Prompt], branching: bool) -> Iterator[_Row]:
    row, previous = _Row(), tuple[int, ...]()
    path: list[int] = []  # The columns of the previous sequence.
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = shared_prefix(previous, sequence)
        fits = branching and len(row.tokens) + len(sequence) - shared <= max(ROW_TOKENS, 2 * len(sequence))
        if shared < len(previous) and not fits:
            yield row
            row, shared = _Row(), 0
        path = path[:shared] + list(range(len(row.tokens), len(row.tokens) + len(sequence) - shared))
        row.tokens += sequence[shared:]
        row.positions += range(shared, len(sequence))
        row.ends.append((index, path[-1]))
        previous = sequence
    if row.tokens:
        yield row


def _batch(rows: Sequence[_Row]) -> Batch:
    width = max(len(row.tokens) for row in rows)
    tokens, positions = np.zeros((2, len(rows), width), np.int64)
    for index, row in enumerate(rows):
        tokens[index, : len(row.tokens)], positions[index, : len(row.tokens)] = row.tokens, row.positions
    # Rows are in depth-first order: a token's descendants follow it until one is no deeper than it is.
    later = np.tri(width, k=-1, dtype=bool)
    closed = np.logical_or.accumulate(later & (positions[:, :, None] <= positions[:, None, :]), axis=1)
    ends = [(sequence, index, column) for index, row in enumerate(rows) for sequence, column in row.ends]
    return Batch(tokens, positions, np.tri(width, dtype=bool) & ~closed, *map(list, zip(*ends, strict=True)))


def pack(sequences: Sequence[Prompt], branching: bool, batch_tokens: int) -> Iterator[Batch]:
    """Batches of about `batch_tokens` tokens that hold every sequence once. Rows of similar length go together."""
    rows: list[_Row] = []
    for row in sorted(_rows(sequences, branching), key=lambda row: -len(row.tokens)):
        width = len(rows[0].tokens) if rows else 0
        if rows and ((len(rows) + 1) * width > batch_tokens or width - len(row.tokens) > max(8, batch_tokens // 32)):
            yield _batch(rows)
            rows = []
        rows.append(row)
    if rows:
        yield _batch(rows)
