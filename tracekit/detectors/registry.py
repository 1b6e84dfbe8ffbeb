"""From what a user typed to a detector."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit import defaults
from tracekit.detectors.base import Detector
from tracekit.detectors.baselines import BASELINES, Baseline
from tracekit.detectors.card import DECISION_TOKENS, Card, new_card, read_card
from tracekit.detectors.fusion import Fusion
from tracekit.detectors.plugin import DetectFunction, Plugin
from tracekit.detectors.smart_turn import SmartTurn
from tracekit.detectors.text_models import Classifier, NextTokenModel
from tracekit.errors import TracekitError
from tracekit.models.tokens import Tokens
from tracekit.storage.run import Run
from tracekit.util.files import PathLike, restored
from tracekit.util.hub import CARD_FILE, base_of, model_folder, read_config

Given = PathLike | DetectFunction


@dataclass(frozen=True, slots=True)
class Reading:
    """How to read a checkpoint that has no `tracekit.json`."""

    recipe: str | None = None
    prompt: str | None = None
    answers: tuple[str, ...] = ()
    keep_punctuation: bool = False


def find_detectors(given: Given | Sequence[Given], run: Run, reading: Reading) -> list[Detector]:
    """The default is the run's own detector, else zero-shot."""
    names = [given] if isinstance(given, str | os.PathLike) or callable(given) else list(given)
    names = names or [run.detector if run.detector.exists() else "zero-shot"]
    detectors = [
        Plugin(name) if callable(name) else find_detector(os.fspath(name), reading) for name in dict.fromkeys(names)
    ]
    if len({detector.name for detector in detectors}) < len(detectors):
        raise TracekitError("Two of the detectors have the same name. Give each function a name of its own.")
    return detectors


def find_detector(name: str, reading: Reading | None = None) -> Detector:
    reading = reading or Reading()
    if name in BASELINES:
        return Baseline(name)
    if name == "smart-turn":
        return SmartTurn(name)
    if not restored(Path(name).absolute()).exists() or not name:
        if "+" in name:
            return Fusion(name, [find_detector(part, reading) for part in name.split("+")])
        if name == "zero-shot" or name.startswith("zero-shot:"):
            return _model(name, name.partition(":")[2] or defaults.LANGUAGE_MODEL, replace(reading, recipe="zero-shot"))
        if ":" in name:
            return Plugin(name)
        if name.count("/") != 1 or Path(name).parent.is_dir():
            raise TracekitError(
                f"No detector {name!r}. Give {', '.join(BASELINES)}, zero-shot, smart-turn, a folder that "
                "`tracekit train` wrote, a Hugging Face model as owner/name, or module:name."
            )
    return _model(name, name, reading)


def _model(name: str, source: str, reading: Reading) -> Detector:
    folder = model_folder(source)
    if (folder / CARD_FILE).exists():
        return NextTokenModel(name, folder, read_card(folder))
    base = base_of(folder)
    whole = model_folder(base) if base else folder
    if not (whole / "config.json").exists():
        raise TracekitError(f"{source} holds no model: it has neither {CARD_FILE} nor config.json.")
    architectures = read_config(whole / "config.json").get("architectures")
    if "ForSequenceClassification" in str(architectures):
        card = Card(source, "yes-no", reading.prompt or "{text}", reading.answers, reading.keep_punctuation, 512)
        return Classifier(name, folder, card)
    vocabulary = folder if (folder / "tokenizer.json").exists() else whole
    has_decisions = Tokens(vocabulary).tokenizer.token_to_id(DECISION_TOKENS[0]) is not None
    if base and not reading.recipe and not has_decisions:
        raise TracekitError(
            f"{source} is an adapter with no {CARD_FILE}. Say how to read it with --recipe and --prompt."
        )
    recipe = reading.recipe or ("decision-tokens" if has_decisions else "zero-shot")
    if recipe == "decision-tokens" and not has_decisions and not reading.answers:
        raise TracekitError(f"{source} has no token {DECISION_TOKENS[0]}. Name its two decision tokens with --answers.")
    card = new_card(
        source, vocabulary, recipe, reading.prompt, reading.answers, keep_punctuation=reading.keep_punctuation
    )
    return NextTokenModel(name, folder, card)
