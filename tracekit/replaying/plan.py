"""Which turns need replaying, given what the run already holds."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.corpus.cutting import Cutter
from tracekit.corpus.digests import InputDigests
from tracekit.corpus.reading import by_id
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError, one_line
from tracekit.storage.run import Run
from tracekit.storage.sources import SourceCheck
from tracekit.traces import Trace
from tracekit.util.files import digest
from tracekit.util.machine import count_cores
from tracekit.util.progress import progress


@dataclass(slots=True)
class Plan:
    """What a replay has to do.

    Attributes:
        corpus: The corpus's absolute path.
        digests: The digest of each turn's input, by id.
        to_replay: Turns that are new, or whose audio has changed.
        updated: Stored traces whose audio is the same, with the corpus's new metadata.
        superseded: The ids of stored turns that their changed recording no longer contains.
        missing: The ids of stored turns whose recording the corpus no longer has.
        failed: The reason for each turn that cannot be replayed, by id.
        unchanged: How many turns need no replay.
    """

    corpus: str
    digests: dict[str, str] = field(default_factory=dict)
    to_replay: list[Turn] = field(default_factory=list)
    updated: list[Trace] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    unchanged: int = 0

    def with_metadata(self, trace: Trace, turn: Turn) -> Trace:
        """The trace with the corpus's metadata for its turn, such as the speaker and the reference text."""
        facts = {name: getattr(turn, name) for name in ("speaker", "dialogue", "reference", "extra", "audio")}
        context = trace.context if turn.other_side else turn.context
        return replace(trace, corpus=self.corpus, input_digest=self.digests[turn.id], context=context, **facts)

    def fail(self, turn: Turn, problem: str) -> None:
        self.failed[turn.id] = f"{turn.origin or turn.id}: {problem}"


def in_shard(recording_id: str, shard: tuple[int, int] | None) -> bool:
    """Whether a recording belongs to shard I of N. Its id decides, so it keeps its shard as the corpus grows."""
    return shard is None or int(digest("shard", recording_id), 16) % shard[1] == shard[0]


def _cut(recordings: Sequence[Turn], cutter: Cutter, limit: int | None) -> dict[str, list[Turn]]:
    """Each recording's turns, until there are `limit`. A recording that cannot be cut is returned with a `problem`."""

    def cut(recording: Turn) -> list[Turn]:
        try:
            return cutter.cut(recording)
        except (TracekitError, OSError) as error:
            return [replace(recording, problem=one_line(error))]

    found, count, threads = {}, 0, ThreadPoolExecutor(count_cores())
    try:
        cuts = {recording.id: threads.submit(cut, recording) for recording in recordings if cutter.method(recording)}
        with progress("Finding turns", len(cuts)) as advance:
            for recording in recordings:
                found[recording.id] = cuts[recording.id].result() if recording.id in cuts else cut(recording)
                advance(recording.id in cuts)
                if limit and (count := count + len(found[recording.id])) >= limit:
                    break
    finally:
        cutter.cancelled = True
        threads.shutdown(cancel_futures=True)
    return found


def _take_digests(plan: Plan, turns: list[Turn]) -> dict[str, Turn]:
    """Add each turn's digest to the plan, and return the readable turns in file order, which is quickest to read."""
    digests, readable = InputDigests(), {}
    with progress("Checking audio", len(turns)) as advance:
        for turn in sorted(turns, key=lambda turn: (turn.audio.path, turn.audio.row or 0)):
            advance(1)
            try:
                if turn.problem:
                    raise TracekitError(turn.problem)
                plan.digests[turn.id] = digests.of(turn)
                readable[turn.id] = turn
            except (TracekitError, OSError) as error:
                plan.fail(turn, one_line(error))
    return readable


def _recording_id(trace: Trace) -> str:
    return trace.extra.get("recording", "") if "cut_by" in trace.extra else trace.id


def _is_superseded(trace: Trace, turns: dict[str, list[Turn]], run: Run) -> bool:
    """Whether the trace's recording is now cut into turns that do not include this one.

    Raises if the cutting options have changed, since a forgotten flag would otherwise delete traces.
    """
    now = turns.get(_recording_id(trace))
    if not now or now[0].problem:
        return False
    before, after = (turn.extra.get("cut_by", "one turn per recording") for turn in (trace, now[0]))
    if before != after:
        raise TracekitError(
            f"{trace.id} in {run.folder} was made with {before} (now {after}). Match it, or use another --run."
        )
    return all(turn.id != trace.id for turn in now)


def _is_missing(trace: Trace, whole: Mapping[str, Turn]) -> bool:
    """Whether the corpus no longer lists its recording, or lists a file that is gone."""
    recording = whole.get(_recording_id(trace))
    return recording is None or not (recording.problem or os.path.exists(recording.audio.path))


def make_plan(
    run: Run,
    corpus: Path,
    whole: Sequence[Turn],
    cutter: Cutter,
    *,
    limit: int | None,
    shard: tuple[int, int] | None,
    append: bool,
    vad: bool,
) -> Plan:
    """Compare a corpus with what the run holds.

    Args:
        run: The run to add to.
        corpus: Where the corpus is.
        whole: All of its recordings, by id.
        cutter: Cuts the recordings into turns.
        limit: Plan for only this many turns.
        shard: Plan for only this share of the recordings.
        append: Whether the run may already hold another corpus.
        vad: False if recordings without detected speech are decoded too.
    """
    recordings = [recording for recording in whole[:limit] if in_shard(recording.id, shard)]
    listed, absent = {recording.id: recording for recording in whole}, []
    plan, turns = Plan(str(corpus.resolve())), _cut(recordings, cutter, limit)
    waiting = _take_digests(plan, by_id(turn for cut in turns.values() for turn in cut)[:limit])
    sources = SourceCheck(run, [plan.corpus], "the corpus")
    for trace in run.store:
        sources.note_stored(trace)
        ours, turn = trace.corpus == plan.corpus, waiting.get(trace.id)
        if turn is None and in_shard(_recording_id(trace), shard) and _is_missing(trace, listed):
            if ours:
                plan.missing.append(trace.id)
            elif trace.audio and not os.path.exists(trace.audio.path):
                absent.append(trace)
        elif ours and _is_superseded(trace, turns, run):
            plan.superseded.append(trace.id)
        elif turn:
            same_audio = trace.input_digest == plan.digests[turn.id]
            # The corpus was moved, or is now named in another way, such as by its manifest in place of its folder.
            if not ours and same_audio and (trace.audio == turn.audio or not Path(trace.corpus or "").exists()):
                sources.note_moved(trace)
            elif not ours:
                sources.note_collision(trace)
                continue
            never_decoded = trace.is_silent and trace.stream_start_ms is None
            if same_audio and (vad or not never_decoded):
                if (current := plan.with_metadata(trace, waiting.pop(turn.id))) != trace:
                    plan.updated.append(current)
                plan.unchanged += 1

    sources.require_allowed(adds_turns=bool(recordings), append=append)
    for trace in absent:
        if sources.has_moved(trace):  # Store the new path, so that the next replay still finds it missing.
            plan.missing.append(trace.id)
            plan.updated.append(replace(trace, corpus=plan.corpus))
    plan.to_replay = list(waiting.values())
    return plan
