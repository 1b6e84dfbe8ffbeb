"""Does the margin make the budget hold on new speakers, and what does it cost?

    python benchmarks/margin.py RUN DETECTOR [--speakers 10 20 45] [--splits 200]

Each split tunes the combiner and the policy on that many speakers, drawn at random, and measures them on the others.
A trained detector's members answer out of fold. The table has the means over the splits, for several sizes of margin.
"""

from unittest.mock import patch

import numpy as np

from common import parser
from tracekit import Run
from tracekit.cli.output import table
from tracekit.detectors.registry import find_detector
from tracekit.scoring import policy_search
from tracekit.scoring.evaluation import Conditions, DetectorOnRun, Evaluation
from tracekit.scoring.metrics import Measured
from tracekit.scoring.tuning import fit_modes

MARGINS = {"none": 0, "half": 0.5, "as shipped": 1, "double": 2}  # Of the part that depends on the standard error.


def mean_figures(on_run: DetectorOnRun, speakers: int, splits: int, budget: float) -> tuple[float, float]:
    group, detector = on_run.evaluation.group, on_run.detector
    observations, random, found = on_run.observations(on_run.held_out_turns, True), np.random.default_rng(1), []
    for _ in range(splits):
        tuning = (random.permutation(group.max() + 1) < speakers)[group]
        modes = fit_modes(observations.of_turns(tuning), group, [budget], observations.inputs_in_use())[budget]
        endings = observations.of_turns(~tuning).endings(modes)
        metrics = Measured(on_run, modes[detector.inputs].policy, endings, ~tuning).metrics()
        found.append((metrics.cutoff_rate, metrics.latency_ms))
    return tuple(np.mean(found, axis=0))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("detector")
    arguments.add_argument("--speakers", type=int, nargs="+", default=[10, 20, 45])
    arguments.add_argument("--splits", type=int, default=200)
    arguments.add_argument("--budget", type=float, default=0.05)
    options = arguments.parse_args()
    detector = find_detector(options.detector)
    on_run = DetectorOnRun(Evaluation(Run(options.run), Conditions().filled_in([detector])), detector)
    rows = []
    for speakers in options.speakers:
        rows.append([speakers])
        for factor in MARGINS.values():
            scaled = {name: factor * getattr(policy_search, name) for name in ("GRADED_MARGIN", "TIMER_MARGIN")}
            with patch.multiple(policy_search, **scaled):
                rows[-1].append(
                    "{:.1%}, {:.0f} ms".format(*mean_figures(on_run, speakers, options.splits, options.budget))
                )
    table(f"Cut-offs and latency on new speakers, at a budget of {options.budget:.0%}", ("speakers", *MARGINS), rows)


if __name__ == "__main__":
    main()
