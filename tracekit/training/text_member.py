"""Train the language model of a detector, and the fold models that tell how it does on new speakers."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.detectors.moment import Moment
from tracekit.detectors.text import LanguageModel
from tracekit.errors import TracekitError, one_line
from tracekit.models.causal_lm import CausalLM
from tracekit.models.text_config import TextConfig
from tracekit.scoring.evaluation import Evaluation
from tracekit.scoring.questions import ask_about_texts
from tracekit.storage.dataset import Example
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.splits import SPLITS
from tracekit.text import normalize
from tracekit.training.examples import Examples
from tracekit.training.fitting import fit_model, job_digest
from tracekit.training.held_out import speaker_folds, store_held_out
from tracekit.training.loop import precision
from tracekit.training.recipes import Schedule
from tracekit.training.row_metrics import equal_cost_threshold, row_measures
from tracekit.util.progress import log

TEXT_FOLDS = 2  # Each fold needs a model of its own, so there are only two.
FOLD_STEP_SHARE = 0.3  # A fold model has half of the data, and gets this share of the limit on steps.


@dataclass(frozen=True, slots=True)
class TextJob:
    """All that goes into training a language model. `base` is the folder with the base model's files."""

    base: Path
    config: TextConfig
    examples: Examples
    schedule: Schedule


class _FoldModel(LanguageModel):
    """Trains itself when it is first asked, so that a second `train` finds its answers in the cache instead."""

    def __init__(self, name: str, job: TextJob, rows: Sequence[Example]) -> None:
        super().__init__(name, job.base, job.config)
        most_steps = job.schedule.most_steps and round(job.schedule.most_steps * FOLD_STEP_SHARE)
        self._rows: Mapping[str, Sequence[Example]] = {"train": rows, "validation": []}
        self._schedule = replace(job.schedule, most_steps=most_steps)
        self.fingerprint = job_digest(job.base, job.config, self._rows, self._schedule)

    @cached_property
    def network(self) -> Any:
        log.info("Training the %s model on %d rows.", self.name, len(self._rows["train"]))
        return CausalLM(
            fit_model(self.folder, self.config, self._rows, self._schedule)[0], self.config.readout(self.tokens)
        )

    def predict(self, moments: Sequence[Moment]) -> np.ndarray:
        network = self.network
        with precision(network):
            return super().predict(moments)


def fold_answers(job: TextJob, evaluation: Evaluation, asked: np.ndarray) -> np.ndarray | None:
    """Answers in the `asked` turns, each from a model that was trained without its speaker."""
    fold = speaker_folds(evaluation, asked, TEXT_FOLDS)
    fold_of = {trace.id: number for trace, number in zip(evaluation.timeline.traces, fold.tolist(), strict=True)}
    rows, answers = job.examples.rows["train"], None
    # Clean text that is no turn's is shared out too, so that each fold keeps the mix. Pairs of rows stay together.
    row_fold = [fold_of.get(row.turn_id or "", index // 2 % TEXT_FOLDS) for index, row in enumerate(rows)]
    for number in range(TEXT_FOLDS):
        others = [row for row, home in zip(rows, row_fold, strict=True) if home != number]
        if len({row.label for row in others}) == 2:
            model = _FoldModel(f"fold {number + 1}", job, others)
            found = evaluation.questions.ask(model, asked & (fold == number))
            answers = found if answers is None else np.fmax(answers, found)
    return answers


def train_text_member(
    job: TextJob, evaluation: Evaluation | None, folder: Path, checkpoint: Path, cache: ProbabilityCache
) -> tuple[LanguageModel, dict[str, Any]]:
    """The member, with its files in the new `folder`, and facts about its training.

    With an `evaluation` to tune on, the member also gets held-out answers for the turns outside the test split.
    """
    answers = met = None
    if evaluation:
        met = evaluation.questions.turn_keys.among(job.examples.trained_on)
        met = np.isin(evaluation.group, evaluation.group[met]) & (evaluation.side != "test")
        answers = fold_answers(job, evaluation, met) if job.examples.view else None
    log.info(
        "Training %s (%s, %s) on %d rows.",
        job.config.base,
        job.config.recipe,
        job.config.method,
        len(job.examples.rows["train"]),
    )
    model, facts = fit_model(job.base, job.config, job.examples.rows, job.schedule, checkpoint)
    _save_weights(model, job, folder)
    del model
    # From here on the files are read back, so that what is measured is what ships.
    member = LanguageModel("text", folder, job.config)
    member.trained_on = job.examples.trained_on
    if evaluation and met is not None:
        own = evaluation.questions.ask(member, ~met & (evaluation.side != "test"))
        store_held_out(
            evaluation, member, own if answers is None else np.fmax(own, answers), folder.with_suffix(".parquet")
        )
    return member, facts | job.examples.origin | _row_figures(member, job.examples, cache)


def _save_weights(model: Any, job: TextJob, folder: Path) -> None:
    from transformers import AutoTokenizer

    config, options = job.config, {}
    if config.method != "full":
        model.peft_config["default"].base_model_name_or_path = config.base  # Not where this machine caches it.
        model.peft_config["default"].revision = config.base_revision  # PEFT's own loaders fetch the base at this.
        options = {"save_embedding_layers": False}
    tokenizer = AutoTokenizer.from_pretrained(job.base, trust_remote_code=False)
    if config.recipe == "decision-tokens":
        tokenizer.add_tokens(list(config.answers), special_tokens=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            model.save_pretrained(folder, **options)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # On a full disk, safetensors and tokenizers raise no OSError.
        raise TracekitError(f"Cannot write the detector ({one_line(error)}).") from error


def _row_figures(member: LanguageModel, examples: Examples, cache: ProbabilityCache) -> dict[str, Any]:
    """The threshold with the fewest wrong validation rows, and the held-out figures at it."""
    scored = {}
    for split in SPLITS[1:]:
        rows = examples.rows[split]
        moments = [Moment(normalize(row.transcript), row.transcript, row.context) for row in rows]
        scored[split] = ask_about_texts(member, moments, cache), np.array([row.label for row in rows])
    threshold = equal_cost_threshold(*scored["validation"])
    return {
        "row_threshold": threshold,
        "held_out": {split: row_measures(*scored[split], threshold) for split in scored},
    }
