"""Match logs with their recordings, which show when the user spoke."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tracekit.corpus.cutting import Cutting
from tracekit.corpus.digests import InputDigests
from tracekit.corpus.one_turn_checks import load_turn, overlap_ms
from tracekit.corpus.reading import read_corpus
from tracekit.corpus.recording_speech import RecordingSpeech, detect_speech
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.logs.left_out import CutShort
from tracekit.traces import Clip, Span, Trace

UNHEARD_MS = 400  # This much speech after a log's end shows that it is cut short. A VAD and word times differ by less.


def cut_short(log: str, log_end_ms: int, recording: Clip, speech: Sequence[Span]) -> CutShort | None:
    """Why a turn must be left out because its speech outlasts its log, or None if the log covers the speech.

    Args:
        log: What the message calls the log.
        log_end_ms: The latest time in the log.
        recording: The audio that `speech` was found in.
        speech: The turn's speech spans, on the same clock as `log_end_ms`.
    """
    speech_end_ms = speech[-1].end_ms if speech else 0
    if log_end_ms >= speech_end_ms or overlap_ms(Span(log_end_ms, speech_end_ms), speech) < UNHEARD_MS:
        return None
    return CutShort(
        f"{log} ends at {log_end_ms / 1000:.1f} s, but the speech in {recording.path} goes on to "
        f"{speech_end_ms / 1000:.1f} s. Give the whole log, or import it without --corpus."
    )


class LogAudio:
    """The recordings that belong to the logs of one import.

    Args:
        corpus: A recording, a folder or a manifest.
        cutting: The user's settings, of which the channel is used here.
        speech_cache: The folder that keeps the speech spans of long recordings.
        columns: Unusual column names in the manifest.
    """

    def __init__(self, corpus: Path, cutting: Cutting, speech_cache: Path, columns: Mapping[str, str] | None) -> None:
        self._turns = {turn.id: turn for turn in read_corpus(corpus, columns)}
        self._corpus, self._cutting, self._speech_cache = corpus, cutting, speech_cache
        self._digests = InputDigests()
        names: dict[str, list[Turn]] = {}
        for turn in self._turns.values():
            names.setdefault(Path(turn.audio.path).stem, []).append(turn)
        self._by_name = {name: turns[0] for name, turns in names.items() if len(turns) == 1}

    def find(self, name: str, only_log: bool = False) -> Turn:
        """The recording whose id or file name is `name`.

        `only_log` says that the import has one log. If the corpus has one recording, their names then need not match.
        """
        turn = self._turns.get(name) or self._by_name.get(name)
        if turn is None and only_log and len(self._turns) == 1:
            (turn,) = self._turns.values()
        if turn is None:
            raise TracekitError(
                f"{self._corpus} has no recording {name!r}. Its ids are like {next(iter(self._turns))!r}."
            )
        if turn.problem:
            raise TracekitError(f"{turn.origin or turn.id}: {turn.problem}")
        return self._cutting.on_channel(turn)

    def speech_in(self, recording: Turn) -> RecordingSpeech:
        """When each side speaks in the recording of a whole session."""
        detected = detect_speech(recording.audio, self._speech_cache)
        try:
            return RecordingSpeech.of(recording, *detected)
        except TracekitError as error:
            raise TracekitError(f"{recording.audio.path}: {error.message}") from None

    def join_events(self, trace: Trace, log_end_ms: int | None) -> Trace | CutShort:
        """A turn from a log of events, with the speech spans of the recording that has its id.

        Args:
            trace: The turn as its log gives it.
            log_end_ms: The latest time in the turn's rows, or None if its final has no time.
        """
        turn = replace(self.find(trace.id), is_one_turn=True)  # The log's id says that it is one turn.
        speech = load_turn(turn)[1]
        log = f"{trace.corpus}: the turn {trace.id!r}"
        if log_end_ms is not None and (cut := cut_short(log, log_end_ms, turn.audio, speech)):
            return cut
        return self.with_facts(replace(trace, speech=speech), turn)

    def with_facts(self, trace: Trace, turn: Turn) -> Trace:
        """Add the turn's audio, the digest that `replay` would give it, and what only the corpus knows."""
        names = ("language", "speaker", "dialogue", "reference", "context")
        facts = {name: getattr(trace, name) or getattr(turn, name) for name in names}
        return replace(
            trace, audio=turn.audio, extra=turn.extra | trace.extra, input_digest=self._digests.of(turn), **facts
        )
