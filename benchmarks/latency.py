"""How much sooner than a timer does the detector that `train` saves answer speakers whom it never met?

    python benchmarks/latency.py RUN OUT [--smart-turn] [--parts] [--delay-ms 300] [--also OTHER_RUN]

RUN's speakers are dealt into five folds. For each, the default `label` and `train` run on the other four, in OUT, and
the saved folder is measured on the fold. The figures are pooled over the folds. The share is the mean latency divided
by that of the timer that, with hindsight, cuts off just as many of the same pauses.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

import tracekit
from common import parser
from folds import FOLDS, fold_of_turns, training_run
from tracekit import Run, defaults
from tracekit.cli.output import table
from tracekit.detectors.detector import Detector, Mode
from tracekit.detectors.registry import find_detector
from tracekit.scoring.evaluation import Conditions, DetectorOnRun, Evaluation
from tracekit.scoring.observations import combiners_of
from tracekit.scoring.steps import Endings
from tracekit.scoring.tuning import fit_modes
from two_step import tune_two_step

RESAMPLES = 1000


def figures(evaluation: Evaluation, detectors: list[Detector], fold: np.ndarray) -> list[str]:
    """Each fold's detector on that fold's turns. The interval resamples speakers, and matches the timer anew."""
    parts = []
    for number, detector in enumerate(detectors):
        on_run = DetectorOnRun(evaluation, detector)
        if (on_run.seen & (fold == number)).any():
            raise SystemExit(f"The detector of fold {number} has met turns of that fold.")
        parts.append(on_run.observations(fold == number).endings(detector.modes))
    after_ms, silences = reduce(Endings.merged, parts).after_ms, evaluation.timeline.silences
    pauses = np.flatnonzero(silences.is_pause)[np.argsort(-silences.length_ms[silences.is_pause])]
    speaker, random = evaluation.group[silences.turn], np.random.default_rng(0)

    def measure(draws: np.ndarray) -> tuple[float, float, float]:
        weight = draws[speaker]
        cutoffs = weight[pauses] @ np.isfinite(after_ms[pauses])
        timer_ms = silences.length_ms[pauses[np.searchsorted(np.cumsum(weight[pauses]), cutoffs, "right")]]
        latency_ms = np.average(after_ms[silences.is_end], weights=weight[silences.is_end])
        return cutoffs / weight[pauses].sum(), latency_ms, timer_ms

    count = speaker.max() + 1
    rate, latency_ms, timer_ms = measure(np.ones(count))
    drawn = np.array([measure(random.multinomial(count, np.ones(count) / count)) for _ in range(RESAMPLES)])
    low, high = np.percentile(drawn[:, 1] / drawn[:, 2], [2.5, 97.5])
    share = f"{latency_ms / timer_ms:.3f} ({low:.2f} to {high:.2f})"
    return [f"{rate:.1%}", f"{latency_ms:.0f}", f"{timer_ms}", share, f"{timer_ms - latency_ms:.0f}"]


def retuned(detector: Detector, evaluation: Evaluation, is_graded: bool = True) -> Detector:
    """With a combiner and a policy from a fold's training run, as `tune` fits them."""
    on_run = DetectorOnRun(evaluation, replace(detector, modes={}))
    observations, budget = on_run.tuning_observations, defaults.BUDGET
    modes = fit_modes(observations, evaluation.group, [budget], detector.possible_inputs)[budget]
    if not is_graded:
        timeline, steps = evaluation.timeline, observations.with_probabilities(combiners_of(modes))
        chosen, speaker = timeline.silences_of(on_run.tuning_turns), evaluation.group[timeline.silences.turn]
        policy = tune_two_step(steps, chosen, speaker, budget)
        modes = {inputs: Mode(policy, mode.combiner) for inputs, mode in modes.items()}
    return replace(detector, modes=modes)


def clean_text_detector(trained: Run, out: Path) -> Detector:
    """The language model, trained on the clean rows that come from no recording. It has met no speaker."""
    if not (folder := out / "clean" / "detector").exists():
        rows = pd.read_parquet(trained.dataset / "train.parquet")
        rows[rows.turn_id.isna()][["transcript", "label"]].to_parquet(out / "clean.parquet")
        tracekit.train(out / "clean.parquet", run=folder.parent)
    return find_detector(folder)


def parts(saved: list[Detector], clean: Detector) -> Iterator[tuple[str, Callable[[Detector], Detector], bool]]:
    """Each row's name, how it is made from a fold's detector, and whether its policy is graded."""

    def only(*names: str, combines: bool = True) -> Callable[[Detector], Detector]:
        return lambda whole: replace(
            whole, members=tuple(m for m in whole.members if m.name in names), combines=combines
        )

    names = [member.name for member in saved[0].members]
    yield "Timing alone", only(), True
    yield "Text from clean sentences", lambda whole: replace(whole, members=clean.members, combines=False), True
    yield "Text from real partials", only("text", combines=False), True
    yield "Text and timing", only("text"), True
    if "last-words" in names:
        yield "Text, timing and last words", only("text", "last-words"), True
    if "audio" in names:
        yield "Audio alone", only("audio", combines=False), True
        yield "Audio and timing", only("audio"), True
    yield "Text from real partials, with two waits", only("text", combines=False), False
    yield "All parts, with two waits", only(*names), False


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("out", type=Path)
    arguments.add_argument("--smart-turn", action="store_true", help="Add Smart Turn with its own graded policy.")
    arguments.add_argument("--parts", action="store_true", help="Add a row for each part of the detector.")
    arguments.add_argument("--delay-ms", type=int, help="Add rows for partials that arrive this much later.")
    arguments.add_argument("--also", nargs="*", default=[], help="Other runs of the same speakers, to measure on.")
    options = arguments.parse_args()
    run = Run(options.run)
    logging.getLogger("tracekit").setLevel(logging.ERROR)
    trained = [training_run(run, options.out, fold) for fold in range(FOLDS)]
    saved, known = [find_detector(each.detector) for each in trained], run.traces()
    whole, own = Evaluation(run, Conditions()), [Evaluation(each, Conditions()) for each in trained]
    rows = []

    def add(name: str, detectors: list[Detector], evaluation: Evaluation = whole) -> None:
        rows.append([name, *figures(evaluation, detectors, fold_of_turns(evaluation.timeline.traces, known))])

    add("As saved", saved)
    if options.smart_turn:
        add("Smart Turn", [retuned(find_detector("smart-turn"), each) for each in own])
    for name, make, is_graded in parts(saved, clean_text_detector(trained[0], options.out)) if options.parts else ():
        add(name, [retuned(make(detector), each, is_graded) for detector, each in zip(saved, own, strict=True)])
    if options.delay_ms:
        late = Conditions(asr_latency_ms=options.delay_ms)
        add(f"As saved, partials {options.delay_ms} ms late", saved, delayed := Evaluation(run, late))
        add(
            "Tuned for that delay",
            [retuned(d, Evaluation(each, late)) for d, each in zip(saved, trained, strict=True)],
            delayed,
        )
    for other in options.also:
        add(f"As saved, on {Path(other).name}", saved, Evaluation(Run(other), Conditions()))
    pauses = whole.timeline.silences.is_pause.sum()
    title = f"{len(whole.side):,} turns and {pauses:,} pauses of {whole.group.max() + 1} speakers"
    table(title, ("", "cut off", "ms", "timer, ms", "share (95% interval)", "saved, ms"), rows)


if __name__ == "__main__":
    main()
