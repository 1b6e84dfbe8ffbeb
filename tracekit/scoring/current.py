"""The user's present set-up, as `--current` names it: a detector, and then any parts of its policy."""

import re
from dataclasses import dataclass

from tracekit.detectors.registry import DetectorSource
from tracekit.errors import TracekitError
from tracekit.policy import Policy
from tracekit.scoring.metrics import GivenPolicy

_SETTINGS = {"threshold": float, "delay_ms": int, "timeout_ms": int}
_EXAMPLE = "Write it as timer,timeout_ms=800 or DETECTOR,threshold=0.5,delay_ms=200,timeout_ms=1500."


@dataclass(frozen=True, slots=True)
class CurrentSetup:
    detector: DetectorSource
    policy: GivenPolicy


def parse_current(given: str) -> CurrentSetup:
    detector, *parts = (part.strip() for part in re.split(r",(?=[^,]*=)", given))
    if "=" in detector.partition("/")[0] or not detector:
        raise TracekitError(f"--current must start with a detector. {_EXAMPLE}")
    settings = {}
    for part in parts:
        name, _, value = (word.strip() for word in part.partition("="))
        if (name := name.lower().replace("-", "_")) not in _SETTINGS:
            raise TracekitError(f"--current has no setting {name!r}. {_EXAMPLE}")
        try:
            settings[name] = _SETTINGS[name](value)
            GivenPolicy(**settings)  # Checks the range.
        except (ValueError, TracekitError):
            raise TracekitError(f"In --current, {name} cannot be {value!r}. {_EXAMPLE}") from None
    if detector.partition(",")[0] == "timer" and "timeout_ms" not in settings:
        raise TracekitError(f"--current must say how long your timer waits. {_EXAMPLE}")
    return CurrentSetup(detector, GivenPolicy(**settings))


def describe_current(name: str, policy: Policy) -> str:
    """Words that can follow "Your"."""
    return f"{policy.timeout_ms} ms timer" if policy.is_timer else f"present set-up ({name}, which {policy.describe()})"
