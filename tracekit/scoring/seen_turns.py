"""Which turns of a run a detector was trained or tuned on, by digests of their content."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracekit.detectors.seen import Seen
from tracekit.storage.audio_keys import recording_digests
from tracekit.text import normalize, split_words
from tracekit.traces import VIEWS, Trace
from tracekit.util.files import digest

# Different turns often share a text that is shorter than this, such as "yes please", and even its timing.
DISTINCTIVE_WORDS = 4


class Overlap(NamedTuple):
    """Masks over the turns that were asked about."""

    turns: np.ndarray  # The turn itself was seen.
    speakers: np.ndarray  # It was not, but another turn of a speaker of that name was.
    sentences: np.ndarray  # It was not, but the same sentence was.


class TurnKeys:
    """The digests by which a list of turns is known. Each kind is computed once, when it is first needed.

    Args:
        traces: The turns.
        cache: A folder in which the digests of recordings are remembered.
    """

    def __init__(self, traces: Sequence[Trace], cache: Path | None = None) -> None:
        self.traces, self._cache = traces, cache
        self._among: dict[Seen, np.ndarray] = {}

    @cached_property
    def recordings(self) -> list[str | None]:
        return recording_digests(self.traces, self._cache)

    @cached_property
    def transcripts(self) -> list[str]:
        """For each turn, a digest of its partials, final and speech."""
        return [digest([partial[:2] for partial in t.partials], t.final, t.stored_speech) for t in self.traces]

    @cached_property
    def stored(self) -> set[str]:
        """What a record keeps of these turns. Several keys stand for each, as its audio may be gone later."""
        keys = set()
        for trace, recording, transcript in zip(self.traces, self.recordings, self.transcripts, strict=True):
            keys |= {trace.input_digest or digest(trace.id, trace.final), transcript}
            if recording:
                keys.add(_audio_key(trace, recording))
        return keys

    def _candidates(self, turn: int, seen_speakers: set[str]) -> Iterator[str | None]:
        """Every key under which a record of these speakers may hold the turn, the likeliest and cheapest first."""
        trace = self.traces[turn]
        yield trace.input_digest
        yield digest(trace.id, trace.final)
        if recording := self.recordings[turn]:
            # Version 1 cards hold `input_digest`, which also covers what the corpus said of the turn back then.
            for language, speech in product({None, trace.language}, {None, trace.stored_speech}):
                yield _audio_key(trace, recording, language, speech)
        is_new_speaker = bool(seen_speakers and trace.speaker) and seen_speakers.isdisjoint(self.speakers[turn])
        if not (recording or is_new_speaker) or _is_distinctive(normalize(trace.final)):
            yield self.transcripts[turn]

    @cached_property
    def speakers(self) -> list[list[str]]:
        return [[digest("speaker", trace.speaker)] if trace.speaker else [] for trace in self.traces]

    @cached_property
    def sentences(self) -> list[list[str]]:
        return [list(_text_keys([trace.final, trace.reference or ""])) for trace in self.traces]

    def among(self, seen: Seen) -> np.ndarray:
        """Which of the turns were seen, whatever their ids, paths, languages and recognizer are now."""
        if seen not in self._among:
            found = np.zeros(len(self.traces), bool)
            if seen.turns:
                speakers = set(seen.speakers)
                found |= _any_among((self._candidates(turn, speakers) for turn in range(len(found))), seen.turns)
            if texts := set(seen.texts):
                found |= np.array([_rows_came_from(trace, texts) for trace in self.traces], bool)
            self._among[seen] = found
        return self._among[seen].copy()

    def overlap(self, seen: Seen) -> Overlap:
        """Which of the turns were seen, and which others share a speaker or a sentence with what was seen."""
        turns = self.among(seen)
        if seen == Seen():
            return Overlap(turns, turns, turns)

        def shared(of_turns: list[list[str]], recorded: Sequence[str]) -> np.ndarray:
            # A version 1 card names only turns, so the seen turns at hand add what they tell.
            at_hand = [key for index in np.flatnonzero(turns) for key in of_turns[index]]
            return _any_among(of_turns, [*recorded, *at_hand]) & ~turns

        return Overlap(turns, shared(self.speakers, seen.speakers), shared(self.sentences, seen.sentences))


def seen_turns(traces: Sequence[Trace], cache: Path | None = None) -> Seen:
    """The record of those turns. `cache` is a folder in which the digests of recordings are remembered."""
    keys = TurnKeys(traces, cache)
    return Seen(_sorted([keys.stored]), _sorted(keys.speakers), _sorted(keys.sentences))


def seen_texts(sentences: Iterable[str], rows: Iterable[str] = ()) -> Seen:
    """The record of written text.

    Args:
        sentences: The texts that were labelled as finished.
        rows: Labelled texts, finished or not, that may be the partials of a turn in some run.
    """
    return Seen(sentences=_sorted([_text_keys(sentences)]), texts=_sorted([_text_keys(rows)]))


def partial_texts(trace: Trace, view: str) -> list[str]:
    """The distinct normalised texts of a turn's partials in that view, in order of first appearance."""
    raw = dict.fromkeys(partial.read(view) for partial in trace.partials)
    return [text for text in dict.fromkeys(map(normalize, raw)) if text]


def _audio_key(trace: Trace, recording: str, language: str | None = None, speech: object = None) -> str:
    return digest(recording, trace.audio and trace.audio.selection, language, speech)


def _text_key(normalized: str) -> str:
    return digest("text", normalized)


def _text_keys(texts: Iterable[str]) -> set[str]:
    return {_text_key(normalized) for text in set(texts) if (normalized := normalize(text))}


def _is_distinctive(normalized: str) -> bool:
    return len(split_words(normalized)) >= DISTINCTIVE_WORDS


def _rows_came_from(trace: Trace, rows: set[str]) -> bool:
    """Whether the rows hold how the turn ends and most of its partials. Its sentence alone is not enough."""
    for view in VIEWS:
        texts = partial_texts(trace, view)
        endings = [*texts[-1:], normalize(trace.final)]
        has_ending = any(_is_distinctive(text) and _text_key(text) in rows for text in endings)
        if has_ending and 2 * sum(_text_key(text) in rows for text in texts) > len(texts):
            return True
    return False


def _sorted(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({key for group in groups for key in group}))


def _any_among(keys_of_turns: Iterable[Iterable[str | None]], recorded: Iterable[str]) -> np.ndarray:
    known = set(recorded)
    return np.array([not known.isdisjoint(keys) for keys in keys_of_turns], bool)
