"""Join logs to their recordings, which tell when there was speech."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tracekit.corpus.cutting import Cutter, Cutting, user_speech
from tracekit.corpus.digests import InputDigests
from tracekit.corpus.one_turn_checks import load_turn
from tracekit.corpus.reading import read_corpus
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.traces import Span, Trace


class Recordings:
    def __init__(self, corpus: Path, cutting: Cutting, cache: Path, columns: Mapping[str, str] | None) -> None:
        self._turns = {turn.id: turn for turn in read_corpus(corpus, columns)}
        self._cutter, self._cutting, self._corpus = Cutter(cutting, cache), cutting, corpus
        self._digests = InputDigests()
        names: dict[str, list[Turn]] = {}
        for turn in self._turns.values():
            names.setdefault(Path(turn.audio.path).stem, []).append(turn)
        self._by_name = {name: turns[0] for name, turns in names.items() if len(turns) == 1}

    def find(self, name: str, only_log: bool = False) -> Turn:
        """By id, else by the audio file's name. A lone log goes with a lone recording of any name."""
        turn = self._turns.get(name) or self._by_name.get(name)
        if turn is None and only_log and len(self._turns) == 1:
            (turn,) = self._turns.values()
        if turn is None:
            raise TracekitError(
                f"{self._corpus} has no recording {name!r}. Its ids are like {next(iter(self._turns))!r}."
            )
        if turn.problem:
            raise TracekitError(f"{turn.origin or turn.id}: {turn.problem}")
        channel = self._cutting.channel
        return turn if channel is None else replace(turn, audio=turn.audio._replace(channel=channel))

    def sides(self, recording: Turn) -> tuple[list[Span], list[Span], int]:
        """The user's speech, the other side's, and the recording's length."""
        channels, length_ms = self._cutter.speech(recording.audio)
        channel = recording.audio.channel
        try:
            user = list(recording.speech or user_speech(recording.audio, channels))
        except TracekitError as error:
            raise TracekitError(f"{recording.audio.path}: {error}") from None
        return user, channels[1 - channel] if channel is not None and len(channels) == 2 else [], length_ms

    def joined(self, trace: Trace) -> Trace:
        """A turn of events, with its own recording's speech times."""
        turn = replace(self.find(trace.id), is_one_turn=True)  # The log says so.
        return self.with_facts(replace(trace, speech=load_turn(turn)[1]), turn)

    def with_facts(self, trace: Trace, turn: Turn) -> Trace:
        """Add the turn's audio, the digest that `replay` would give it, and what only the corpus knows."""
        names = ("language", "speaker", "dialogue", "reference", "context")
        facts = {name: getattr(trace, name) or getattr(turn, name) for name in names}
        return replace(
            trace, audio=turn.audio, extra=turn.extra | trace.extra, input_digest=self._digests.of(turn), **facts
        )
