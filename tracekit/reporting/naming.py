"""Commands and names for a page that is mailed: they tell no more of the local disk than they must."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tracekit import defaults
from tracekit.policy import Policy
from tracekit.reporting.results import Results
from tracekit.storage.splits import run_splits

CONDITIONS = {"view": None, "within": defaults.WITHIN, "asr_latency_ms": 0, "poll_ms": 0}
READING = ("recipe", "prompt", "answers", "keep_punctuation")


def _path_argument(given: str) -> str:
    """A shell word for a name that may be a path, without the working or the home folder."""
    if (path := Path(given)).is_absolute():
        if path.is_relative_to(Path.cwd()):
            return shlex.quote(f"./{path.relative_to(Path.cwd())}")
        if path.is_relative_to(Path.home()):
            return "~/" + shlex.quote(str(path.relative_to(Path.home())))
    return shlex.quote(given)


def _flag(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return flag
    return f"{flag} {shlex.quote(','.join(value) if isinstance(value, list) else str(value))}"


def score_commands(results: Results) -> Callable[[Policy], str]:
    """A function from a policy to the command that counts it on the same turns in the same way."""
    settings, names = results.settings, [results.detector]
    spoken = [trace for trace in results.all_traces if not trace.is_silent]
    # The default split spares test turns that any scored detector has seen, and `--split test` does not.
    is_spared = settings["split"] == "test" and len(results.traces) < list(
        run_splits(results.run, spoken).side.values()
    ).count("test")
    if is_spared or "+" in results.detector:  # A fusion, too, is fitted on what none of them has seen.
        names = [name for name, result in results.summary["detectors"].items() if "verdict" in result]
    before = ["tracekit score", *(f"--detector {_path_argument(name)}" for name in names)]
    if results.run.folder.absolute() != Path(defaults.RUN).absolute():
        before.insert(1, f"--run {_path_argument(str(results.run.folder))}")
    after = [] if is_spared else [_flag("split", settings["split"])]
    after += [_flag(name, settings[name]) for name, usual in CONDITIONS.items() if settings[name] != usual]
    after += [_flag(name, settings[name]) for name in READING if settings.get(name)]

    def command(policy: Policy) -> str:
        flags = (_flag(name, getattr(policy, name)) for name in ("threshold", "delay_ms", "timeout_ms"))
        return " ".join((*before, *flags, *after))

    return command


def without_paths(summary: Mapping[str, Any], model: object = None) -> dict[str, Any]:
    """A score's summary in which local detectors and models go by their last folders' names."""
    parts = [part.removeprefix("zero-shot:") for name in summary["detectors"] for part in name.split("+")]
    paths = {name for name in (*parts, str(model)) if Path(name).is_absolute() or name.startswith("..")}
    short: dict[str, str] = {}
    for name in sorted(paths):
        short[name] = Path(name).name
        if short[name] in parts or sum(Path(other).name == short[name] for other in paths) > 1:
            short[name] = "/".join(Path(name).parts[-2:])
        while short[name] in parts or list(short.values()).count(short[name]) > 1:
            short[name] += "′"
    pattern = re.compile("|".join(map(re.escape, sorted(paths, key=len, reverse=True))) or "(?!)")

    def hide(text: str) -> str:
        return pattern.sub(lambda match: short[match[0]], text)

    return {
        **summary,
        "verdict": hide(summary["verdict"]),
        "signature": hide(summary["signature"]),
        "notices": list(map(hide, summary["notices"])),
        "detectors": {
            hide(name): result | ({"verdict": hide(result["verdict"])} if "verdict" in result else {})
            for name, result in summary["detectors"].items()
        },
    }
