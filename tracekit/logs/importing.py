"""Read the logs of one import as traces, and store them in a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from tracekit.corpus.cutting import Cutting
from tracekit.errors import TracekitError
from tracekit.logs.events import read_events
from tracekit.logs.left_out import CutShort, LoggedTurn, NoFinal
from tracekit.logs.log_audio import LogAudio
from tracekit.logs.merging import MergeCounts, Merger, call_changes
from tracekit.logs.messages import detect_format
from tracekit.logs.recorded_call import is_recorded_call
from tracekit.logs.recorded_turns import CallCounts, CallReader
from tracekit.logs.vendor_turns import read_vendor_log
from tracekit.logs.vendors import VENDORS
from tracekit.storage.run import Run
from tracekit.tables import TABLE_SUFFIXES, table_suffix
from tracekit.traces import Trace
from tracekit.util.progress import progress

FORMATS = ("auto", "events", "recorder", *VENDORS)


class ReadSummary(TypedDict):
    """What was found in the logs."""

    format: str
    imported: int
    without_final: int
    cut_short: list[str]  # A message for each turn that was left out because its speech outlasts its log.
    turn_ends_at: NotRequired[list[str]]  # For a service's logs: the rules by which they were cut into turns,
    times_from: NotRequired[list[str]]  # and the clocks that their times were taken from.
    recorded: NotRequired[CallCounts]  # For the Recorder's calls.


@dataclass(frozen=True, slots=True)
class LogContents:
    """The turns that a set of logs holds."""

    logs: list[Path]
    traces: dict[str, Trace]  # By id.
    summary: ReadSummary


def find_logs(given: Sequence[Path]) -> dict[Path, str]:
    """Every log among the given files and folders, with its name: its path inside the folder, without extension."""
    names = {}
    for log in given:
        inside = [path.relative_to(log) for path in sorted(log.rglob("*")) if path.is_file()]
        files = [p for p in inside if table_suffix(p) in TABLE_SUFFIXES and not any(n[0] == "." for n in p.parts)]
        if not log.exists() or (log.is_dir() and not files):
            raise TracekitError(f"No log at {log}. Give files, or folders of {', '.join(TABLE_SUFFIXES)}.")
        for path, name in [(log / file, file) for file in files] or [(log, Path(log.name))]:
            names[path.resolve()] = Path(name.as_posix().removesuffix(".gz")).with_suffix("").as_posix()
    if not names:
        raise TracekitError("Give at least one log.")
    return names


def common_format(paths: list[Path], has_named_columns: bool) -> str:
    """The format of the logs, detected from their content. Raises if they differ."""
    kinds = {"recorder" if is_recorded_call(path) else detect_format(path, has_named_columns): path for path in paths}
    if len(kinds) > 1:
        found = " and ".join(f"{path} is {kind}" for kind, path in kinds.items())
        raise TracekitError(f"A run holds one recognizer's partials, but {found}. Import them into two runs.")
    return next(iter(kinds))


def read_logs(
    given: Sequence[Path],
    log_format: str,
    cutting: Cutting,
    *,
    corpus: Path | None,
    columns: Mapping[str, str] | None,
    speech_cache: Path,
) -> LogContents:
    """Read every turn of the logs. Raises if none can be imported.

    Args:
        given: Logs, or folders of them.
        log_format: One of `FORMATS`.
        cutting: The user's settings for where turns end.
        corpus: The logs' audio, if the user gave it.
        columns: Unusual column names of events or, for a service's logs, of the corpus's manifest.
        speech_cache: The folder that keeps the speech spans of long recordings.
    """
    names = find_logs(given)
    logs = list(names)
    if log_format == "auto":
        log_format = common_format(logs, bool(columns))
    are_events = log_format == "events"
    if are_events and (cutting.split_at_ms or (cutting.channel is not None and not corpus)):
        raise TracekitError("Events have their turns in `id`. Leave out --split-at-ms and --channel.")
    if log_format == "recorder":
        if corpus or columns or cutting.channel is not None or cutting.one_turn:
            raise TracekitError(
                "A recorded call has its own sound and turns. Leave out --corpus, --column, --channel and --one-turn."
            )
        return _read_calls(logs, cutting)
    audio = LogAudio(corpus, cutting, speech_cache, None if are_events else columns) if corpus else None
    if are_events:
        return _collect(read_events(logs, columns, cutting.one_turn, audio), logs, log_format)
    return _with_rules(_collect(_read_vendor_logs(names, log_format, cutting, audio), logs, log_format))


def store_turns(run: Run, contents: LogContents, append: bool) -> MergeCounts:
    """Merge the turns into the run, either all of them or none. The caller holds the run's lock on its traces."""
    log_format = contents.summary["format"]
    writer = run.writer("import", {"format": log_format})
    logs = set(map(str, contents.logs))
    if log_format == "recorder":
        changes = call_changes(run, contents.traces, logs, append)
    else:
        changes = Merger(run, contents.traces, logs, are_sessions=log_format != "events").changes(append)
    writer.commit(changes.to_write, changes.to_remove)
    return changes.counts


def _with_rules(contents: LogContents) -> LogContents:
    """Add to the summary how the logs were cut into turns, and where their times came from."""
    contents.summary["turn_ends_at"] = sorted({trace.extra["turn_ends_at"] for trace in contents.traces.values()})
    contents.summary["times_from"] = sorted({trace.extra["times_from"] for trace in contents.traces.values()})
    return contents


def _read_calls(logs: list[Path], cutting: Cutting) -> LogContents:
    reader = CallReader(cutting)
    turns = list(reader.read(logs))
    if not turns:
        counts = reader.counts
        raise TracekitError(
            f"No call in {min(logs).parent} has a finished turn with words yet ({counts['calls']} recorded, "
            f"{counts['unfinished_calls']} still going on or killed). Import again after more calls."
        )
    contents = _with_rules(_collect(turns, logs, "recorder"))
    contents.summary["recorded"] = reader.counts
    return contents


def _read_vendor_logs(
    names: dict[Path, str], vendor: str, cutting: Cutting, audio: LogAudio | None
) -> Iterator[LoggedTurn]:
    with progress("Importing", len(names)) as advance:
        for path, name in names.items():
            yield from read_vendor_log(path, name, vendor, cutting, audio, only_log=len(names) == 1)
            advance(1)


def _collect(turns: Iterable[LoggedTurn], logs: list[Path], log_format: str) -> LogContents:
    traces: dict[str, Trace] = {}
    without_final, cut_short = 0, []
    for turn in turns:
        if isinstance(turn, NoFinal):
            without_final += 1
        elif isinstance(turn, CutShort):
            cut_short.append(turn.cause)
        elif (first := traces.setdefault(turn.id, turn)) is not turn:
            raise TracekitError(
                f"{first.corpus} and {turn.corpus} both give the id {turn.id!r}. "
                "Rename one, or import the folder that holds both."
            )
    if not traces and cut_short:
        raise TracekitError(cut_short[0])
    if not traces:
        advice = " In events, the final is the row with is_final true." if log_format == "events" else ""
        raise TracekitError(f"No turn in {min(logs)} has a final ({without_final} without).{advice}")
    summary = ReadSummary(format=log_format, imported=len(traces), without_final=without_final, cut_short=cut_short)
    return LogContents(logs, traces, summary)
