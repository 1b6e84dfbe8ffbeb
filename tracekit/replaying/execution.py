"""Carry out a plan: bring the stored traces up to date, replay the turns that need it and store their traces."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError
from tracekit.languages import language_code
from tracekit.recognizers.base import RecognizerSpec, ReplaySettings
from tracekit.replaying import notices
from tracekit.replaying.language_detection import sample_turns
from tracekit.replaying.plan import Plan
from tracekit.replaying.pool import Backend, Results
from tracekit.replaying.replay_turn import Failure
from tracekit.storage.run import Run
from tracekit.storage.trace_store import TraceWriter
from tracekit.util.progress import log, progress

STREAM_SETTINGS = ("language", "step_ms", "tail_ms", "vad", "pause_decode")  # They apply to every recognizer.
TURNS_TO_JUDGE_PACE = 8


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """What one call of `replay` did. The field names are keys of its summary."""

    replayed: int
    unchanged: int  # Turns whose stored trace was still valid.
    failed: dict[str, str]  # The reason for each turn that could not be replayed, by id.
    missing: list[str]  # The ids of turns that stay in the run although their recordings are gone.
    dropped: list[str]  # The ids of such turns that were removed instead.


def open_writer(run: Run, spec: RecognizerSpec, settings: ReplaySettings) -> TraceWriter:
    """A writer that records the settings. It raises if the run's traces were made with other ones."""
    stored = (run.store.header() or {"settings": {}})["settings"]
    if "method" in stored and "method" in spec.identity and stored["method"] != spec.identity["method"]:
        raise TracekitError(
            f"{run.folder} was made by another version of {settings.recognizer}, whose partials differ slightly. "
            "Other commands still read it, but to replay, use another --run."
        )
    stored_language = stored.get("language")
    if language_code(stored_language) == settings.language:  # A stored run may spell it "swe" or "swedish".
        settings = replace(settings, language=stored_language)
    identity = {**spec.identity, **{name: getattr(settings, name) for name in STREAM_SETTINGS}}
    return run.writer(settings.recognizer, identity, spec.libraries)


def execute_plan(
    plan: Plan,
    recordings: Sequence[Turn],
    backend: Backend,
    writer: TraceWriter,
    settings: ReplaySettings,
    *,
    drop_missing: bool,
) -> ReplayResult:
    """Do what the plan says. A turn that fails is logged, and the others go on.

    Args:
        plan: What to replay, update and remove.
        recordings: The whole corpus. Its main language is detected on these, so that all shards agree on it.
        backend: Runs the workers.
        writer: Stores the traces.
        settings: The recognizer and how audio is fed to it.
        drop_missing: Whether to remove the turns whose recordings are gone.
    """
    for problem in plan.failed.values():
        log.error("%s", problem)
    writer.remove(plan.superseded)
    writer.add(plan.updated)
    if drop_missing:
        writer.flush()
        writer.remove(plan.missing)
    notices.warn_of_kept_turns(plan, backend.spec, drop_missing)
    replayed = 0
    if plan.to_replay:
        notices.announce_start(plan.to_replay, backend.spec, settings)
        if backend.spec.detects_language and not (settings.language or all(t.language for t in plan.to_replay)):
            sample = sample_turns([turn for turn in recordings if not turn.language])
            settings = replace(settings, main_language=backend.main_language(sample))
        with closing(backend.replay(plan.to_replay, settings)) as results:
            replayed = _store(results, plan, writer, settings)
    gone = sorted(plan.missing)
    return ReplayResult(
        replayed,
        plan.unchanged,
        plan.failed,
        missing=[] if drop_missing else gone,
        dropped=gone if drop_missing else [],
    )


def _store(results: Results, plan: Plan, writer: TraceWriter, settings: ReplaySettings) -> int:
    """Write each trace as it arrives, and return how many there were."""
    replayed, started, detected = 0, 0.0, Counter[str]()
    with progress("Replaying", len(plan.to_replay)) as advance:
        for finished in results:
            if finished is None:
                writer.flush()
                continue
            if not isinstance(finished, tuple):
                advance(finished)
                continue
            turn, result = finished
            if isinstance(result, Failure):
                plan.fail(turn, result.reason)
                log.error("%s", plan.failed[turn.id])
                continue
            writer.add([plan.with_metadata(result, turn)])
            replayed, started = replayed + 1, started or time.monotonic()
            if result.language and not (settings.language or turn.language):
                detected[result.language] += 1
            if replayed == TURNS_TO_JUDGE_PACE and settings.recognizer == "whisper":
                notices.suggest_whisper_fast((time.monotonic() - started) / (replayed - 1) * len(plan.to_replay))
    notices.warn_of_mixed_languages(detected)
    return replayed
