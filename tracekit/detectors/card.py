"""A detector's folder: `tracekit.json`, a model card, and the files of its members.

The first text model lies at the top of the folder, so that PEFT and transformers load it as it is, and its settings
stand at the top of `tracekit.json`. Every other member has a subfolder. A version 1 folder is the case of one text
model with one policy.
"""

import json
import math
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from tracekit.detectors.audio import AudioHead
from tracekit.detectors.baselines import Punctuation, WordCount
from tracekit.detectors.combiner import TIMING, Combiner
from tracekit.detectors.detector import AppConditions, Detector, Mode
from tracekit.detectors.last_words import LastWords
from tracekit.detectors.member import Member
from tracekit.detectors.seen import Seen
from tracekit.detectors.smart_turn import SmartTurn
from tracekit.detectors.text import Classifier, HubModel, LanguageModel, TextModel
from tracekit.errors import TracekitError, one_line, require_choice, require_range, require_version
from tracekit.models.text_config import RECIPES_WITH_ANSWERS, TextConfig
from tracekit.policy import Policy
from tracekit.traces import VIEWS
from tracekit.util.files import write_json
from tracekit.util.hub import CARD_FILE, model_folder, read_config

FORMAT_VERSION = 2
HELD_OUT_FOLDER = "held-out"
_TEXT_MODELS = {model.kind: model for model in (LanguageModel, Classifier)}
_MODELS_IN_A_SUBFOLDER = {model.kind: model for model in (AudioHead, SmartTurn, LastWords)}
_BASELINES = {member.kind: member for member in (Punctuation, WordCount)}
_VERSION_1_MEMBERS = [{"name": "text", "kind": LanguageModel.kind, "folder": "."}]
_JSON_TYPES: dict[str, Any] = {
    **dict.fromkeys(("base", "recipe", "prompt", "view", "runtime", "name", "kind", "folder"), str),
    **dict.fromkeys(("method", "base_revision", "base_digest"), str | None),
    **dict.fromkeys(("recognizer", "policy", "combiner"), dict | None),
    **dict.fromkeys(("training", "seen", "conditions", "fallbacks", "policy_by_language"), dict),
    **dict.fromkeys(("answers", "members", "source"), list),
    "keep_punctuation": bool,
    "max_tokens": int,
    "budget": int | float | None,
}


def save_detector(detector: Detector, folder: Path) -> None:
    """Write a tuned detector into the empty `folder`."""
    at_top = next((member for member in detector.members if isinstance(member, TextModel)), None)
    card: dict[str, Any] = {"format_version": FORMAT_VERSION}
    entries = []
    for member in detector.members:
        place = "." if member is at_top else member.name
        (folder / place).mkdir(exist_ok=True)
        settings = member.save(folder / place)
        if not any((folder / place).iterdir()) and member is not at_top:
            (folder / place).rmdir()
        entries.append({"name": member.name, "kind": member.kind, "folder": place})
        (card if member is at_top else entries[-1]).update(settings)
        if member.held_out_file:
            (folder / HELD_OUT_FOLDER).mkdir(exist_ok=True)
            shutil.copyfile(member.held_out_file, folder / HELD_OUT_FOLDER / f"{member.name}.parquet")
    card |= {
        "members": entries,
        "view": detector.view or "text",
        "recognizer": detector.recognizer,
        **mode_to_json(detector.modes[detector.inputs]),
        "fallbacks": {inputs: mode_to_json(detector.modes[inputs]) for inputs in detector.possible_inputs[:-1]},
        "combines": detector.combines,
        "budget": detector.budget,
        "conditions": asdict(detector.conditions),
        "training": detector.training,
    }
    (folder / "README.md").write_text(_model_card(card, detector), encoding="utf-8")
    seen = {"train": asdict(detector.trained_on), "validation": asdict(detector.tuned_on)}
    write_json(folder / CARD_FILE, card | {"seen": seen})


def mode_to_json(mode: Mode) -> dict[str, Any]:
    return {
        "policy": mode.policy.to_json(),
        "policy_by_language": {language: policy.to_json() for language, policy in mode.by_language.items()},
        "combiner": mode.combiner and asdict(mode.combiner),
    }


def _model_card(card: Mapping[str, Any], detector: Detector) -> str:
    facts = "\n".join(f"    {line}" for line in json.dumps(card, indent=1, ensure_ascii=False).split("\n"))
    is_adapter = card.get("runtime") == "torch" and card["method"] not in (None, "full")
    library = "peft" if is_adapter else "transformers" if card.get("runtime") == "torch" else "onnx"
    base = (
        f"base_model: {json.dumps(card['base'])}\n" if "base" in card and not Path(card["base"]).is_absolute() else ""
    )
    is_export = "int8" in detector.training
    guide = "[GUIDE.md](GUIDE.md) explains how to run it in any other language.\n\n" if is_export else ""
    return f"""---
{base}library_name: {library}
tags: [end-of-turn, tracekit]
---

# End-of-turn detector

Gives the probability that a speaker has finished, from {detector.inputs.replace(",", " and ")}. Trained with tracekit.
Its policy holds for the recognizer and the kind of speech that it was tuned on. The licences of its models apply.

    endpointer = tracekit.Endpointer.load("path/to/this/folder")

{guide}{facts}
"""


def load_detector(name: str, folder: Path) -> Detector:
    """The detector in `folder`. Its models are loaded when they are first asked."""
    path = folder / CARD_FILE
    if not path.exists():
        raise TracekitError(f"{path} is missing, so this is not a detector's folder. `tracekit train` writes one.")
    card = read_config(path)
    if isinstance(version := card.get("format_version"), int):
        require_version(path, version, FORMAT_VERSION)
    try:
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        return _detector_from(name, folder, _checked(card))
    except (TracekitError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TracekitError(f"{path} cannot be used ({one_line(error)}). `tracekit train` writes a new one.") from None


def _checked(stored: dict[str, Any]) -> dict[str, Any]:
    """Checks every field's type now, since a wrong one would otherwise fail far from its cause."""
    for name, value in stored.items():
        if not isinstance(value, _JSON_TYPES.get(name, object)):
            raise ValueError(f"{name} cannot be {str(value)[:40]}")
    return stored


def _detector_from(name: str, folder: Path, card: dict[str, Any]) -> Detector:
    require_choice("view", card["view"], VIEWS)
    require_range("budget", card["budget"], 0, 1)
    seen = {role: Seen.from_json(stored) for role, stored in card.get("seen", {}).items()}
    members = tuple(_member_from(_checked(entry), card, folder) for entry in card.get("members", _VERSION_1_MEMBERS))
    for member in members:
        member.trained_on = seen.get("train", Seen())
        if (held_out := folder / HELD_OUT_FOLDER / f"{member.name}.parquet").exists():
            member.held_out_file = held_out
    modes: dict[str, Mode] = {}
    detector = Detector(
        name,
        members,
        combines=bool(card.get("combines")),
        modes=modes,
        budget=card["budget"],
        conditions=AppConditions(**card.get("conditions", {})),
        view=card["view"],
        recognizer=card["recognizer"],
        training=card["training"],
        tuned_on=seen.get("validation", Seen()),
        folder=folder,
    )
    for inputs in detector.possible_inputs:
        stored = card if inputs == detector.inputs else _checked(card["fallbacks"][inputs])
        features = {member.name for member in detector.members_for(inputs)} | set(TIMING if detector.combines else ())
        modes[inputs] = _mode_from(stored, features)
    return detector


def _member_from(entry: dict[str, Any], card: dict[str, Any], folder: Path) -> Member:
    name, kind = entry["name"], entry["kind"]
    if not re.fullmatch(r"[\w-]+", name) or entry["folder"] not in (".", name):
        raise ValueError(f"a member cannot be named {name!r} and lie in {entry['folder']!r}")
    if kind in _BASELINES:
        return _BASELINES[kind](name)
    if kind in _MODELS_IN_A_SUBFOLDER:
        return _MODELS_IN_A_SUBFOLDER[kind](name, folder / name)
    settings = card if entry["folder"] == "." else entry
    given = {field.name: settings[field.name] for field in fields(TextConfig) if field.name in settings}
    given["answers"] = tuple(given["answers"])
    config = TextConfig(**given)
    needs_answers = kind == LanguageModel.kind and (config.answers or config.recipe in RECIPES_WITH_ANSWERS)
    if (needs_answers and len(config.answers) != 2) or not all(isinstance(a, str) and a for a in config.answers):
        raise ValueError("answers must be two texts")
    source = HubModel(*settings["source"]) if "source" in settings else None
    files = model_folder(source.name, revision=source.revision) if source else folder / entry["folder"]
    return _TEXT_MODELS[kind](name, files, config, source)


def _mode_from(stored: Mapping[str, Any], features: set[str]) -> Mode:
    combiner = None
    if fitted := stored.get("combiner"):
        combiner = Combiner({name: float(weight) for name, weight in fitted["weights"].items()}, float(fitted["bias"]))
        if unknown := set(combiner.weights) - features:
            raise ValueError(f"a combiner weighs {min(unknown)}, which the detector does not have")
        if not math.isfinite(combiner.bias + sum(combiner.weights.values())):
            raise ValueError("a combiner has a weight that is not a number")
    by_language = {language: Policy(**policy) for language, policy in stored.get("policy_by_language", {}).items()}
    return Mode(Policy(**stored["policy"] or {}), combiner, by_language)
