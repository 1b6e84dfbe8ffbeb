"""Does the text model end turns sooner for the way in which `train` chooses and weighs the dataset's rows?

    python benchmarks/row_choice.py RUN [--ways 1 2]

RUN needs a dataset. For each way, two models are trained on half of the speakers each, and answer for the other half.
Their answers and the turn's timing are combined, and the policy is cross-validated over speakers. No test turn is used.
"""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from common import parser
from tracekit import Run, defaults
from tracekit.cli.output import table
from tracekit.detectors.detector import Detector
from tracekit.detectors.text import LanguageModel
from tracekit.models.text_config import new_text_config
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.scoring.seen_turns import seen_turns
from tracekit.storage.dataset import read_dataset
from tracekit.training.examples import from_run
from tracekit.training.held_out import store_held_out
from tracekit.training.recipes import make_schedule
from tracekit.training.row_choice import without_paused_positives
from tracekit.training.shipping import tune_detector
from tracekit.training.text_member import TextJob, fold_answers
from tracekit.util.hub import model_folder


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("--ways", type=int, nargs="+", default=[1, 2, 3], help="Which rows of the table to measure.")
    options = arguments.parse_args()
    logging.getLogger("tracekit").setLevel(logging.ERROR)
    run, base = Run(options.run), model_folder(defaults.LANGUAGE_MODEL)
    config = new_text_config(defaults.LANGUAGE_MODEL, base, "yes-no", None, method="lora")
    examples, stored = from_run(run), read_dataset(run)[0]["train"]
    ways = [
        ("Every row", stored),
        ("Without the positives before a pause", without_paused_positives(stored)),
        ("As train chooses and weighs them", examples.rows["train"]),
    ]
    evaluation = Evaluation(run, Conditions(model_ms=32))
    turns, rows = evaluation.side != "test", []
    for name, chosen in (ways[number - 1] for number in options.ways):
        job = TextJob(base, config, replace(examples, rows={"train": chosen}), make_schedule("yes-no"))
        member = LanguageModel(name, base, config)  # It only carries the two models' answers, and is never asked.
        member.trained_on = seen_turns(evaluation.timeline.traces_of(turns), run.cache)
        with tempfile.TemporaryDirectory() as folder:
            store_held_out(evaluation, member, fold_answers(job, evaluation, turns), Path(folder, "answers.parquet"))
            tuned = tune_detector(evaluation, Detector(name, (member,), combines=True), defaults.BUDGET)
        found = tuned.out_of_fold["text"]
        share = found.latency_ms / found.timer_at_equal_cutoffs_ms
        rows.append([name, len(chosen), f"{found.cutoff_rate:.1%}", f"{found.latency_ms:.0f}", f"{share:.3f}"])
    table(f"{found.pauses:,} pauses", ("", "rows", "cut off", "ms", "share of the timer"), rows)


if __name__ == "__main__":
    main()
