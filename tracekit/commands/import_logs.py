"""The `import` step."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracekit import defaults
from tracekit.corpus.cutting import Cutting
from tracekit.errors import TracekitError, require_choice
from tracekit.labelling.lag import summarize_lag
from tracekit.logs.events import read_events
from tracekit.logs.merging import HOW_READ, Merger
from tracekit.logs.messages import detect_format
from tracekit.logs.recordings import Recordings
from tracekit.logs.turns import CutShort, read_vendor_log
from tracekit.logs.vendors import VENDORS
from tracekit.storage.run import Run, result_frame
from tracekit.tables import TABLE_SUFFIXES, table_suffix
from tracekit.traces import Trace
from tracekit.util.files import PathLike
from tracekit.util.progress import progress

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("auto", "events", *VENDORS)


def import_logs(
    logs: PathLike | Sequence[PathLike],
    *,
    run: PathLike = defaults.RUN,
    format: str = "auto",
    corpus: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    split_at_ms: int | None = None,
    channel: int | None = None,
    one_turn: bool = False,
    append: bool = False,
) -> "pd.DataFrame":
    """Store partials that were captured elsewhere, all of them or none, and return the run's traces.

    Args:
        logs: Files, or folders of them.
        run: The run folder.
        format: `events` or a service's name. By default it is told from the content.
        corpus: The logs' audio, which tells when there was speech.
        columns: The unusual column names of events, or else of the corpus's manifest, as in {"text": "hypothesis"}.
        split_at_ms: The silence that ends a turn in a service's log.
        channel: The user's channel, counted from 0, in a log or recording of two sides.
        one_turn: Take each of a service's logs as one turn. In events, join the segments that an id's finals close.
        append: Keep every turn that the run holds. Without it, a log replaces the turns that it gave before.
    """
    require_choice("--format", format, FORMATS)
    cutting, folder = Cutting(split_at_ms, channel, one_turn=one_turn), Run(run)
    folder.require_ours("traces")
    names = _find_logs([logs] if isinstance(logs, str | os.PathLike) else logs)
    kind = _detect(list(names), bool(columns)) if format == "auto" else format
    if kind == "events" and (split_at_ms or (channel is not None and not corpus)):
        raise TracekitError("Events have their turns in `id`. Leave out --split-at-ms and --channel.")
    recordings = None
    if corpus:
        recordings = Recordings(Path(corpus), cutting, folder.speech_cache, None if kind == "events" else columns)
    if kind == "events":
        traces, unfinished, cut_short = _collect(read_events(list(names), columns, one_turn, bool(corpus)))
        if recordings:
            _join(traces, recordings)
    else:
        traces, unfinished, cut_short = _collect(_read_vendor_logs(names, kind, cutting, recordings))
    if not traces and cut_short:
        raise TracekitError(cut_short[0])
    if not traces:
        advice = " In events, the final is the row with is_final true." if kind == "events" else ""
        raise TracekitError(f"No turn in {min(names)} has a final ({unfinished} without).{advice}")
    summary = {"format": kind, "imported": len(traces), "without_final": unfinished, "cut_short": cut_short}
    for key in HOW_READ if kind != "events" else ():
        summary[key] = sorted({trace.extra[key] for trace in traces.values()})
    with folder.lock("traces"):
        writer = folder.writer("import", {"format": kind})
        changes = Merger(folder, traces, set(map(str, names)), are_sessions=kind != "events").changes(append)
        writer.commit(changes.to_write, changes.to_remove)
        summary |= changes.counts
        del traces, changes  # The table below takes their place in memory.
        return result_frame(folder.table(), summarize_lag(folder.store) | summary)


def _find_logs(given: Sequence[PathLike]) -> dict[Path, str]:
    """Each file with its name: the path inside the folder that was given, without the extension."""
    names = {}
    for log in map(Path, given):
        inside = [path.relative_to(log) for path in sorted(log.rglob("*")) if path.is_file()]
        files = [p for p in inside if table_suffix(p) in TABLE_SUFFIXES and not any(n[0] == "." for n in p.parts)]
        if not log.exists() or (log.is_dir() and not files):
            raise TracekitError(f"No log at {log}. Give files, or folders of {', '.join(TABLE_SUFFIXES)}.")
        for path, name in [(log / file, file) for file in files] or [(log, Path(log.name))]:
            names[path.resolve()] = Path(name.as_posix().removesuffix(".gz")).with_suffix("").as_posix()
    if not names:
        raise TracekitError("Give at least one log.")
    return names


def _detect(paths: list[Path], has_named_columns: bool) -> str:
    kinds = {detect_format(path, has_named_columns): path for path in paths}
    if len(kinds) > 1:
        found = " and ".join(f"{path} is {kind}" for kind, path in kinds.items())
        raise TracekitError(f"A run holds one recognizer's partials, but {found}. Import them into two runs.")
    return next(iter(kinds))


def _read_vendor_logs(
    names: dict[Path, str], vendor: str, cutting: Cutting, recordings: Recordings | None
) -> Iterator[Trace | CutShort | str]:
    with progress("Importing", len(names)) as advance:
        for path, name in names.items():
            yield from read_vendor_log(path, name, vendor, cutting, recordings, len(names) == 1)
            advance(1)


def _collect(results: Iterator[Trace | CutShort | str]) -> tuple[dict[str, Trace], int, list[str]]:
    """The traces by id, how many turns have no final, and the cause of each that is cut short."""
    traces: dict[str, Trace] = {}
    unfinished, cut_short = 0, []
    for result in results:
        if isinstance(result, str):
            unfinished += 1
        elif isinstance(result, CutShort):
            cut_short.append(result.cause)
        elif (first := traces.setdefault(result.id, result)) is not result:
            raise TracekitError(
                f"{first.corpus} and {result.corpus} both give the id {result.id!r}. "
                "Rename one, or import the folder that holds both."
            )
    return traces, unfinished, cut_short


def _join(traces: dict[str, Trace], recordings: Recordings) -> None:
    for turn_id in traces:
        recordings.find(turn_id)  # Before the slow part.
    with progress("Finding speech", len(traces)) as advance:
        for turn_id, trace in traces.items():
            traces[turn_id] = recordings.joined(trace)
            advance(1)
