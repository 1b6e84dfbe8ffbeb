"""Merge the turns of an import with those that a run already holds.

A plain import replaces the turns of the same log. With `--append` no turn is lost: a stored turn is replaced
only by a version that contains all of it, and a different turn with the same id is stored beside it as `ID~2`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from tracekit.corpus.cutting import numbered
from tracekit.errors import TracekitError
from tracekit.storage.run import Run
from tracekit.storage.sources import SourceCheck, source_of
from tracekit.traces import Trace

ID_IN_LOG = "id_in_log"  # The key in `extra` by which a renamed turn keeps the id that its log gave it.
HOW_READ = ("turn_ends_at", "times_from")  # Keys in `extra` that describe the import, not the turn.
_FACTS = ("speech", "speech_end_ms", "language", "speaker", "dialogue", "reference", "context", "input_digest")


class MergeCounts(TypedDict):
    """How many turns an import added, kept, replaced and removed."""

    added: int
    renamed: int  # Those of the added turns that got a suffix, such as ~2.
    unchanged: int
    replaced: int
    removed: int


@dataclass(slots=True)
class Changes:
    """The traces to write, the ids to remove, and the counts that `import` reports."""

    to_write: list[Trace] = field(default_factory=list)
    to_remove: list[str] = field(default_factory=list)
    counts: MergeCounts = field(
        default_factory=lambda: MergeCounts(added=0, renamed=0, unchanged=0, replaced=0, removed=0)
    )

    def write(self, trace: Trace, counted_as: Literal["added", "unchanged", "replaced"]) -> None:
        self.to_write.append(trace)
        self.counts[counted_as] += 1


class _Match(NamedTuple):
    """The stored turn that an imported one is a version of."""

    id: str
    suffix: str
    is_outdated: bool  # The imported turn has more than the stored one.
    has_moved: bool = False  # The turn is the same, but its log has a new path.


def _text_changes(trace: Trace, zero_ms: int) -> list[tuple[int, str]]:
    return [(next(same).time_ms - zero_ms, text) for text, same in groupby(trace.partials, lambda p: p.text)]


class Merger:
    """Compares one import with a run.

    Args:
        run: The run, whose traces are locked.
        traces: The imported turns, by id.
        logs: The resolved paths of the logs that were read.
        are_sessions: True for a service's logs, whose turns we cut and number. Events name their own turns.
    """

    def __init__(self, run: Run, traces: dict[str, Trace], logs: set[str], are_sessions: bool) -> None:
        self._run, self._traces, self._logs, self._are_sessions = run, traces, logs, are_sessions
        self._taken: set[str] = set()
        self._sources = SourceCheck(run, logs, "the turns of")
        self._matches: dict[str, _Match] = {}  # By the imported id.
        self._stored: dict[str, dict[str, list[Trace]]] = defaultdict(lambda: defaultdict(list))  # By log and suffix.

    def changes(self, append: bool) -> Changes:
        """What the import changes. Raises if it would mix logs without `append`, or take another log's id."""
        for stored in self._run.store:
            self._compare(stored, append)
        is_new = any(turn_id not in self._matches for turn_id in self._traces)
        self._sources.require_allowed(adds_turns=is_new, append=append)
        changes, unmatched = Changes(), []
        for turn_id, trace in self._traces.items():
            if (match := self._matches.get(turn_id)) is None:
                unmatched.append(trace)
            elif match.is_outdated or match.has_moved:
                changes.write(self._renamed(trace, match.suffix), "replaced" if match.is_outdated else "unchanged")
                changes.to_remove += [match.id] if match.id != turn_id + match.suffix else []
            else:
                changes.counts["unchanged"] += 1
        (self._append if append else self._replace)(unmatched, changes)
        return changes

    def _compare(self, stored: Trace, append: bool) -> None:
        logged, suffix = self._as_logged(stored)
        source = source_of(stored)
        self._taken.add(stored.id)
        self._sources.note_stored(stored)
        if source in self._logs:
            self._stored[source][suffix].append(Trace(logged.id, (), logged.final, extra=logged.extra))
        new = self._traces.get(logged.id)
        if new is None and append and self._are_sessions:  # A first turn is numbered only if others follow.
            name = logged.id.rpartition("/")[0]
            new = self._traces.get(name if logged.id == numbered(name, 0, 2) else numbered(logged.id, 0, 2))
        if new is None:
            return
        has_moved = source not in self._logs and not Path(source).exists()
        may_grow = append and (source in self._logs or has_moved)
        if replace(logged, corpus=new.corpus) == new:
            self._matches[new.id] = _Match(stored.id, suffix, is_outdated=False, has_moved=has_moved)
            if has_moved:
                self._sources.note_moved(stored)
        elif may_grow and new.id.startswith(logged.id) and self._contains(new, logged):
            self._matches.setdefault(new.id, _Match(stored.id, suffix, is_outdated=True))
        elif may_grow and self._contains(logged, new):
            self._matches.setdefault(new.id, _Match(stored.id, suffix, is_outdated=False))
        elif stored.id == new.id:
            self._sources.note_collision(stored)

    def _contains(self, whole: Trace, part: Trace) -> bool:
        """Whether `whole` is the same turn as `part`, and has all of its text and facts."""
        if any(getattr(part, name) and getattr(part, name) != getattr(whole, name) for name in _FACTS):
            return False
        if any(whole.extra.get(key) != value for key, value in part.extra.items() if key not in HOW_READ):
            return False
        # A numbered turn counts its times from its own start, and a log's only turn from the log's.
        from_first = whole.id != part.id and min(len(whole.partials), len(part.partials)) > 1
        longer, shorter = (_text_changes(t, t.partials[0].time_ms if from_first else 0) for t in (whole, part))
        if self._are_sessions and shorter and longer[: len(shorter)] == shorter:
            return part.final == whole.final or any(text == part.final for _, text in longer)
        return (longer, whole.final) == (shorter, part.final)

    def _as_logged(self, stored: Trace) -> tuple[Trace, str]:
        """A stored turn as its log gave it, and the suffix that it was renamed with."""
        if (turn_id := stored.extra.get(ID_IN_LOG)) is None:
            return stored, ""
        suffix = stored.id.removeprefix(turn_id)
        extra = {key: value for key, value in stored.extra.items() if key != ID_IN_LOG}
        dialogue = stored.dialogue and stored.dialogue.removesuffix(suffix)
        return replace(stored, id=turn_id, dialogue=dialogue, extra=extra), suffix

    def _renamed(self, trace: Trace, suffix: str) -> Trace:
        if not suffix:
            return trace
        # A session's dialogue is named after its file, so it needs the suffix too.
        is_named_after_log = self._are_sessions and trace.dialogue in (trace.id, trace.id.rpartition("/")[0])
        dialogue = f"{trace.dialogue}{suffix}" if is_named_after_log else trace.dialogue
        return replace(trace, id=trace.id + suffix, dialogue=dialogue, extra=trace.extra | {ID_IN_LOG: trace.id})

    def _replace(self, unmatched: list[Trace], changes: Changes) -> None:
        for log in {source_of(trace) for trace in unmatched}:
            if any(self._stored[log]):  # Some of its turns have a suffix.
                raise TracekitError(
                    f"{self._run.folder} holds the turns of several logs that were at {log}. "
                    "Add this one with --append, or use another --run."
                )
        for trace in unmatched:
            changes.write(trace, "replaced" if trace.id in self._taken else "added")
        # A session that is cut in a new way may have fewer turns than before.
        for versions in self._stored.values() if self._are_sessions else ():
            gone = [] if any(versions) else [old.id for old in versions[""] if old.id not in self._traces]
            changes.to_remove += gone
            changes.counts["removed"] += len(gone)

    def _append(self, unmatched: list[Trace], changes: Changes) -> None:
        waiting = {trace.id for trace in unmatched}
        groups = defaultdict(list)  # The turns of one session share a suffix.
        for trace in self._traces.values():
            groups[trace.corpus if self._are_sessions else trace.id].append(trace)
        for group in groups.values():
            if not (new := [trace for trace in group if trace.id in waiting]):
                continue
            suffix = self._free_suffix(new, self._other_sessions(group) if self._are_sessions else set())
            for trace in new:
                self._taken.add(trace.id + suffix)
                changes.write(self._renamed(trace, suffix), "added")
            changes.counts["renamed"] += len(new) if suffix else 0

    def _other_sessions(self, session: list[Trace]) -> set[str]:
        """The suffixes of the sessions that were at this one's path before, and share no turn with it."""
        log = source_of(session[0])
        for stored in self._stored[log].values():
            is_cut_alike = stored[0].extra.get("turn_ends_at") == session[0].extra["turn_ends_at"]
            if not is_cut_alike and _letters_said(stored) == _letters_said(session):
                raise TracekitError(
                    f"{self._run.folder} already holds {log}, cut into turns in another way. "
                    "Leave out --append to replace them, or use another --run."
                )
        return set(self._stored[log]) - {self._matches[t.id].suffix for t in session if t.id in self._matches}

    def _free_suffix(self, traces: list[Trace], excluded: set[str]) -> str:
        def is_free(suffix: str) -> bool:
            ids = [trace.id + suffix for trace in traces]
            return self._taken.isdisjoint(ids) and not (suffix and any(turn_id in self._traces for turn_id in ids))

        suffixes = (f"~{number}" if number > 1 else "" for number in count(1))
        return next(suffix for suffix in suffixes if suffix not in excluded and is_free(suffix))


def call_changes(run: Run, traces: dict[str, Trace], logs: set[str], append: bool) -> Changes:
    """What an import of the Recorder's calls changes.

    No two calls share an id, so a call replaces only its own turns, wherever its file is now. The turns of calls
    that have since been deleted stay. The source is the Recorder's folder, and not each file in it.

    Args:
        run: The run, whose traces are locked.
        traces: The imported turns, by id.
        logs: The resolved paths of the logs that were read.
        append: Allow another folder, and leave a call as it is if its new version lacks any of its turns.
    """
    sources = SourceCheck(run, {str(Path(log).parent) for log in logs}, "the calls of")
    calls, stored = {trace.dialogue for trace in traces.values()}, {}
    for trace in run.store:
        in_folder = replace(trace, corpus=str(Path(source_of(trace)).parent))
        sources.note_stored(in_folder)
        if trace.dialogue in calls:
            sources.note_moved(in_folder)
            stored[trace.id] = trace
    sources.require_allowed(adds_turns=True, append=append)
    changes, gone = Changes(), [turn_id for turn_id in stored if turn_id not in traces]
    kept = {stored[turn_id].dialogue for turn_id in gone} if append else set()
    for turn_id, trace in traces.items():
        if trace.dialogue in kept or stored.get(turn_id) == trace:
            changes.counts["unchanged"] += 1
        else:
            changes.write(trace, "replaced" if turn_id in stored else "added")
    changes.to_remove = [] if append else gone
    changes.counts["removed"] = len(changes.to_remove)
    return changes


def _letters_said(session: Iterable[Trace]) -> str:
    """What was said in a session, however it was cut into turns."""
    return "".join(filter(str.isalnum, "".join(trace.final for trace in sorted(session, key=lambda t: t.id))))
