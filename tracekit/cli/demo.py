"""The arguments and output of `tracekit demo`."""

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.export import show_onnx
from tracekit.cli.label import show_audit
from tracekit.cli.output import Summary, present, say
from tracekit.cli.replay import show_replay
from tracekit.cli.report import show_report
from tracekit.cli.score_output import show_score
from tracekit.cli.train import show_training

SHOW = {
    "replay": show_replay,
    "label": show_audit,
    "train": show_training,
    "export": show_onnx,
    "score": show_score,
    "report": show_report,
}
CAVEAT = "The sample's speech is synthetic. To learn what a detector gains you, replay recordings of your own users."


def _heading(name: str) -> None:
    say()
    say(f"== {name}", "bold cyan")


def _show_step(name: str, summary: Summary) -> None:
    _heading(name)
    SHOW[name](summary)


def _show_verdict(summary: Summary) -> None:
    _heading("verdict")
    say(summary["verdict"], "bold")
    say(CAVEAT)
    say(f"Open {summary['steps']['report']['path']} to see why, and to hear the turns.")


def command(run: options.RunFolder = defaults.RUN, as_json: options.AsJson = False) -> None:
    """Run every step on the sample recordings.

    This takes a few minutes, and downloads the models on first use. Afterwards, open run/report.html.
    """
    summary = tracekit.demo(run=run, on_step=None if as_json else _show_step).attrs["summary"]
    present(summary, as_json, _show_verdict)
