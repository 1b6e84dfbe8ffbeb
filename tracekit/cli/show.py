"""The arguments and output of `tracekit show`."""

from typing import Annotated, Any

from typer import Argument

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, show_lag, table

STABILITY_DEFINITIONS = (
    "Erasure: words taken back beyond the common prefix, summed over updates, per word of the final. "
    "Partial latency: the first partial at distance 0, minus the end of speech."
)
LISTED_TURNS = 30
SHOWN_CHARS = 200  # A timeline shows only the end of a longer partial. The JSON has all of it.
# Any other mode is a budget.
MODES = {"ungated": "ungated", "gated": "gated", "saved": "saved policy", "current": "current policy"}


def stability_figures(stability: Summary) -> dict[str, object]:
    return {
        "erasure": None if stability["erasure"] is None else f"{stability['erasure']:.2f}",
        "median partial latency, ms": stability["partial_latency_ms"],
        "looping partials": stability["looping_partials"],
        "finals' word error against references": percent(stability["final_word_error"], 1),
    }


def _show_checked_turns(summary: Summary) -> None:
    from tracekit.trust import REASONS

    set_aside, repaired = summary["set_aside_turns"], summary["repaired_turns"]
    if set_aside:
        rows = [(turn["id"], REASONS[turn["reason"]], turn["final"][-60:]) for turn in set_aside[:LISTED_TURNS]]
        table("Turns that are set aside", ("id", "reason", "end of the final"), rows, text_columns=3)
    if repaired:
        say(f"Turns with a blip taken out of their speech: {', '.join(repaired[:LISTED_TURNS])}.")
    if max(len(set_aside), len(repaired)) > LISTED_TURNS:
        say(f"Only the first {LISTED_TURNS} of each kind are listed here. --json has them all.")


def _show_run(summary: Summary) -> None:
    languages = ", ".join(f"{code} {count}" for code, count in summary["languages"].items())
    pauses = "unknown" if summary["pauses"] is None else summary["pauses"]
    say(f"{summary['recognizer']} {summary['settings'].get('model') or ''}".strip(), "bold")
    say(f"Speakers: {summary['speakers'] or 'unknown'}. Pauses: {pauses}. Languages: {languages}.")
    show_lag(summary)
    table("Stability", ("", ""), stability_figures(summary["stability"]).items())
    say(STABILITY_DEFINITIONS, "dim")
    _show_checked_turns(summary)
    if summary["verdict"]:
        say(summary["verdict"], "bold")
    say(f"For one turn, give its id, such as {', '.join(summary['first_ids'])}.")


def _describe_fire(fire: Summary) -> str:
    policy = MODES.get(fire["mode"]) or f"{float(fire['mode']) * 100:.3g}% policy"
    if fire["interrupted"]:
        how = {"right": " near the last word", "early": " early", "missed": " by timing out"}.get(fire["outcome"], "")
        return f"{policy} cuts the speaker off{how}"
    return f"{policy} {'times out' if fire['outcome'] == 'missed' else 'fires'}: {fire['outcome']}"


def _show_turn(summary: Summary) -> None:
    events: list[tuple[Any, ...]] = []
    for partial in summary["partials"]:
        text = partial["text" if summary["view"] == "text" else "stable_text"]
        if text and len(text) > SHOWN_CHARS:
            text = f"…{text[-SHOWN_CHARS:]}"
        label = (
            f"({partial['left_out'].replace('_', ' ')})"
            if partial["left_out"]
            else ("unfinished", "finished")[partial["label"]]
        )
        probability = None if partial["probability"] is None else f"{partial['probability']:.3f}"
        events.append((partial["time_ms"], text, label, partial["distance"], probability))
    marks = [(span["start_ms"], "-- speech") for span in summary["speech"] or ()]
    marks += [
        (span["start_ms"], f"-- pause of {span['end_ms'] - span['start_ms']} ms") for span in summary["pauses"] or ()
    ]
    marks += [(span["start_ms"], "-- a blip, which is not speech") for span in summary["blips"]]
    marks.append((summary["speech_end_ms"], "-- end of speech"))
    marks += [(fire["time_ms"], f">> {_describe_fire(fire)}") for fire in summary["fires"]]
    events += [(time_ms, text, "", "", "") for time_ms, text in marks if time_ms is not None]
    for message in summary["context"]:
        say(f"{message['role']}: {message['content']}", "dim")
    table(
        summary["id"],
        ("ms", "partial", "label", "distance", "p"),
        sorted(events, key=lambda event: event[0]),
        text_columns=3,
    )
    for name in ("final", "reference"):
        if summary[name] is not None:
            say(f"{name}: {summary[name]}")


def _show(summary: Summary) -> None:
    (_show_turn if "id" in summary else _show_run)(summary)
    for notice in summary["notices"]:
        say(notice, "yellow")


def command(
    turn_id: Annotated[
        str | None, Argument(metavar="[ID]", help="The id of one turn. Default: summarise the whole run.")
    ] = None,
    run: options.RunFolder = defaults.RUN,
    keep_untrusted: options.KeepUntrusted = False,
    as_json: options.AsJson = False,
) -> None:
    """Summarise a run, or print one turn's timeline.

    The summary says how far the partials lag, and lists the turns that were set aside. The timeline has a turn's
    partials, pauses and labels, and where each policy of the last score ended it.
    """
    present(tracekit.show(**options.api_arguments(locals())).attrs["summary"], as_json, _show)
