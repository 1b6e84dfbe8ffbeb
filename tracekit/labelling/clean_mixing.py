"""Make rows from clean text: complete turns, and prefixes of them, that contradict no real partial."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tracekit.labelling.clean_text import CleanTurn
from tracekit.labelling.partials import LabelRule
from tracekit.spoken import distance, next_word, spoken_form
from tracekit.storage.dataset import Example
from tracekit.text import normalize, split_words, word_ends

CLEAN_REASONS = ("clean_held_out", "clean_contradicts", "clean_duplicate")

Exchange = tuple[str, str]  # A normalised text, and the agent's line before it.


@dataclass(frozen=True, slots=True)
class RealTexts:
    """The normalised texts of real turns, which clean rows must not contradict or leak."""

    positives: Collection[str] = ()
    negatives: Collection[Exchange] = ()  # "No" can be the start of one answer and the whole of another.
    replayed: Collection[str] = ()  # The training turns' finals.
    held_out: Collection[str] = ()  # The finals and references of validation and test turns.


class CleanMixer:
    """Makes the clean rows of one dataset.

    Args:
        real: The texts of the real turns.
        rule: The rule by which the partials were labelled.
        seed: Seeds the order of the turns and the places where they are cut.
        tally: Counts the turns that are left out, under `CLEAN_REASONS`.
    """

    def __init__(self, real: RealTexts, rule: LabelRule, seed: int, tally: Counter[str]) -> None:
        self._real, self._rule, self._random, self._tally = real, rule, random.Random(seed), tally
        self._whole: dict[Exchange, CleanTurn] = {}
        self._whole_texts: set[str] = set()
        self._cut: set[Exchange] = set()

    def rows(self, turns: Sequence[CleanTurn], wanted: int) -> list[Example]:
        """About `wanted` rows. Each turn first gives itself and one prefix, and then more prefixes in rounds."""
        for turn in turns:
            if (exchange := (turn.whole.transcript, turn.whole.agent)) in self._whole:
                self._tally["clean_duplicate"] += 1
            elif turn.whole.transcript:
                self._whole[exchange] = turn
                self._whole_texts.add(turn.whole.transcript)
        order = sorted(self._whole)  # So that the order of the files does not matter.
        self._random.shuffle(order)
        rows: list[Example] = []
        cutting = []
        for exchange in order:
            if len(rows) >= wanted:
                break
            turn, is_held_out = self._whole[exchange], exchange[0] in self._real.held_out
            if is_held_out or exchange in self._real.negatives:
                self._tally["clean_held_out" if is_held_out else "clean_contradicts"] += 1
                continue
            rows.append(self._row(turn.whole, turn.whole.raw_transcript, 0, None))
            cutting.append(self._cuts(turn))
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

    def _cut_places(self, turn: CleanTurn) -> list[int]:
        """In random order. Of known cuts the late ones tend to come first, as they are the hardest to tell."""
        if turn.cuts is not None:
            return sorted(turn.cuts, key=lambda end: self._random.expovariate(end**2))
        ends = word_ends(turn.whole.raw_transcript)[:-1]
        self._random.shuffle(ends)
        return ends

    def _cuts(self, turn: CleanTurn) -> Iterator[Example]:
        """The prefixes of a turn that may be labelled incomplete, in random order."""
        whole, agent = turn.whole, turn.whole.agent
        written, spoken = split_words(whole.transcript), spoken_form(whole.raw_transcript, whole.language)
        least_removed = self._rule.within + 1 if whole.transcript in self._real.replayed else 1
        for end in self._cut_places(turn):
            cut = normalize(raw := whole.raw_transcript[:end])
            # A cut at a guessed place is doubted if it is a whole turn anywhere; a known one, only after the same line.
            is_whole = cut in self._whole_texts if turn.cuts is None else (cut, agent) in self._whole
            is_finished = is_whole or cut in self._real.positives or cut in self._real.held_out
            if is_finished or (cut, agent) in self._cut or not (said := spoken_form(raw, whole.language)):
                continue
            if (removed := distance(said, spoken)) >= least_removed:
                self._cut.add((cut, agent))
                yield self._row(whole, raw, removed, next_word(split_words(cut), written))

    def _row(self, whole: Example, raw: str, removed: int, following: str | None) -> Example:
        return whole._replace(
            transcript=normalize(raw, self._rule.keep_punctuation),
            raw_transcript=raw,
            label=int(not removed),
            distance=removed,
            next_word=following,
        )
