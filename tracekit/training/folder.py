"""Write a detector's weights, tokenizer and model card, and choose its policy."""

import json
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tracekit.detectors.card import Card
from tracekit.detectors.seen import Seen
from tracekit.detectors.text_models import NextTokenModel
from tracekit.errors import TracekitError, one_line
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.scoring.verdict import FEWEST_PAUSES
from tracekit.storage.run import Run
from tracekit.util.progress import log


def save_weights(model: Any, card: Card, base_folder: Path, folder: Path) -> None:
    from transformers import AutoTokenizer

    options = {}
    if card.method != "full":
        model.peft_config["default"].base_model_name_or_path = card.base  # Not where this machine caches it.
        model.peft_config["default"].revision = card.base_revision  # PEFT's own loaders fetch the base at this.
        options = {"save_embedding_layers": False}
    tokenizer = AutoTokenizer.from_pretrained(base_folder, trust_remote_code=False)
    if card.recipe == "decision-tokens":
        tokenizer.add_tokens(list(card.answers), special_tokens=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            model.save_pretrained(folder, **options)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # On a full disk, safetensors and tokenizers raise no OSError.
        raise TracekitError(f"Cannot write the detector ({one_line(error)}).") from error


def with_tuned_policy(detector: NextTokenModel, run: Run, budget: float) -> Card:
    """The detector's card with the policy that `score` would choose; as it is where validation has no pauses."""
    evaluation = Evaluation(run, [detector], Conditions(split="all", view=detector.card.view), only_held_out=True)
    if not (policies := evaluation.policies(detector, [budget])):
        log.warning("No validation turn has a pause, so the policy is a threshold with the default delay and timeout.")
        return detector.card
    if (pauses := evaluation.pauses(evaluation.turns.validation)) < FEWEST_PAUSES:
        log.warning("The policy was chosen on too few pauses (%d) for its budget to be sure to hold.", pauses)
    turns = evaluation.turns
    tuned_on = [trace for trace, chosen in zip(turns.traces, turns.validation, strict=True) if chosen]
    card = detector.card.also_tuned_on(Seen.of_traces(tuned_on, run.cache))
    return replace(card, policy=policies[budget], budget=budget)


def save_card(card: Card, folder: Path) -> None:
    card.save(folder)
    shown = {name: value for name, value in asdict(card).items() if name != "seen"}
    facts = "\n".join(f"    {line}" for line in json.dumps(shown, indent=1, ensure_ascii=False).split("\n"))
    library = "onnx" if card.runtime == "onnx" else "transformers" if card.method == "full" else "peft"
    base = "" if Path(card.base).is_absolute() else f"base_model: {json.dumps(card.base)}\n"
    (folder / "README.md").write_text(
        f"""---
{base}library_name: {library}
tags: [end-of-turn, tracekit]
---

# End-of-turn detector

Reads a partial transcript and gives the probability that the speaker has finished. Trained with tracekit.
Its policy holds for the recognizer and the kind of speech that it was chosen on. The base model's licence applies.

    endpointer = tracekit.Endpointer.load("path/to/this/folder")

{facts}
""",
        encoding="utf-8",
    )
