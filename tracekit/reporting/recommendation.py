"""The answer at the top of the page: which detector to use, what it gains, and what to run next."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.detectors.registry import BASELINES
from tracekit.reporting.last_score import LastScore, ScoredDetector, is_tuned_by_folds, read_metrics
from tracekit.reporting.local_paths import path_argument
from tracekit.reporting.page_commands import DetectorCommands, command_on
from tracekit.reporting.page_policies import current_turns, tuned_turns
from tracekit.reporting.sample import is_packaged_sample
from tracekit.scoring.results import PolicyMetrics
from tracekit.scoring.verdict import CURRENT, share

STANDINGS = ("better", "unclear", "worse")


@dataclass(frozen=True, slots=True)
class Contender:
    """One side of the comparison."""

    role: str  # Such as "Recommended" or "Your set-up".
    label: str
    metrics: PolicyMetrics
    measured_on: str  # What the turns of `metrics` are.
    is_winner: bool


@dataclass(frozen=True, slots=True)
class NextStep:
    purpose: str
    command: str


@dataclass(frozen=True, slots=True)
class Recommendation:
    detector: ScoredDetector  # The best of the named detectors, whether or not it beats the present set-up.
    headline: str
    contenders: list[Contender]
    next_step: NextStep
    is_sample: bool  # Whether the turns are the packaged sample, from which no detector should be shipped.


@dataclass(frozen=True, slots=True)
class _Tuned:
    """A detector at the rate of cut-offs that the verdict is about: the present set-up's, or else the budget."""

    detector: ScoredDetector
    budget: float
    figures: Mapping[str, Any]
    comparison: Mapping[str, Any] | None  # With the present set-up, or else with the timer.

    @property
    def standing(self) -> str:
        return self.comparison["standing"] if self.comparison else "unclear"

    @property
    def gain_ms(self) -> int:
        return -self.comparison["latency_at_equal_cutoffs_ms"] if self.comparison else 0

    def contender(self, role: str, is_winner: bool) -> Contender:
        label = f"{self.detector.label}, tuned to {share(self.budget)}"
        return Contender(role, label, read_metrics(self.figures), tuned_turns(self.detector.result), is_winner)


def _tuned(detector: ScoredDetector) -> _Tuned | None:
    result = detector.result
    if not is_tuned_by_folds(result):
        return None
    if figures := result["at_current"]:
        return _Tuned(detector, detector.origin["current"]["cutoff_rate"], figures, figures["versus"].get(CURRENT))
    if by_budget := result["out_of_fold"] or result["budgets"]:
        budget, figures = next(iter(by_budget.items()))
        return _Tuned(detector, float(budget), figures, figures["versus"].get("timer"))
    return None


def _is_plugin(detector: ScoredDetector) -> bool:
    """Whether a part of it is Python code, named as `module:name` or by a function's own name."""
    return not detector.result["saved"] and not all(
        part in (*BASELINES, "smart-turn") or part.startswith("zero-shot") or "/" in part or Path(part).is_dir()
        for part in detector.name.split("+")
    )


def _is_runs_own(detector: ScoredDetector) -> bool:
    return Path(detector.name).absolute() == detector.score.run.detector.absolute()


def _to_ship(best: _Tuned) -> NextStep:
    detector, run, saved = best.detector, best.detector.score.run, best.detector.result["saved"]
    commands = DetectorCommands(detector)
    if _is_plugin(detector):
        purpose = "A Python plug-in cannot be saved, so give its policy to the Endpointer. This command spells it out"
        return NextStep(purpose, commands.for_policy(read_metrics(best.figures).policy))
    if not saved or saved["policy"] != best.figures["policy"]:
        return NextStep("Save the detector with this policy", commands.to_tune(best.budget))
    if _is_runs_own(detector) and not detector.settings.get("inputs"):
        return NextStep("Export the detector for your app", command_on(run, "export", "--onnx detector-onnx --int8"))
    listen = command_on(run, "listen", "RECORDING", f"--detector {path_argument(detector.name)}")
    return NextStep("The detector is ready to load. Watch it on a recording", listen)


def _to_improve(score: LastScore) -> NextStep:
    run, is_imported = score.run, score.run.header()["recognizer"] == "import"
    if score.summary["pauses"] is None:
        purpose = "Import the logs with their recordings, so that cut-offs can be measured"
        return NextStep(purpose, command_on(run, "import", "LOGS --corpus RECORDINGS"))
    if not score.summary["own_detector"]:
        return NextStep("Train a detector on these turns", f"{command_on(run, 'label')} && {command_on(run, 'train')}")
    if not any(map(_is_runs_own, score.detectors)):
        return NextStep("Score the detector that was trained on this run", command_on(run, "score"))
    more = ("import", "MORE_LOGS --corpus RECORDINGS --append") if is_imported else ("replay", "MORE_RECORDINGS")
    return NextStep("Add turns of more speakers, then label, train and score again", command_on(run, *more))


def _headline(detector: ScoredDetector, best: _Tuned | None, rival: str) -> str:
    if detector.name == "timer":
        return "Only a silence timer was scored, so there is no detector to recommend."
    if not is_tuned_by_folds(detector.result):
        return "This score is from release 0.1.0. Score again to get a recommendation."
    if best and best.standing == "better":
        return (
            f"Use {detector.label}. It answers {best.gain_ms:,} ms sooner than {rival}, at the same rate of cut-offs."
        )
    if best and best.standing == "worse":
        return f"Keep {rival}. At the same rate of cut-offs, {detector.label} answers {-best.gain_ms:,} ms later."
    return f"These turns cannot tell whether {detector.label} beats {rival}."


def recommend(score: LastScore) -> Recommendation:
    """Compare the best of the named detectors with the user's present set-up, or with a tuned timer if there is none.

    Detectors that were kept from an earlier score were measured under other settings, so they take no part.
    """
    timer = next(each for each in score.detectors if each.name == "timer")
    named = [each for each in score.detectors if not (each.is_baseline or each.is_earlier or each is timer)]
    tuned = filter(None, map(_tuned, named))
    best = min(tuned, key=lambda each: (STANDINGS.index(each.standing), -each.gain_ms), default=None)
    detector = best.detector if best else next(iter(named), timer)
    wins, loses = (best is not None and best.standing == standing for standing in ("better", "worse"))

    rival, contenders = "a silence timer", []
    if best:
        contenders.append(best.contender("Recommended" if wins else "Best detector", wins))
    if current := score.shareable.get("current"):
        metrics = read_metrics(current)
        contenders.append(Contender("Your set-up", current["detector"], metrics, current_turns(current), loses))
        if not best or best.detector.result["at_current"]:
            rival = f"your {current['description'] if metrics.policy.is_timer else 'present set-up'}"
    elif tuned_timer := _tuned(timer):
        contenders.append(tuned_timer.contender("No detector", loses))

    if is_sample := is_packaged_sample(score.all_traces):
        next_step = NextStep("Try it on your own recordings", "tracekit replay path/to/recordings --run my-run")
    elif not is_tuned_by_folds(detector.result):
        next_step = NextStep(
            "Score again", command_on(score.run, "score", f"--detector {path_argument(detector.name)}")
        )
    else:
        next_step = _to_ship(best) if best and wins else _to_improve(score)
    return Recommendation(detector, _headline(detector, best, rival), contenders, next_step, is_sample)
