"""The arguments and output of `tracekit import`."""

from typing import Annotated, Any

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli.corpus_options import Channel, ColumnNames, OneTurn, SplitAtMs, parse_pairs
from tracekit.cli.options import AsJson, RunFolder
from tracekit.cli.output import Summary, present, say, show_lag
from tracekit.util.wording import counted


def _show_calls(counts: Summary) -> None:
    say(
        f"{counted(counts['calls'], 'call was', 'calls were')} read, of which "
        f"{counted(counts['unfinished_calls'], 'is still going on or was', 'are still going on or were')} killed. "
        f"{counted(counts['turns_with_audio'], 'turn has', 'turns have')} audio."
    )
    if counts["unfinished_turns"] or counts["backchannels"]:
        say(
            f"{counted(counts['unfinished_turns'], 'turn was', 'turns were')} left out as the recording stops "
            f"too soon, and {counts['backchannels']} as the agent talked through them."
        )
    if counts["cut_off_by_app"]:
        pauses, times = counted(counts["pauses"], "pause"), counted(counts["cut_off_by_app"], "time")
        say(f"The turns have {pauses}. The app cut the user off {times}.")


def _show(summary: Summary) -> None:
    say(
        f"{counted(summary['imported'], 'turn')} imported from {summary['format']}, "
        f"{summary['without_final']} left out for having no final."
    )
    if cut_short := summary["cut_short"]:
        say(f"{len(cut_short)} left out because the log ends before the speech does. The first: {cut_short[0]}")
    if summary["added"] != summary["imported"] or summary["removed"]:
        say(
            f"{counted(summary['added'], 'is', 'are')} new, {counted(summary['unchanged'], 'was', 'were')} already in "
            f"the run, and {counted(summary['replaced'], 'replaces', 'replace')} an earlier version. "
            f"{counted(summary['removed'], 'was', 'were')} removed for no longer being in the log."
        )
    if summary["renamed"]:
        say(f"{counted(summary['renamed'], 'id')} got a suffix such as ~2, as an earlier log had the same path.")
    if recorded := summary.get("recorded"):
        _show_calls(recorded)
    if "times_from" in summary:
        say(f"A turn ends at {'; or at '.join(summary['turn_ends_at'])}.")
        say(f"Times come from {'; or from '.join(summary['times_from'])}.")
    show_lag(summary)


def command(
    logs: Annotated[list[str], Argument(metavar="LOG...", help="Log files, or folders of them.")],
    run: RunFolder = defaults.RUN,
    format: Annotated[
        str,
        Option(
            help="The format of the logs: auto (detect it), events, recorder, livekit, "
            "deepgram, assemblyai, aws, speechmatics, openai-realtime, google, azure, "
            "soniox or elevenlabs."
        ),
    ] = "auto",
    corpus: Annotated[
        str | None, Option(help="The recordings that belong to the logs. They show when the user spoke and paused.")
    ] = None,
    columns: ColumnNames = None,
    split_at_ms: SplitAtMs = None,
    channel: Channel = None,
    one_turn: OneTurn = False,
    append: Annotated[
        bool, Option("--append", help="Add these turns to the run, and keep every turn that it already holds.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import partials that a live app has logged.

    It reads the Recorder's folder, your own table of events, or the raw messages of a speech service.

    \b
    Examples:
      tracekit import calls
      tracekit import events.csv --corpus recordings
    """
    arguments: dict[str, Any] = locals() | {"columns": parse_pairs("--column", columns)}
    del arguments["as_json"]
    present(tracekit.import_logs(**arguments).attrs["summary"], as_json, _show)
