"""The `tracekit score` commands that the page offers, so that a reader can measure each of its policies again."""

import shlex
from pathlib import Path
from typing import Any

from tracekit import defaults
from tracekit.policy import Policy
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.local_paths import path_argument
from tracekit.storage.splits import run_splits

# The defaults of these come from the detector, so even a zero is spelled out.
ALWAYS_GIVEN = ("view", "asr_latency_ms", "poll_ms")
GIVEN_IF_SET = ("inputs", "model_ms", "recipe", "prompt", "answers", "keep_punctuation")


def _flag(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return flag
    return f"{flag} {shlex.quote(','.join(value) if isinstance(value, list) else str(value))}"


def _leaves_out_test_turns(score: LastScore) -> bool:
    """The default split leaves out the test turns that any scored detector has seen, and `--split test` does not."""
    if score.settings["split"] != "test":
        return False
    sides = run_splits(score.run, [trace for trace in score.all_traces if not trace.is_silent]).side
    return len(score.traces) < list(sides.values()).count("test")


class ScoreCommand:
    """Writes commands that score the same detector on the same turns, under the same conditions."""

    def __init__(self, score: LastScore) -> None:
        settings, names = score.settings, [score.detector]
        self._conditions = [_flag("split", settings["split"])]
        if _leaves_out_test_turns(score):
            results, self._conditions = score.summary["detectors"].items(), []
            names = [name for name, result in results if not result["is_baseline"] and "earlier_score" not in result]
        self._start = ["tracekit score", *(f"--detector {path_argument(name)}" for name in names)]
        if score.run.folder.absolute() != Path(defaults.RUN).absolute():
            self._start.insert(1, f"--run {path_argument(str(score.run.folder))}")
        if settings["within"] != defaults.WITHIN:
            self._conditions.append(_flag("within", settings["within"]))
        self._conditions += [_flag(name, settings[name]) for name in ALWAYS_GIVEN]
        self._conditions += [_flag(name, settings[name]) for name in GIVEN_IF_SET if settings.get(name) is not None]

    def _with(self, *flags: str) -> str:
        return " ".join((*self._start, *flags, *self._conditions))

    def for_saved(self) -> str:
        return self._with()

    def for_budget(self, budget: str) -> str:
        return self._with(_flag("budget", budget))

    def for_policy(self, policy: Policy) -> str:
        parts = {name: getattr(policy, name) for name in ("threshold", "delay_ms", "timeout_ms")}
        if policy.waits:
            implied = Policy.graded(policy.waits)
            changed = {name: value for name, value in parts.items() if value != getattr(implied, name)}
            parts = {"waits": [f"{probability}:{wait_ms}" for probability, wait_ms in policy.waits], **changed}
        return self._with(*(_flag(name, value) for name, value in parts.items()))
