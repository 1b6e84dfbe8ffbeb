"""Make rows from clean text: complete turns, and prefixes of them, that contradict no real partial."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tracekit.labelling.partials import LabelRule
from tracekit.spoken import distance, next_word, spoken_form
from tracekit.storage.dataset import Example
from tracekit.text import normalize, split_words, word_ends

CLEAN_REASONS = ("clean_held_out", "clean_contradicts", "clean_duplicate")


@dataclass(frozen=True, slots=True)
class RealTexts:
    """The normalised texts of real turns, which clean rows must not contradict or leak."""

    positives: Collection[str]
    negatives: Collection[str]
    replayed: Collection[str]  # The training turns' finals.
    held_out: Collection[str]  # The finals and references of validation and test turns.


class CleanMixer:
    """Makes the clean rows of one dataset.

    Args:
        real: The texts of the real turns.
        rule: The rule by which the partials were labelled.
        seed: Seeds the order of the sentences and the places where they are cut.
        tally: Counts the sentences that are left out, under `CLEAN_REASONS`.
    """

    def __init__(self, real: RealTexts, rule: LabelRule, seed: int, tally: Counter[str]) -> None:
        self._real, self._rule, self._random, self._tally = real, rule, random.Random(seed), tally
        self._whole: dict[str, Example] = {}
        self._cut: set[str] = set()

    def rows(self, sentences: Sequence[Example], wanted: int) -> list[Example]:
        """About `wanted` rows. Each sentence first gives itself and one prefix, and then more prefixes in rounds."""
        for sentence in sentences:
            if (text := sentence.transcript) in self._whole:
                self._tally["clean_duplicate"] += 1
            elif text:
                self._whole[text] = sentence
        order = sorted(self._whole)  # So that the order of the files does not matter.
        self._random.shuffle(order)
        rows: list[Example] = []
        cutting = []
        for text in order:
            if len(rows) >= wanted:
                break
            if text in self._real.held_out or text in self._real.negatives:
                self._tally["clean_held_out" if text in self._real.held_out else "clean_contradicts"] += 1
                continue
            rows.append(self._row(self._whole[text], self._whole[text].raw_transcript, 0, None))
            cutting.append(self._cuts(text))
            if cut := next(cutting[-1], None):
                rows.append(cut)
        while cutting and len(rows) < wanted:
            going_on = []
            for cuts in cutting:
                if len(rows) < wanted and (cut := next(cuts, None)):
                    rows.append(cut)
                    going_on.append(cuts)
            cutting = going_on
        return rows

    def _cuts(self, text: str) -> Iterator[Example]:
        """The prefixes of a sentence that may be labelled incomplete, in random order."""
        sentence = self._whole[text]
        written, spoken = split_words(text), spoken_form(sentence.raw_transcript, sentence.language)
        least_removed = self._rule.within + 1 if text in self._real.replayed else 1
        ends = word_ends(sentence.raw_transcript)[:-1]
        self._random.shuffle(ends)
        for end in ends:
            cut = normalize(raw := sentence.raw_transcript[:end])
            is_finished = cut in self._whole or cut in self._real.positives or cut in self._real.held_out
            if is_finished or cut in self._cut or not (said := spoken_form(raw, sentence.language)):
                continue
            if (removed := distance(said, spoken)) >= least_removed:
                self._cut.add(cut)
                yield self._row(sentence, raw, removed, next_word(split_words(cut), written))

    def _row(self, sentence: Example, raw: str, removed: int, following: str | None) -> Example:
        return sentence._replace(
            transcript=normalize(raw, self._rule.keep_punctuation),
            raw_transcript=raw,
            label=int(not removed),
            distance=removed,
            next_word=following,
        )
