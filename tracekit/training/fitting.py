"""From a base model and labelled texts to a trained model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tracekit.models.causal_lm import CausalLM
from tracekit.models.loading import add_answer_rows, best_device, load_pretrained
from tracekit.models.text_config import TextConfig
from tracekit.models.tokens import Tokens
from tracekit.storage.dataset import Example
from tracekit.training.checkpoints import Checkpoints
from tracekit.training.loop import EncodedRows, fit
from tracekit.training.probe import fit_probe
from tracekit.training.recipes import Schedule, make_trainable
from tracekit.util.files import digest
from tracekit.util.hub import model_digest


def encode_rows(rows: Sequence[Example], config: TextConfig, tokens: Tokens) -> EncodedRows:
    prompts = tokens.prompts(config.prompt, [(row.transcript, row.agent) for row in rows], config.max_tokens)
    targets = [tokens.word_start(row.next_word) if row.next_word and config.recipe == "eos" else -1 for row in rows]
    labels, weights = (
        np.array([row.label for row in rows], np.int64),
        np.array([row.weight for row in rows], np.float32),
    )
    return EncodedRows(prompts, labels, np.array(targets, np.int64), weights)


def job_digest(base: Path, config: TextConfig, rows: Mapping[str, Sequence[Example]], schedule: Schedule) -> str:
    """A digest of everything that decides what `fit_model` returns."""
    return digest(model_digest(base), asdict(config), asdict(schedule), rows["train"], rows["validation"])


def fit_model(
    base: Path,
    config: TextConfig,
    rows: Mapping[str, Sequence[Example]],
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> tuple[Any, dict[str, Any]]:
    """The trained model, and facts about the training."""
    from transformers import AutoModelForCausalLM

    tokens = config.tokens(base)
    training, validation = (encode_rows(rows[split], config, tokens) for split in ("train", "validation"))
    torch.manual_seed(schedule.seed)
    model, readout = load_pretrained(AutoModelForCausalLM, base), config.readout(tokens)
    add_answer_rows(model, config, tokens)
    facts: dict[str, Any] = {"rows": len(training.prompts)}
    if schedule.method == "probe":
        return fit_probe(CausalLM(model.to(best_device()), readout), training, validation), facts
    model = make_trainable(model, config, readout).to(best_device()).eval()
    job = job_digest(base, config, rows, schedule)
    state = fit(CausalLM(model, readout), training, validation, schedule, Checkpoints(checkpoint, job))
    trainable = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    return model, facts | asdict(schedule) | {
        "trainable_parameters": trainable,
        "steps": state.step,
        "best_step": state.best_step,
        "validation_loss": state.best_loss,
    }
