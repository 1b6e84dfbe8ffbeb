"""The arguments and output of `tracekit replay`."""

import json
import re
from typing import Annotated, Any

from typer import Argument, Exit, Option

import tracekit
from tracekit import defaults
from tracekit.cli.corpus_options import Channel, ColumnNames, OneTurn, SplitAtMs, parse_pairs
from tracekit.cli.options import Append, AsJson, RunFolder
from tracekit.cli.output import Summary, present, say, show_lag
from tracekit.util.wording import counted


def _parse_shard(shard: str | None) -> tuple[int, int] | None:
    if shard is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", shard)):
        raise tracekit.TracekitError(f"--shard takes I/N, such as 0/4; not {shard!r}.")
    return int(match[1]), int(match[2])


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def parse_options(pairs: list[str] | None) -> dict[str, Any]:
    """A recognizer's options. A value is read as JSON if it is valid JSON, and as text otherwise."""
    return {name: _parse_value(value) for name, value in parse_pairs("--option", pairs).items()}


def show_replay(summary: Summary) -> None:
    say(f"{summary['replayed']} replayed, {summary['unchanged']} already done, {len(summary['failed'])} failed.")
    if summary["dropped"]:
        dropped = counted(len(summary["dropped"]), "turn was", "turns were")
        say(f"{dropped} dropped, because the corpus no longer has the audio.")
    show_lag(summary)


def command(
    corpus: Annotated[
        str | None,
        Argument(
            help="A recording, a folder of recordings, or a table that lists them. Default: ./corpora, or the "
            "packaged sample."
        ),
    ] = None,
    run: RunFolder = defaults.RUN,
    recognizer: Annotated[
        str,
        Option(
            help="The speech recognizer: whisper (as faster-whisper decodes), whisper-fast (much quicker), "
            "pocketsphinx, your own as module:Class or 'command:PROGRAM ARGS', or a hosted one as "
            "livekit:PROVIDER."
        ),
    ] = "whisper",
    options: Annotated[
        list[str] | None,
        Option("--option", metavar="NAME=VALUE", help="A setting for a recognizer other than Whisper. Repeatable."),
    ] = None,
    model: Annotated[
        str, Option(help="The Whisper model: a name, a folder or a Hugging Face repository.")
    ] = defaults.WHISPER,
    final_model: Annotated[
        str | None, Option(help="The Whisper model for the final transcript. Default: the same as --model.")
    ] = None,
    language: Annotated[
        str | None, Option(help="A language code or name, such as en. Default: from the corpus, or detected.")
    ] = None,
    step_ms: Annotated[int, Option(help="How much audio the recognizer gets between two partials.")] = defaults.STEP_MS,
    tail_ms: Annotated[int, Option(help="How long to keep decoding after the end of speech.")] = defaults.TAIL_MS,
    vad: Annotated[
        bool,
        Option(
            help="Decode only from the first speech until --tail-ms after the last. --no-vad decodes the whole file."
        ),
    ] = True,
    pause_decode: Annotated[
        bool, Option("--pause-decode", help="Ask for an extra partial 200 ms into each silence.")
    ] = False,
    beam_size: Annotated[int, Option(help="Whisper's beam size. 1 is greedy decoding.")] = 1,
    prompt: Annotated[str | None, Option(help="Whisper's initial prompt.")] = None,
    compute_type: Annotated[
        str | None, Option(help="Whisper's number format. Default: int8 on a CPU, float16 on CUDA.")
    ] = None,
    device: Annotated[str, Option(help="Where Whisper runs: auto, cpu or cuda.")] = "auto",
    columns: ColumnNames = None,
    split_at_ms: SplitAtMs = None,
    channel: Channel = None,
    segments: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of who spoke when, which is used to cut recordings into turns."),
    ] = None,
    user: Annotated[
        str | None, Option(metavar="ROLE", help="The user's role or speaker name in the --segments table.")
    ] = None,
    one_turn: OneTurn = False,
    limit: Annotated[int | None, Option(help="Replay only the first N turns, in the order of their ids.")] = None,
    workers: Annotated[int | None, Option(help="The number of worker processes. Default: one per core.")] = None,
    append: Append = False,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Remove the turns whose recordings are no longer in the corpus.")
    ] = False,
    shard: Annotated[
        str | None,
        Option(metavar="I/N", help="Divide the corpus into N shards and replay only shard I, counted from 0."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Replay on a Ray cluster, given as HOST:PORT or auto.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run recordings through a recognizer and store its partials.

    Each recording is one turn, unless you cut it with --split-at-ms, --channel or --segments. If you run the command
    again, it resumes, and replays only new or changed audio.

    \b
    Example:
      tracekit replay calls --language en --recognizer whisper-fast
    """
    arguments: dict[str, Any] = locals() | {
        "shard": _parse_shard(shard),
        "options": parse_options(options),
        "columns": parse_pairs("--column", columns),
    }
    del arguments["as_json"]
    summary = tracekit.replay(**arguments).attrs["summary"]
    present(summary, as_json, show_replay)
    if summary["failed"]:
        raise Exit(1)
