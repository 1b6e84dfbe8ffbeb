"""The page gets mailed, so it says as little about the local disk as it can."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def path_argument(given: str) -> str:
    """A shell word for a name that may be a path, relative to the working or the home folder if it lies in one."""
    if (path := Path(given)).is_absolute():
        if path.is_relative_to(Path.cwd()):
            return shlex.quote(f"./{path.relative_to(Path.cwd())}")
        if path.is_relative_to(Path.home()):
            return "~/" + shlex.quote(str(path.relative_to(Path.home())))
    return shlex.quote(given)


def _short_names(names: list[str]) -> dict[str, str]:
    """For each name that is a local path, its last folder, or as much more as makes it differ from the other names."""
    paths = {name for name in names if Path(name).is_absolute() or name.startswith("..")}
    short: dict[str, str] = {}
    for name in sorted(paths):
        short[name] = Path(name).name
        if short[name] in names or sum(Path(other).name == short[name] for other in paths) > 1:
            short[name] = "/".join(Path(name).parts[-2:])
        while short[name] in names or list(short.values()).count(short[name]) > 1:
            short[name] += "′"
    return short


def without_paths(summary: Mapping[str, Any], model: object = None) -> dict[str, Any]:
    """A score's summary in which local detectors and the recognizer's `model` go by the names of their folders."""
    scores = [summary, *(result.get("earlier_score", {}) for result in summary["detectors"].values())]
    detectors = [*summary["detectors"], *(score["current"]["detector"] for score in scores if score.get("current"))]
    parts = [part.removeprefix("zero-shot:") for name in detectors for part in name.split("+")]
    short = _short_names([*parts, str(model)])
    pattern = re.compile("|".join(map(re.escape, sorted(short, key=len, reverse=True))) or "(?!)")

    def shortened(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda match: short[match[0]], value)
        if isinstance(value, Mapping):
            return {shortened(key): shortened(item) for key, item in value.items()}
        return list(map(shortened, value)) if isinstance(value, list) else value

    return shortened(summary)
