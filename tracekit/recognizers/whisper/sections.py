"""A long turn as sections, one for each window. Nothing passes from one to the next, so any worker can decode any."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tracekit.recognizers.whisper.window import Window
from tracekit.text import join


class Section(NamedTuple):
    """The decodes between two cuts of the window."""

    samples: np.ndarray
    language: str
    lengths: list[int | None]  # For each step, how many samples to decode. None while there is no speech yet.
    cut: int | None  # How many samples make the section's lasting text. None in the last section.


class SectionText(NamedTuple):
    partials: list[str | None]  # For each step, without the text of earlier sections.
    committed: str  # What later partials begin with.
    final: str
    cap_hits: int


def cut_sections(window: Window, steps: Iterable[np.ndarray], language: str) -> list[Section]:
    """Feed a new window all of a turn's steps, and note what there would be to decode at each."""
    sections: list[Section] = []
    lengths: list[int | None] = []
    for samples in steps:
        for overfull, cut in window.feed(samples):
            sections.append(Section(overfull, language, lengths, cut))
            lengths = []
        lengths.append(len(window.samples) if window.is_open else None)
    return [*sections, Section(window.samples, language, lengths, None)]


def partial_text(committed: str, newest: str | None) -> str | None:
    """The text of a turn so far, given that of the earlier windows and, if it is open, that of the current one."""
    return (committed or None) if newest is None else join(committed, newest)


def joined_partials(texts: Iterable[SectionText]) -> Iterator[str | None]:
    """The text of the turn at each step, given each section's texts in order."""
    committed = ""
    for text in texts:
        yield from (partial_text(committed, newest) for newest in text.partials)
        committed = join(committed, text.committed)
