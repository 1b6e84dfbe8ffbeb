"""The `replay` step."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.audio.decoding import SAMPLES_PER_MS, read_blocks
from tracekit.corpus.cutting import Cutter, Cutting
from tracekit.corpus.reading import read_corpus
from tracekit.corpus.turn import Turn
from tracekit.errors import TracekitError, require_range
from tracekit.labelling.lag import summarize_lag
from tracekit.languages import language_code
from tracekit.recognizers.base import Blueprint, ReplaySettings
from tracekit.replaying.cluster import Cluster
from tracekit.replaying.language import sample_turns
from tracekit.replaying.local import ThisMachine
from tracekit.replaying.plan import Plan, make_plan
from tracekit.replaying.pool import Results
from tracekit.storage.run import Run, result_frame
from tracekit.storage.trace_store import TraceWriter, to_table
from tracekit.util.files import PathLike, sample_folder
from tracekit.util.progress import log, progress

if TYPE_CHECKING:
    import pandas as pd

LONG_WAIT_S = 300
TURNS_TO_JUDGE_PACE = 8


def replay(
    corpus: PathLike | None = None,
    *,
    run: PathLike = defaults.RUN,
    recognizer: str = "whisper",
    model: str = defaults.WHISPER,
    final_model: str | None = None,
    language: str | None = None,
    step_ms: int = defaults.STEP_MS,
    tail_ms: int = defaults.TAIL_MS,
    vad: bool = True,
    pause_decode: bool = False,
    beam_size: int = 1,
    prompt: str | None = None,
    compute_type: str | None = None,
    device: str = "auto",
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    split_at_ms: int | None = None,
    channel: int | None = None,
    segments: PathLike | None = None,
    user: str | None = None,
    one_turn: bool = False,
    limit: int | None = None,
    workers: int | None = None,
    append: bool = False,
    drop_missing: bool = False,
    shard: tuple[int, int] | None = None,
    ray: str | None = None,
) -> "pd.DataFrame":
    """Replay new and changed recordings, and return the run's traces.

    `corpus` is a recording, a folder or a manifest. By default it is `corpora` in the current folder, or else
    the packaged sample. `drop_missing` removes the turns whose recordings the corpus no longer has.

    `options` go to a recognizer other than Whisper. `columns` has the unusual names of the `segments` table,
    or else of the manifest, as in {"text": "utterance"}. `ray` is a cluster's address.

    `attrs["summary"]` has the lag, and under "failed" the turns that could not be replayed. "missing" has
    the ids of turns that the run keeps without a recording, and "dropped" those that `drop_missing` removed.
    """
    settings = ReplaySettings(
        recognizer, model, final_model, language_code(language), step_ms, tail_ms, vad,
        pause_decode, beam_size, prompt, compute_type, device, options=dict(options or {}),
    )  # fmt: skip
    require_range("--limit", limit, 1)
    require_range("--workers", workers, 1)
    if shard and not 0 <= shard[0] < shard[1]:
        raise TracekitError(f"--shard I/N counts from 0, so I must be below N; not {shard[0]}/{shard[1]}.")
    folder, cutting = Run(run), Cutting(split_at_ms, channel, segments, user, one_turn)
    folder.require_ours("traces")
    corpus = _default_corpus() if corpus is None else Path(corpus)
    whole = read_corpus(corpus, None if segments else columns)
    cutter = Cutter(cutting, folder.speech_cache, columns if segments else None)
    cutter.require_table_for(whole)
    with (
        closing(Cluster(ray, settings, workers) if ray else ThisMachine(settings, workers)) as machines,
        folder.lock("traces", shard),
        folder.writer(
            recognizer, _identity(machines.blueprint, settings, folder), machines.blueprint.libraries
        ) as writer,
    ):
        plan = make_plan(folder, corpus, whole, cutter, limit=limit, shard=shard, append=append, vad=vad)
        for problem in plan.failed.values():
            log.error("%s", problem)
        writer.remove(plan.superseded)
        writer.add(plan.redescribed)
        if drop_missing:
            writer.flush()
            writer.remove(plan.missing)
        _mention_kept(plan, machines.blueprint, drop_missing)
        replayed = 0
        if plan.to_replay:
            _announce(plan.to_replay, machines.blueprint, settings)
            if machines.blueprint.detects_language and not (language or all(t.language for t in plan.to_replay)):
                sample = sample_turns([turn for turn in whole if not turn.language])
                settings = replace(settings, main_language=machines.main_language(sample))
            with closing(machines.replay(plan.to_replay, settings)) as results:
                replayed = _store(results, plan, writer, settings)
    summary = summarize_lag(folder.store) | {"replayed": replayed, "unchanged": plan.unchanged, "failed": plan.failed}
    gone = sorted(plan.missing)
    summary |= {"missing": [] if drop_missing else gone, "dropped": gone if drop_missing else []}
    return result_frame(folder.table() if folder.store.parts() else to_table([]), summary)


def _default_corpus() -> Path:
    if Path(defaults.CORPUS).exists():
        return Path(defaults.CORPUS)
    log.warning(
        "There is no %s folder here, so this replays the packaged sample. For your own recordings, name their folder.",
        defaults.CORPUS,
    )
    return sample_folder()


def _identity(blueprint: Blueprint, settings: ReplaySettings, run: Run) -> dict[str, Any]:
    stored_language = (run.store.header() or {"settings": {}})["settings"].get("language")
    if language_code(stored_language) == settings.language:  # A stored run may spell it "swe" or "swedish".
        settings = replace(settings, language=stored_language)
    stream = ("language", "step_ms", "tail_ms", "vad", "pause_decode")
    return {**blueprint.identity, **{name: getattr(settings, name) for name in stream}}


def _mention_kept(plan: Plan, blueprint: Blueprint, drop_missing: bool) -> None:
    """Say which stored turns may no longer be what the user thinks."""
    if plan.missing and not drop_missing:
        log.warning(
            "The corpus no longer has the recordings of %d turns, such as %r. They stay in the run, and count "
            "in its labels and scores. Remove them with --drop-missing.",
            len(plan.missing),
            min(plan.missing),
        )
    if plan.unchanged and blueprint.unchecked:
        log.warning(
            "%d turns are kept from an earlier replay. Not checked: %s. If those have changed, use another --run.",
            plan.unchanged,
            blueprint.unchecked,
        )


def _announce(turns: Sequence[Turn], blueprint: Blueprint, settings: ReplaySettings) -> None:
    log.info("Replaying %d turns through %s.", len(turns), settings.recognizer)
    if blueprint.service:
        total_ms = settings.tail_ms * len(turns) * settings.vad
        for clip in filter(None, (clip for turn in turns for clip in (turn.audio, turn.other_side))):
            with suppress(TracekitError):  # It is reported when its turn to be replayed comes.
                total_ms += sum(map(len, read_blocks(clip))) // SAMPLES_PER_MS
        log.warning(
            "Audio leaves this machine: about %.1f minutes go to %s, at real-time pace.",
            total_ms / 60_000,
            blueprint.service,
        )


def _store(results: Results, plan: Plan, writer: TraceWriter, settings: ReplaySettings) -> int:
    replayed, started, detected = 0, 0.0, Counter[str]()
    with progress("Replaying", len(plan.to_replay)) as advance:
        for finished in results:
            if finished is None:
                writer.flush()
                continue
            turn, result = finished
            advance(1)
            if isinstance(result, str):
                plan.fail(turn, result)
                log.error("%s", plan.failed[turn.id])
                continue
            writer.add([plan.described(result, turn)])
            replayed, started = replayed + 1, started or time.monotonic()
            if result.language and not (settings.language or turn.language):
                detected[result.language] += 1
            if replayed == TURNS_TO_JUDGE_PACE and settings.recognizer == "whisper":
                _mention_fast((time.monotonic() - started) / (replayed - 1) * len(plan.to_replay))
    if len(detected) > 1:
        found = ", ".join(f"{code} {count}" for code, count in detected.most_common(6))
        log.warning("Detected languages: %s. If your app is set to one, replay with --language.", found)
    return replayed


def _mention_fast(expected_s: float) -> None:
    if expected_s > LONG_WAIT_S:
        log.info(
            "This will take about %d minutes. `--recognizer whisper-fast` is many times faster, "
            "with slightly different partials.",
            round(expected_s / 60),
        )
