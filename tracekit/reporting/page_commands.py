"""The commands that the page offers, so that a reader can measure each of its policies again, or save one."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracekit import defaults
from tracekit.policy import Policy
from tracekit.reporting.last_score import ScoredDetector
from tracekit.reporting.local_paths import path_argument
from tracekit.storage.run import Run
from tracekit.storage.splits import run_splits

# The defaults of these come from the detector, so even a zero is spelled out.
ALWAYS_GIVEN = ("view", "asr_latency_ms", "poll_ms")
GIVEN_IF_SET = ("inputs", "model_ms", "recipe", "prompt", "answers", "keep_punctuation")


def _flag(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return flag
    return f"{flag} {shlex.quote(','.join(value) if isinstance(value, list) else str(value))}"


def command_on(run: Run, name: str, *arguments: str) -> str:
    """The tracekit command `name` on that run. The `arguments` are already quoted for a shell."""
    is_default = run.folder.absolute() == Path(defaults.RUN).absolute()
    where = () if is_default else (f"--run {path_argument(str(run.folder))}",)
    return " ".join(("tracekit", name, *where, *arguments))


def _leaves_out_test_turns(detector: ScoredDetector) -> bool:
    """The default split leaves out the test turns that any scored detector has seen, and `--split test` does not."""
    if detector.settings["split"] != "test":
        return False
    score = detector.score
    sides = run_splits(score.run, [trace for trace in score.all_traces if trace.has_sound]).side
    return bool(detector.counted.sum() < sum(t.is_usable and sides[t.id] == "test" for t in score.all_traces))


def _policy_parts(policy: Policy) -> dict[str, Any]:
    """Its threshold, delay and timeout. Of a graded policy, only those that its `waits` do not imply."""
    implied = Policy.graded(policy.waits) if policy.waits else None
    parts = {name: getattr(policy, name) for name in ("threshold", "delay_ms", "timeout_ms")}
    return {name: value for name, value in parts.items() if not implied or value != getattr(implied, name)}


class DetectorCommands:
    """Writes commands that take the same detector to the same turns, under the same conditions."""

    def __init__(self, detector: ScoredDetector) -> None:
        self._detector, settings = detector, detector.settings
        self._names, self._turns = [detector.name], [_flag("split", settings["split"])]
        if _leaves_out_test_turns(detector):
            named = [each for each in detector.score.detectors if each.origin == detector.origin]
            others = [each.name for each in named if not each.is_baseline and each is not detector]
            self._names, self._turns = others if detector.is_baseline else [detector.name, *others], []
        elif detector.is_baseline:
            settings = settings | {"inputs": None}  # It applies to named detectors only.
        if settings["within"] != defaults.WITHIN:
            self._turns.append(_flag("within", settings["within"]))
        self._conditions = [_flag(name, settings[name]) for name in ALWAYS_GIVEN]
        self._conditions += [_flag(name, settings[name]) for name in GIVEN_IF_SET if settings.get(name) is not None]
        if not detector.score.run.checks_version:  # Also true of a score from before turns were checked.
            self._conditions.append("--keep-untrusted")

    def _command(self, name: str, detectors: Sequence[str], *flags: str) -> str:
        named = (f"--detector {path_argument(detector)}" for detector in detectors)
        return command_on(self._detector.score.run, name, *named, *flags, *self._conditions)

    def _score(self, *flags: str) -> str:
        return self._command("score", self._names, *flags, *self._turns)

    def for_saved(self) -> str:
        return self._score()

    def for_budget(self, budget: str) -> str:
        return self._score(_flag("budget", budget))

    def for_policy(self, policy: Policy) -> str:
        waits = [_flag("waits", [f"{probability}:{ms}" for probability, ms in policy.waits])] if policy.waits else []
        return self._score(*waits, *(_flag(name, value) for name, value in _policy_parts(policy).items()))

    def for_current(self) -> str:
        name, policy = (self._detector.origin["current"][key] for key in ("detector", "policy"))
        parts = {"timeout_ms": policy["timeout_ms"]} if name == "timer" else _policy_parts(Policy(**policy))
        return self._score(f"--current {path_argument(name)}" + "".join(f",{k}={v}" for k, v in parts.items()))

    def to_tune(self, budget: float) -> str:
        """It writes a new folder, since the one that was scored may be in use."""
        return self._command(
            "tune", [self._detector.name], _flag("budget", f"{budget:.4g}"), _flag("output", "tuned-detector")
        )
