"""From what a user typed to a detector."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path

from tracekit import defaults
from tracekit.detectors.baselines import Punctuation, WordCount
from tracekit.detectors.card import load_detector
from tracekit.detectors.detector import AppConditions, Detector
from tracekit.detectors.member import Member
from tracekit.detectors.plugin import DetectFunction, Plugin
from tracekit.detectors.smart_turn import SmartTurn, find_smart_turn
from tracekit.detectors.text import Classifier, HubModel, LanguageModel, TextModel
from tracekit.errors import TracekitError
from tracekit.models.text_config import DECISION_TOKENS, TextConfig, new_text_config
from tracekit.models.tokens import Tokens
from tracekit.util.files import PathLike, restored
from tracekit.util.hub import CARD_FILE, base_of, model_folder, read_config, revision_of

BASELINES = ("timer", "punctuation", "word-count")
DetectorSource = PathLike | DetectFunction


@dataclass(frozen=True, slots=True)
class CheckpointFormat:
    """How to read a checkpoint that was made elsewhere, and so has no `tracekit.json`."""

    recipe: str | None = None
    prompt: str | None = None
    answers: Sequence[str] = ()
    keep_punctuation: bool = False


def find_detectors(
    given: DetectorSource | Sequence[DetectorSource] | None, own: Path, checkpoint: CheckpointFormat | None = None
) -> list[Detector]:
    """The detectors that were named. The default is the one in the folder `own` if that exists, else zero-shot."""
    sources = [given] if isinstance(given, str | os.PathLike) or callable(given) else list(given or ())
    sources = sources or [own if own.exists() else "zero-shot"]
    detectors = [find_detector(source, checkpoint) for source in dict.fromkeys(sources)]
    if len({detector.name for detector in detectors}) < len(detectors):
        raise TracekitError("Two of the detectors have the same name. Give each function a name of its own.")
    return detectors


def find_detector(source: DetectorSource, checkpoint: CheckpointFormat | None = None) -> Detector:
    if callable(source):
        return _alone(Plugin(source))
    name, checkpoint = os.fspath(source), checkpoint or CheckpointFormat()
    if name == "timer":
        return Detector(name)
    if name in BASELINES:
        return _alone(Punctuation(name) if name == Punctuation.kind else WordCount(name))
    if name == SmartTurn.kind:
        return _alone(find_smart_turn())
    if not restored(Path(name).absolute()).exists() or not name:
        if "+" in name:
            return _joined(name, [find_detector(part, checkpoint) for part in name.split("+")])
        if name == "zero-shot" or name.startswith("zero-shot:"):
            model = name.partition(":")[2] or defaults.LANGUAGE_MODEL
            return _from_files(name, model, replace(checkpoint, recipe="zero-shot"))
        if name.startswith(f"{SmartTurn.kind}:"):
            return Detector(name, (find_smart_turn(name.partition(":")[2]),))
        if ":" in name:
            return _alone(Plugin(name))
        if name.count("/") != 1 or Path(name).parent.is_dir():
            raise TracekitError(
                f"No detector {name!r}. Give {', '.join(BASELINES)}, zero-shot, smart-turn, a folder that "
                "`tracekit train` wrote, a Hugging Face model as owner/name, or module:name."
            )
    return _from_files(name, name, checkpoint)


def _alone(member: Member) -> Detector:
    return Detector(member.name, (member,))


def _joined(name: str, parts: Sequence[Detector]) -> Detector:
    """The members of all the parts under one new combiner."""
    members: dict[str, Member] = {}
    model_ms: dict[str, int] = {}
    for part in parts:
        for member in part.members:
            own_ms, stem, number = part.conditions.model_ms.get(member.name), member.name, 1
            while member.name in members:
                member.name = f"{stem}-{(number := number + 1)}"
            members[member.name] = member
            model_ms |= {} if own_ms is None else {member.name: own_ms}
    if len(views := {part.view for part in parts if part.view and part.members_for("text")}) > 1:
        raise TracekitError(f"The parts of {name} were trained on different views, so they cannot be joined.")
    return Detector(
        name,
        tuple(members.values()),
        combines=True,
        conditions=AppConditions(model_ms=model_ms),
        view=next(iter(views), None),
        tuned_on=reduce(or_, (part.tuned_on for part in parts)),
    )


def _from_files(name: str, source: str, checkpoint: CheckpointFormat) -> Detector:
    folder = model_folder(source)
    if (folder / CARD_FILE).exists():
        saved = load_detector(name, folder)
        return saved if Path(source).is_dir() else replace(saved, folder=None)
    return Detector(name, (_checkpoint_model(source, folder, checkpoint),))


def _checkpoint_model(source: str, folder: Path, checkpoint: CheckpointFormat) -> TextModel:
    base, answers = base_of(folder), tuple(checkpoint.answers)
    whole = model_folder(base) if base else folder
    if not (whole / "config.json").exists():
        raise TracekitError(f"{source} holds no model: it has neither {CARD_FILE} nor config.json.")
    hub_model = HubModel(source, revision) if (revision := revision_of(source, folder)) else None
    if "ForSequenceClassification" in str(read_config(whole / "config.json").get("architectures")):
        config = TextConfig(source, "yes-no", checkpoint.prompt or "{text}", answers, checkpoint.keep_punctuation, 512)
        return Classifier("text", folder, config, hub_model)
    vocabulary = folder if (folder / "tokenizer.json").exists() else whole
    has_decisions = Tokens(vocabulary).tokenizer.token_to_id(DECISION_TOKENS[0]) is not None
    if base and not checkpoint.recipe and not has_decisions:
        raise TracekitError(
            f"{source} is an adapter with no {CARD_FILE}. Say how to read it with --recipe and --prompt."
        )
    recipe = checkpoint.recipe or ("decision-tokens" if has_decisions else "zero-shot")
    if recipe == "decision-tokens" and not has_decisions and not answers:
        raise TracekitError(f"{source} has no token {DECISION_TOKENS[0]}. Name its two decision tokens with --answers.")
    config = new_text_config(
        source, vocabulary, recipe, checkpoint.prompt, answers, keep_punctuation=checkpoint.keep_punctuation
    )
    return LanguageModel("text", folder, config, hub_model)
