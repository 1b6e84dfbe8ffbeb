"""A detector: members that read or listen, and for each set of inputs a combiner and a policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.detectors.combiner import Combiner, member_feature
from tracekit.detectors.member import Member
from tracekit.detectors.seen import Seen
from tracekit.errors import TracekitError, require_range
from tracekit.policy import NO_ANSWER, Policy
from tracekit.util.files import digest

INPUTS = ("text", "audio", "text,audio")


def parse_inputs(given: str) -> str:
    """One of `INPUTS`, from names in any order."""
    names = {name.strip().lower() for name in given.split(",")}
    if not names <= {"text", "audio"}:
        raise TracekitError(f"--inputs takes text, audio or text,audio; not {given!r}.")
    return ",".join(sorted(names, reverse=True))


@dataclass(frozen=True, slots=True)
class Mode:
    """How a detector decides on one set of inputs. Without a combiner, its one member's answer is the probability."""

    policy: Policy
    combiner: Combiner | None = None
    by_language: Mapping[str, Policy] = field(default_factory=dict)  # Languages that have a policy of their own.


@dataclass(frozen=True, slots=True)
class AppConditions:
    """The delays of the app that a policy is tuned for."""

    asr_latency_ms: int = 0
    poll_ms: int = 0
    model_ms: Mapping[str, int] = field(default_factory=dict)  # By member, the time that an answer takes.

    def __post_init__(self) -> None:
        require_range("--asr-latency-ms", self.asr_latency_ms, 0, 60_000)
        require_range("--poll-ms", self.poll_ms, 0, 60_000)
        for value in self.model_ms.values():
            require_range("--model-ms", value, 0, 60_000)


@dataclass(frozen=True, slots=True)
class Detector:
    """Anything that `score` ranks. One without members is a silence timer, and one without modes is not tuned yet."""

    name: str
    members: tuple[Member, ...] = ()
    combines: bool = False  # Whether tuning fits a combiner, which also weighs the turn's timing.
    modes: Mapping[str, Mode] = field(default_factory=dict)  # By inputs.
    budget: float | None = None  # The share of cut-off pauses that the modes were tuned for.
    conditions: AppConditions = field(default_factory=AppConditions)
    view: str | None = None  # The partials' text that it was trained or tuned on: "text" or "stable".
    recognizer: Mapping[str, Any] | None = None
    training: Mapping[str, Any] = field(default_factory=dict)
    tuned_on: Seen = field(default_factory=Seen)
    folder: Path | None = None  # The local folder that it was loaded from, if any.

    @property
    def inputs(self) -> str:
        """All that it can use."""
        return self.inputs_in_use(has_text=True, has_audio=True)

    @property
    def possible_inputs(self) -> tuple[str, ...]:
        """Each set of inputs that it can run on. The last is all that it can use."""
        return INPUTS[: INPUTS.index(self.inputs) + 1]

    @property
    def policy(self) -> Policy | None:
        """Its saved policy for all of its inputs."""
        return self.modes[self.inputs].policy if self.modes else None

    @property
    def trained_on(self) -> Seen:
        return reduce(or_, {member.trained_on for member in self.members}, Seen())

    @property
    def fingerprint(self) -> str:
        prints = [member.fingerprint for member in self.members]
        return digest(prints, self.modes) if any(prints) else ""

    def members_for(self, inputs: str) -> list[Member]:
        return [member for member in self.members if member.input in inputs]

    def inputs_in_use(self, has_text: bool, has_audio: bool) -> str:
        """The mode that decides, given what has arrived. On "text" with no text member, it goes by timing alone."""
        if not (has_audio and self.members_for("audio")):
            return "text"
        return "text,audio" if has_text and self.members_for("text") else "audio"

    def probability(self, inputs: str, combiner: Combiner | None, answers: Mapping[str, Any], timing: Any) -> Any:
        """The probability in a silence, or NO_ANSWER until every member that it rests on has answered.

        Args:
            inputs: The inputs in use.
            combiner: Their combiner, if they have one.
            answers: By member, a probability or NO_ANSWER.
            timing: A value for each name in `combiner.TIMING`. All values are numbers, or all are arrays.
        """
        heard = {member.name: answers[member.name] for member in self.members_for(inputs)}
        if combiner is None:
            return next(iter(heard.values()), NO_ANSWER)
        combined = combiner.probability({name: member_feature(answer) for name, answer in heard.items()} | timing)
        return np.where(reduce(np.minimum, heard.values(), 0) < 0, NO_ANSWER, combined)

    def on_inputs(self, inputs: str) -> "Detector":
        """The detector as an app runs it that gives it only these inputs."""
        if inputs not in self.possible_inputs:
            raise TracekitError(f"{self.name} has no model for --inputs {inputs}. It uses {self.inputs}.")
        narrowed = replace(self, members=tuple(self.members_for(inputs)))
        modes = {name: mode for name, mode in self.modes.items() if name in narrowed.possible_inputs}
        if inputs == "audio" and self.members_for("text"):
            modes.pop("text", None)  # It rests on the text members.
        return replace(narrowed, modes=modes)
