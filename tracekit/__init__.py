"""Train and score end-of-turn detectors on the partials that a streaming recognizer really emits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracekit.errors import needs_full_install

if TYPE_CHECKING:
    from tracekit import plots as plots
    from tracekit.commands.check import check as check
    from tracekit.commands.compare import compare as compare
    from tracekit.commands.demo import demo as demo
    from tracekit.commands.export import export_eot_bench as export_eot_bench
    from tracekit.commands.export import export_onnx as export_onnx
    from tracekit.commands.import_logs import import_logs as import_logs
    from tracekit.commands.label import label as label
    from tracekit.commands.listen import listen as listen
    from tracekit.commands.replay import replay as replay
    from tracekit.commands.report import report as report
    from tracekit.commands.score import score as score
    from tracekit.commands.show import show as show
    from tracekit.commands.train import train as train
    from tracekit.commands.tune import tune as tune
    from tracekit.detectors.moment import Moment as Moment
    from tracekit.errors import TracekitError as TracekitError
    from tracekit.live.endpointer import Endpointer as Endpointer
    from tracekit.live.recording.recorder import Recorder as Recorder
    from tracekit.live.turn_state import Decision as Decision
    from tracekit.policy import Policy as Policy
    from tracekit.recognizers.whisper.fast.recognizer import whisper_fast as whisper_fast
    from tracekit.storage.run import Run as Run
    from tracekit.traces import Message as Message
    from tracekit.traces import Trace as Trace

# Imported on first use, so that `tracekit --help` and a live app pay only for what they need.
_HOMES = {
    "Decision": "live.turn_state",
    "Endpointer": "live.endpointer",
    "Message": "traces",
    "Moment": "detectors.moment",
    "Policy": "policy",
    "Recorder": "live.recording.recorder",
    "Run": "storage.run",
    "Trace": "traces",
    "TracekitError": "errors",
    "check": "commands.check",
    "compare": "commands.compare",
    "demo": "commands.demo",
    "export_eot_bench": "commands.export",
    "export_onnx": "commands.export",
    "import_logs": "commands.import_logs",
    "label": "commands.label",
    "listen": "commands.listen",
    "replay": "commands.replay",
    "report": "commands.report",
    "score": "commands.score",
    "show": "commands.show",
    "train": "commands.train",
    "tune": "commands.tune",
    "whisper_fast": "recognizers.whisper.fast.recognizer",
}
__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tracekit' has no attribute {name!r}")
    with needs_full_install(f"tracekit.{name}"):
        if name == "plots":
            return import_module("tracekit.plots")
        return getattr(import_module(f"tracekit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
