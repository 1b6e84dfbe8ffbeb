"""From a base model and labelled texts to a trained model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tracekit.detectors.card import Card
from tracekit.models.causal_lm import Network
from tracekit.models.loading import add_answer_rows, best_device, load_pretrained
from tracekit.models.tokens import Tokens
from tracekit.training.checkpoints import Checkpoints
from tracekit.training.examples import Labelled
from tracekit.training.loop import Lessons, fit
from tracekit.training.probe import fit_probe
from tracekit.training.recipes import Schedule, make_trainable
from tracekit.util.files import digest
from tracekit.util.hub import model_digest


def make_lessons(rows: Sequence[Labelled], card: Card, tokens: Tokens) -> Lessons:
    prompts = tokens.prompts(card.prompt, [row[:2] for row in rows], card.max_tokens)
    targets = [tokens.word_start(row.next_word) if row.next_word and card.recipe == "eos" else -1 for row in rows]
    return Lessons(prompts, np.array([row.label for row in rows], np.int64), np.array(targets, np.int64))


def fit_model(
    base: Path, card: Card, rows: Mapping[str, Sequence[Labelled]], schedule: Schedule, checkpoint: Path | None = None
) -> tuple[Any, dict[str, Any]]:
    """The trained model, and facts about the training."""
    from transformers import AutoModelForCausalLM

    tokens = card.tokens(base)
    training, validation = (make_lessons(rows[split], card, tokens) for split in ("train", "validation"))
    torch.manual_seed(schedule.seed)
    model, readout = load_pretrained(AutoModelForCausalLM, base), card.readout(tokens)
    add_answer_rows(model, card, tokens)
    facts: dict[str, Any] = {"rows": len(training.prompts)}
    if schedule.method == "probe":
        return fit_probe(Network(model.to(best_device()), readout), training, validation), facts
    model = make_trainable(model, card, readout).to(best_device()).eval()
    job = digest(model_digest(base), asdict(card), asdict(schedule), rows["train"], rows["validation"])
    state = fit(Network(model, readout), training, validation, schedule, Checkpoints(checkpoint, job))
    trainable = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    return model, facts | asdict(schedule) | {
        "trainable_parameters": trainable,
        "steps": state.step,
        "best_step": state.best_step,
        "validation_loss": state.best_loss,
    }
