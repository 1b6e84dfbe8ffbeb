"""The `replay` command: run recordings through a streaming recognizer and store every partial."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracekit import defaults
from tracekit.corpus.cutting import Cutter, Cutting
from tracekit.corpus.reading import read_corpus
from tracekit.errors import TracekitError, require_range
from tracekit.labelling.lag import summarize_lag
from tracekit.languages import language_code
from tracekit.recognizers.base import ReplaySettings
from tracekit.replaying.execution import execute_plan, open_writer
from tracekit.replaying.local_machine import LocalMachine
from tracekit.replaying.plan import make_plan
from tracekit.replaying.ray_cluster import RayCluster
from tracekit.storage.run import Run, result_frame
from tracekit.storage.trace_store import to_table
from tracekit.util.files import PathLike, sample_folder
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd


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

    Args:
        corpus: A recording, a folder or a manifest. Default: `corpora` in the current folder, or the packaged sample.
        run: The run folder.
        recognizer: "whisper", "whisper-fast", "pocketsphinx", "module:Class", "command:PROGRAM ARGS"
            or "livekit:PROVIDER".
        model: The Whisper model, as a faster-whisper name, a Hugging Face repository or a folder.
        final_model: Another Whisper model for the final transcript. Default: `model`.
        language: A language code or name, such as "en". Default: from the corpus, or detected.
        step_ms: How much audio the recognizer gets between two partials.
        tail_ms: How long to go on after the end of speech. Silence is added if the recording is shorter.
        vad: Whether to start at the first speech and stop `tail_ms` after the last. If False, all audio is decoded.
        pause_decode: Whether to ask for an extra partial 200 ms into each silence.
        beam_size: Whisper's beam size. 1 is greedy decoding.
        prompt: Whisper's initial prompt.
        compute_type: Whisper's number format. Default: "int8" on a CPU and "float16" on CUDA.
        device: "auto", "cpu" or "cuda".
        options: Settings for a recognizer other than Whisper. They are stored with the traces, so give no secrets.
        columns: Column names that are not recognized by default, such as {"text": "utterance"}. They apply to
            the `segments` table if there is one, and otherwise to the manifest.
        split_at_ms: Cut recordings into turns at silences of at least this length.
        channel: The user's channel, counted from 0. Speech on the other channel ends a turn.
        segments: A table of who spoke when, by which to cut recordings into turns.
        user: The user's role or speaker name in that table.
        one_turn: Take each file as one turn, even if it sounds like a conversation.
        limit: Replay only this many turns, the first by id.
        workers: The number of worker processes. Default: one per core, as far as memory allows.
        append: Allow adding to a run that holds another corpus.
        drop_missing: Remove the turns whose recordings the corpus no longer has.
        shard: (I, N) replays only shard I of N, counted from 0.
        ray: The address of a Ray cluster on which to run the workers, or "auto".

    Returns:
        A row for each trace in the run. `attrs["summary"]` has the lag of the partials, the counts "replayed" and
        "unchanged", and under "failed" the reason for each turn that could not be replayed. "missing" lists the turns
        that the run keeps without a recording, and "dropped" those that `drop_missing` removed.

    Raises:
        TracekitError: If the corpus cannot be read, the recognizer cannot start, or the run was made with other
            settings. A single turn that fails does not raise.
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
    recordings = read_corpus(corpus, None if segments else columns)
    cutter = Cutter(cutting, folder.speech_cache, columns if segments else None)
    cutter.require_table_for(recordings)
    with (
        closing(RayCluster(ray, settings, workers) if ray else LocalMachine(settings, workers)) as backend,
        folder.lock("traces", shard),
        open_writer(folder, backend.spec, settings) as writer,
    ):
        plan = make_plan(folder, corpus, recordings, cutter, limit=limit, shard=shard, append=append, vad=vad)
        result = execute_plan(plan, recordings, backend, writer, settings, drop_missing=drop_missing)
    summary = summarize_lag(folder.iter_traces()) | asdict(result)
    return result_frame(folder.table() if folder.store.parts() else to_table([]), summary)


def _default_corpus() -> Path:
    if Path(defaults.CORPUS).exists():
        return Path(defaults.CORPUS)
    log.warning(
        "There is no %s folder here, so this replays the packaged sample. For your own recordings, name their folder.",
        defaults.CORPUS,
    )
    return sample_folder()
