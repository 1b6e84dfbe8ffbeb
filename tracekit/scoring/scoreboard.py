"""Score several detectors side by side on one run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracekit.detectors.detector import Detector
from tracekit.errors import TracekitError
from tracekit.scoring import eot_bench
from tracekit.scoring.current import describe_current
from tracekit.scoring.evaluation import DetectorOnRun, Evaluation
from tracekit.scoring.metrics import CountedTurns, CrossValidation, GivenPolicy, Measured, measure_given
from tracekit.scoring.results import CurrentMetrics, DetectorMetrics, TunedMetrics
from tracekit.scoring.verdict import CURRENT, RIVALS, Sample, Verdict


class Scoreboard:
    """Every figure of a score.

    Args:
        evaluation: The run.
        named: The detectors that the user named.
        baselines: Those that stand beside them.
        given: The parts of a policy that the user named.
        current: The user's present detector and policy, if they were named.
        budgets: The shares of cut-offs to tune for. The verdict is about the first.
        split: The split that the counts cover, or None for the default.
        within: The distance from the final transcript at which a fire is right.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        named: Sequence[Detector],
        baselines: Sequence[Detector],
        given: GivenPolicy,
        current: tuple[Detector, GivenPolicy] | None,
        budgets: Sequence[float],
        split: str | None,
        within: int,
    ) -> None:
        self.evaluation, self.named, self.budgets, self._given = evaluation, [d.name for d in named], budgets, given
        on_run = {detector.name: DetectorOnRun(evaluation, detector) for detector in (*named, *baselines)}
        self.split, self.turns = evaluation.counted_turns(list(on_run.values()), split)
        self.counted = {name: CountedTurns(each, self.turns, given, within) for name, each in on_run.items()}
        self.measured_current = self._measure_current(*current) if current else None
        self.current: CurrentMetrics | None = None
        if current and self.measured_current:
            name = current[0].name
            self.current = CurrentMetrics(
                name, describe_current(name, self.measured_current.policy), self.measured_current.metrics()
            )
        self._current_rate = self.current.metrics.cutoff_rate if self.current else None
        self.tuned = {
            name: CrossValidation(each, self.budgets_for(name))
            for name, each in on_run.items()
            if not each.why_not_tunable
        }
        is_one_speaker = len(evaluation.speakers) == 1 and None not in evaluation.speakers
        recordings = {trace.extra.get("recording") for trace in evaluation.timeline.traces}
        is_one_recording = evaluation.speakers == {None} and len(recordings) == 1 and None not in recordings
        self._sample = Sample(evaluation.grouped_by, is_one_speaker, is_one_recording, evaluation.cut_warning)
        spans = eot_bench.find_spans(evaluation.timeline, self.turns)
        self.results = {name: self._metrics(name, spans) for name in on_run}

    def _measure_current(self, detector: Detector, given: GivenPolicy) -> Measured:
        on_run = DetectorOnRun(self.evaluation, detector)
        if not (turns := ~on_run.seen & on_run.timeline.knows_pauses).any():
            raise TracekitError(
                "--current cannot be measured: no turn has speech times and is new to that detector. "
                "Import the logs with --corpus, or give their pauses in `speech`."
            )
        return measure_given(on_run, on_run.observations(turns), given, turns)

    def budgets_for(self, name: str) -> list[float]:
        for_current = [self._current_rate] if self._current_rate is not None and name in self.named else []
        return list(dict.fromkeys([*self.budgets, *for_current]))

    def _tuned_metrics(self, name: str, out_of_fold: bool) -> dict[float, TunedMetrics] | None:
        tuned = self.tuned[name]
        if not self.evaluation.timeline.count_ends(tuned.at(self.budgets[0], out_of_fold).turns):
            return None
        rivals = dict.fromkeys([*RIVALS, *(self.named if name in self.named else ())])
        return {
            budget: tuned.at(budget, out_of_fold).against(
                {
                    rival: self.tuned[rival].at(budget, True)
                    for rival in rivals
                    if rival != name and rival in self.tuned
                },
                tuned.tuning_pauses,
            )
            for budget in self.budgets
        }

    def _metrics(self, name: str, spans: eot_bench.Spans) -> DetectorMetrics:
        counted, tuned = self.counted[name], self.tuned.get(name)
        on_run, at_current = counted.on_run, None
        if tuned and self.measured_current and self._current_rate is not None and name in self.named:
            at_current = tuned.at(self._current_rate, True).against(
                {CURRENT: self.measured_current}, tuned.tuning_pauses
            )
        overall, at_equal_words = counted.aucs()
        result = DetectorMetrics(
            is_baseline=name not in self.named,
            inputs=on_run.detector.inputs,
            threshold=counted.counts_policy.threshold,
            counted=counted.on(),
            budgets=self._tuned_metrics(name, out_of_fold=False) if tuned else None,
            out_of_fold=self._tuned_metrics(name, out_of_fold=True) if tuned and tuned.has_folds else None,
            at_current=at_current,
            most_right=counted.best_threshold(),
            auc=overall,
            auc_equal_words=at_equal_words,
            eot_bench=counted.eot_bench(spans),
            curve=counted.curve(),
            seen_turns=self._count(on_run.seen),
            seen_speaker_turns=self._count(on_run.overlap.speakers),
            seen_sentence_turns=self._count(on_run.overlap.sentences),
            fingerprint=on_run.detector.fingerprint,
        )
        return result if result.is_baseline else replace(result, verdict=self._verdict(name, result))

    def _count(self, turns: np.ndarray) -> int:
        return int((turns & self.turns).sum())

    def _verdict(self, name: str, result: DetectorMetrics) -> str:
        verdict = Verdict(name, self._sample, is_out_of_fold=result.out_of_fold is not None)
        if self._given and (given := result.counted.at_threshold):
            verdict.add_given(given)
        if self.current:
            verdict.add_current(self.current)
        if result.at_current:
            verdict.add_against_current(result.at_current)
        elif tuned := result.out_of_fold or result.budgets:
            verdict.add_against_rivals(self.budgets[0], tuned[self.budgets[0]])
        else:
            verdict.add_no_answer(self.counted[name].on_run.why_not_tunable or "no turn with an end is new to it.")
        return str(verdict)
