"""The arguments and output of `tracekit import`."""

from typing import Annotated, Any

from typer import Argument, Option

import tracekit
from tracekit import defaults
from tracekit.cli.corpus_options import Channel, ColumnNames, OneTurn, SplitAtMs, parse_pairs
from tracekit.cli.options import AsJson, RunFolder
from tracekit.cli.output import Summary, present, say, show_lag


def _show_calls(counts: Summary) -> None:
    say(
        f"{counts['calls']} calls were read, of which {counts['unfinished_calls']} are still going on or were killed. "
        f"{counts['turns_with_audio']} turns have audio."
    )
    if counts["unfinished_turns"] or counts["backchannels"]:
        say(
            f"{counts['unfinished_turns']} turns were left out as the recording stops before they are over, "
            f"and {counts['backchannels']} as the agent talked through them."
        )
    if counts["cut_off_by_app"]:
        say(f"The turns have {counts['pauses']} pauses. The app cut the user off {counts['cut_off_by_app']} times.")


def _show(summary: Summary) -> None:
    say(
        f"{summary['imported']} turns imported from {summary['format']}, "
        f"{summary['without_final']} left out for having no final."
    )
    if cut_short := summary["cut_short"]:
        say(f"{len(cut_short)} left out because the log ends before the speech does. The first: {cut_short[0]}")
    if summary["added"] != summary["imported"] or summary["removed"]:
        say(
            f"{summary['added']} are new, {summary['unchanged']} were already in the run, and {summary['replaced']} "
            f"replace an earlier version. {summary['removed']} that the log no longer gives were removed."
        )
    if summary["renamed"]:
        say(f"{summary['renamed']} have a suffix such as ~2 on their id, as an earlier log had the same path.")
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
