"""The command line: argument parsing and Rich output around the Python API."""

import logging
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from tracekit.errors import TracekitError, message_of

# Each command's module here, which has a function `command`.
COMMANDS = {
    "demo": "demo",
    "replay": "replay",
    "import": "import_logs",
    "label": "label",
    "train": "train",
    "tune": "tune",
    "score": "score",
    "check": "check",
    "show": "show",
    "compare": "compare",
    "report": "report",
    "export": "export",
    "listen": "listen",
}


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tracekit.cli.output import printable

        print(printable(record.getMessage()), file=sys.stderr)  # Looked up now: a progress bar replaces it.


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tracekit {version('tracekit-eot')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def tracekit(
        _: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
        ] = False,
    ) -> None:
        """Measure and train end-of-turn detectors on your own recognizer's partial transcripts.

        To see every step on sample recordings, run `tracekit demo`. With your own data, the usual order is replay (or
        import), label, train, score, report and export.
        """

    for name, module in COMMANDS.items():
        app.command(name)(import_module(f"tracekit.cli.{module}").command)
    return app


def main() -> None:
    log = logging.getLogger("tracekit")
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        build_app()(prog_name="tracekit")
    except (TracekitError, OSError) as error:
        log.error("%s", message_of(error))
        sys.exit(1)
