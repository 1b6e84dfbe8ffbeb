"""A run's turns as scoring and tuning see them, and one detector's answers on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracekit.corpus.cutting import Cutting
from tracekit.corpus.one_turn_checks import LONG_RECORDING_MS
from tracekit.defaults import LONGEST_PAUSE_MS
from tracekit.detectors.detector import AppConditions, Detector, Mode
from tracekit.errors import TracekitError, require_choice
from tracekit.labelling.partials import require_view
from tracekit.scoring.intervals import FEWEST_PAUSES
from tracekit.scoring.observations import Observations, combiners_of, observe
from tracekit.scoring.questions import Questions
from tracekit.scoring.seen_turns import Overlap
from tracekit.scoring.steps import Steps
from tracekit.scoring.timeline import EMPTY_TRACK, Timeline, Track, newest, pick
from tracekit.scoring.tuning import Modes, can_tune, fit_modes
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS, run_splits
from tracekit.trust import count_checks, describe_checks
from tracekit.util.progress import log
from tracekit.util.wording import counted

BUDGETS = (0.05, 0.1)


@dataclass(frozen=True, slots=True)
class Conditions:
    """The app that is modelled. None stands for what the detectors were tuned with."""

    view: str | None = None
    asr_latency_ms: int | None = None
    poll_ms: int | None = None
    model_ms: int | None = None  # The time that each model takes to answer.

    def __post_init__(self) -> None:
        AppConditions(self.asr_latency_ms or 0, self.poll_ms or 0, {"": self.model_ms or 0})  # Checks the ranges.

    def filled_in(self, detectors: Sequence[Detector]) -> "Conditions":
        views = {detector.view for detector in detectors if detector.view and detector.members_for("text")}
        if len(views) > 1 and not self.view:
            raise TracekitError("These detectors were trained on different views. Choose one with --view.")
        tuned = detectors[0].conditions if detectors else AppConditions()
        return Conditions(
            self.view or next(iter(views), "text"),
            tuned.asr_latency_ms if self.asr_latency_ms is None else self.asr_latency_ms,
            tuned.poll_ms if self.poll_ms is None else self.poll_ms,
            self.model_ms,
        )


class Evaluation:
    """The turns of a run that have speech and are not set aside. Masks over them follow `timeline.traces`."""

    def __init__(self, run: Run, conditions: Conditions, cached: bool = True) -> None:
        self.run, self.conditions = run, conditions
        self.header, self.traces_digest = run.header(), run.traces_digest()
        self.recognizer = {"name": self.header["recognizer"], **self.header["settings"]}
        traces = run.traces()
        spoken, self.checks = [trace for trace in traces if trace.is_usable], count_checks(traces)
        if not spoken and self.checks["set_aside"]:
            raise TracekitError(" ".join([f"No turn in {run.folder} is left to score.", *describe_checks(self.checks)]))
        if not spoken:
            raise TracekitError(f"No recording in {run.folder} has speech, so there is nothing to score.")
        self.no_speech, view = sum(trace.is_silent for trace in traces), conditions.view or "text"
        require_view(spoken, view)
        self.splits = run_splits(run, [trace for trace in traces if trace.has_sound])
        self.side = np.array([self.splits.side[trace.id] for trace in spoken])
        self.timeline = Timeline(spoken, view, conditions.asr_latency_ms or 0, conditions.poll_ms or 0)
        self.questions = Questions(self.timeline, ProbabilityCache(run.cache if cached else None))
        self.speakers = {trace.speaker for trace in spoken}
        # The splits give up on speakers below ten of them. Folds and intervals need only two.
        by_speaker = self.splits.by != "speaker" and len(self.speakers - {None}) > 1
        self.grouped_by = "speaker" if by_speaker else "turn" if self.splits.by == "none" else self.splits.by
        names = [f"speaker {t.speaker}" if by_speaker and t.speaker else self.splits.group[t.id] for t in spoken]
        self.group = np.unique(names, return_inverse=True)[1]

    @cached_property
    def cut_warning(self) -> str | None:
        """If most turns were cut from long recordings at a silence, a sentence on the pauses that this hides."""
        methods = Counter(trace.extra.get("cut_by", "") for trace in self.timeline.traces)
        method, count = methods.most_common(1)[0]
        silence_ms = Cutting.from_method(method).split_at_ms
        if silence_ms is None or silence_ms >= LONGEST_PAUSE_MS or 2 * count < methods.total():
            return None
        return (
            f"The turns were cut at silences of {silence_ms:,} ms, so longer pauses count as ends: a wait of that "
            "length cuts nobody off here, but may in your app."
        )

    def counted_turns(self, detectors: Sequence["DetectorOnRun"], split: str | None) -> tuple[str, np.ndarray]:
        """The split that the counts cover, and its turns. By default they are new to every detector."""
        require_choice("--split", split or "all", ("all", *SPLITS))
        seen = np.any([detector.seen for detector in detectors], axis=0)
        if split:
            turns = (self.side == split) | (split == "all")
        else:
            split, turns = ("test", (self.side == "test") & ~seen) if seen.any() else ("all", ~seen)
        if not turns.any():
            raise TracekitError(
                f"There are no {split} turns to score. {self.splits.explain()} "
                "--split all scores every turn, seen or not."
            )
        return split, turns


class DetectorOnRun:
    """One detector's answers on a run. Nothing here depends on which other detectors are scored."""

    def __init__(self, evaluation: Evaluation, detector: Detector, needs_audio: bool = False) -> None:
        """Where no turn has audio, a detector that also reads goes by the text, unless it `needs_audio`."""
        self.evaluation, self.timeline, self._questions = evaluation, evaluation.timeline, evaluation.questions
        self._all = np.ones(len(evaluation.side), bool)
        self._has_audio = self._questions.has_audio if detector.members_for("audio") else ~self._all
        if detector.members_for("audio") and not self._has_audio.all():
            if detector.inputs == "audio" or (needs_audio and not self._has_audio.any()):
                trace = self.timeline.traces[int(np.argmin(self._has_audio))]
                lack = (
                    f"{trace.audio.path} cannot be read" if trace.audio and trace.speech else f"{trace.id!r} has none"
                )
                raise TracekitError(
                    f"{detector.name} needs the audio and the pauses of each turn, and {lack}. "
                    "Put the recordings back, import the logs with --corpus, or use --inputs text."
                )
            unheard = counted((~self._has_audio).sum(), "turn has", "turns have")
            log.warning("%s no audio, so %s goes by the text there.", unheard, detector.name)
            detector = detector if self._has_audio.any() else detector.on_inputs("text")
        if (model_ms := evaluation.conditions.model_ms) is not None:
            times = {member.name: model_ms for member in detector.members if not member.is_instant}
            detector = replace(detector, conditions=replace(detector.conditions, model_ms=times))
        self.detector, self.name = detector, detector.name
        self._answers = {
            member.name: np.full(len(self._questions.times(member)[0]), np.nan) for member in detector.members
        }

    @cached_property
    def overlap(self) -> Overlap:
        return self._questions.turn_keys.overlap(self.detector.trained_on | self.detector.tuned_on)

    @cached_property
    def trained(self) -> np.ndarray:
        """The turns that a member was trained on."""
        return self._questions.turn_keys.among(self.detector.trained_on)

    @cached_property
    def seen(self) -> np.ndarray:
        """The turns that it was trained or tuned on, or that its combiner is fitted on for this score."""
        is_fitted_now = self.detector.combines and not self.detector.modes
        return (
            self.overlap.turns | self.tuning_turns if is_fitted_now and not self.why_not_tunable else self.overlap.turns
        )

    @cached_property
    def _stored(self) -> dict[str, np.ndarray]:
        return {member.name: self._questions.held_out(member) for member in self.detector.members}

    @cached_property
    def held_out_turns(self) -> np.ndarray:
        """The turns on which every member has answers from a model that was not trained on them."""
        usable = self._all.copy()
        for member in self.detector.members:
            if (
                self.trained.any()
                and (lacking := self._questions.unanswered_turns(member, self._stored[member.name])).any()
            ):
                usable &= ~(lacking & self._questions.turn_keys.among(member.trained_on))
        return usable

    @property
    def tuning_turns(self) -> np.ndarray:
        return self.held_out_turns & (self.evaluation.side != "test")

    def tracks(self, turns: np.ndarray, held_out: bool = False, delayed: bool = True) -> dict[str, Track]:
        """Each member's answers in those turns.

        Args:
            turns: A mask.
            held_out: Whether the answers that training stored take the place of the member's own.
            delayed: Whether answers come after the models' own time.
        """
        tracks = {}
        for member in self.detector.members:
            own = self._answers[member.name]
            stored = self._stored[member.name] if held_out else own
            wanted = turns & self._questions.unanswered_turns(member, np.where(np.isnan(stored), own, stored))
            np.copyto(own, self._questions.ask(member, wanted), where=np.isnan(own))
            answers = np.where(turns[self._questions.times(member)[0]], np.where(np.isnan(stored), own, stored), np.nan)
            model_ms = self.detector.conditions.model_ms.get(member.name, 0) if delayed else 0
            tracks[member.name] = self._questions.track(member, answers, model_ms)
        return tracks

    def observations(self, turns: np.ndarray, held_out: bool = False) -> Observations:
        timed = turns & self.timeline.knows_pauses
        return observe(self.detector, self.timeline, self.tracks(timed, held_out), timed, self._has_audio)

    @cached_property
    def tuning_observations(self) -> Observations:
        return self.observations(self.tuning_turns, held_out=True)

    @cached_property
    def why_not_tunable(self) -> str | None:
        if not self.timeline.knows_pauses.any():
            return "these traces have no speech times, so cut-offs cannot be measured."
        if self.evaluation.splits.by == "none":
            is_long = (self.timeline.speech_end_ms > LONG_RECORDING_MS).any()
            return "under 10 turns are too few to tune on." + " Cut long recordings with replay --split-at-ms." * int(
                is_long
            )
        if not self.timeline.count_pauses(self._all):
            return f"these turns have no pauses, and a reliable policy takes at least {FEWEST_PAUSES}."
        if not can_tune(self.tuning_observations):
            return "outside the test split there is no pause, or no end, in a turn that it was not trained on."
        return None

    def tuned(
        self, budgets: Sequence[float], all_inputs: bool = False, by_language: bool = False
    ) -> dict[float, Modes]:
        """The modes that `tune` saves for each budget. They never meet the test turns."""
        has_audio_throughout = self._has_audio.all() and not all_inputs  # Then the text mode never decides.
        wanted = self.detector.possible_inputs[int(has_audio_throughout) :]
        return fit_modes(self.tuning_observations, self.evaluation.group, budgets, wanted, by_language)

    @cached_property
    def modes(self) -> Mapping[str, Mode]:
        """Its saved modes. An unsaved detector with a combiner gets that fitted now."""
        if self.detector.modes or not self.detector.combines:
            return self.detector.modes
        if self.why_not_tunable:
            raise TracekitError(f"The combiner of {self.name} cannot be fitted: {self.why_not_tunable}")
        return self.tuned(BUDGETS[:1])[BUDGETS[0]]

    def text_track(self, turns: np.ndarray, held_out: bool = False) -> Track:
        """The probability during speech and for the ungated counts: the first text member's, if it has one."""
        tracks = self.tracks(turns, held_out, delayed=False)
        return next((tracks[member.name] for member in self.detector.members_for("text")), EMPTY_TRACK)

    def steps(self, observations: Observations) -> Steps:
        return observations.with_probabilities(combiners_of(self.modes))

    def track(self, turns: np.ndarray, steps: Steps) -> Track:
        """The probability over whole turns, given the `steps` of their silences."""
        in_speech = self.text_track(turns)
        if self.detector.inputs == "text" and not self.detector.combines and not self.detector.conditions.model_ms:
            return in_speech
        silences = steps.silences.where(self.timeline.silences_of(turns))
        silence = newest(silences.turn, silences.start_ms, in_speech.turn, in_speech.time_ms)
        is_spoken = in_speech.time_ms >= pick(silences.start_ms + silences.length_ms, silence, 0)
        gaps = silences.where(~silences.is_end)
        resumed = gaps.turn, gaps.start_ms + gaps.length_ms
        return Track.joined(
            Track(*(column[is_spoken] for column in in_speech)),
            Track(*resumed, in_speech.at(*resumed)),
            Track(steps.turn, steps.time_ms, steps.probability),
        )
