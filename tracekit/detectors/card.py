"""`tracekit.json`: everything about a detector besides its weights."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tracekit.detectors.seen import Seen
from tracekit.errors import TracekitError, one_line, require_choice, require_range, require_version
from tracekit.models.prompts import DECISION_PROMPT, NO, YES, YES_NO_PROMPT, check_template
from tracekit.models.tokens import Tokens
from tracekit.policy import Policy
from tracekit.traces import VIEWS
from tracekit.util.files import write_json
from tracekit.util.hub import CARD_FILE, read_config, revision_of, weights_digest

FORMAT_VERSION = 2
RECIPES = ("yes-no", "decision-tokens", "eos")
DECISION_TOKENS = ("<|turn_done|>", "<|turn_continue|>")
SENTENCE_ENDS = ".?!。？！؟"
_JSON_TYPES: dict[str, Any] = {
    **dict.fromkeys(("base", "recipe", "prompt", "view", "runtime"), str),
    **dict.fromkeys(("method", "base_revision", "base_digest"), str | None),
    **dict.fromkeys(("recognizer", "policy"), dict | None),
    **dict.fromkeys(("training", "seen"), dict),
    "answers": list,
    "keep_punctuation": bool,
    "max_tokens": int,
    "budget": int | float | None,
}


@dataclass(frozen=True, slots=True)
class Readout:
    """The next tokens that mean "finished", and those that they compete with: all others if there are none."""

    positive: list[int]
    negative: list[int]


@dataclass(frozen=True, slots=True)
class Card:
    base: str
    recipe: str  # One of RECIPES, or "zero-shot".
    prompt: str
    answers: tuple[str, ...] = ()  # The finished and the unfinished answer, for recipes that have two.
    keep_punctuation: bool = False
    max_tokens: int = 256
    view: str = "text"
    runtime: str = "torch"
    method: str | None = None
    recognizer: dict[str, Any] | None = None
    policy: Policy | None = None
    budget: float | None = None  # The share of cut-off pauses that the policy was chosen for.
    training: dict[str, Any] = field(default_factory=dict)
    seen: dict[str, Seen] = field(default_factory=dict)  # By role: "train" and "validation".
    base_revision: str | None = None  # The commit of an adapter's base, where that came from the Hub.
    base_digest: str | None = None  # The `weights_digest` of an adapter's base. Version 1 cards have none.

    def __post_init__(self) -> None:
        require_choice("--recipe", self.recipe, (*RECIPES, "zero-shot"))
        check_template(self.prompt)

    def also_tuned_on(self, seen: Seen) -> "Card":
        """This card, with `seen` added to what the detector was tuned on."""
        return replace(self, seen=self.seen | {"validation": self.seen.get("validation", Seen()) | seen})

    def tokens(self, folder: Path) -> Tokens:
        return Tokens(folder, self.answers if self.recipe == "decision-tokens" else ())

    def readout(self, tokens: Tokens) -> Readout:
        if self.answers:
            finished, unfinished = map(tokens.following, self.answers)
            if finished == unfinished:
                raise TracekitError(f"The answers {self.answers} start with the same token. Choose others.")
            return Readout([finished], [unfinished])
        # An untrained model expects a full stop before the end of a message, and the normaliser has removed it.
        marks = [ids[0] for mark in SENTENCE_ENDS if len(ids := tokens.encode(mark)) == 1]
        return Readout([tokens.end_of_message, *(marks if self.recipe == "zero-shot" else ())], [])

    def save(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def new_card(
    base: str, folder: Path, recipe: str, prompt: str | None, answers: tuple[str, ...] = (), **fields: Any
) -> Card:
    """A card with the recipe's defaults for whatever is not given."""
    if prompt is None:
        chat = "<|im_start|>user\n" if Tokens(folder).tokenizer.token_to_id("<|im_start|>") is not None else "User: "
        prompt = {"yes-no": YES_NO_PROMPT, "decision-tokens": DECISION_PROMPT}.get(recipe, chat + "{text}")
    if answers and (len(answers) != 2 or recipe not in RECIPES[:2]):
        raise TracekitError(
            "--answers takes two, such as yes,no, and only the yes-no and decision-tokens recipes have any."
        )
    if recipe == "yes-no":
        space = "" if prompt[-1:].isspace() else " "
        answers = tuple(space + answer.strip() for answer in answers or (YES, NO))
    elif recipe == "decision-tokens":
        answers = answers or DECISION_TOKENS
    if fields.get("method") not in (None, "full"):
        fields |= {"base_revision": revision_of(base, folder), "base_digest": weights_digest(folder)}
    return Card(base, recipe, prompt, answers, **fields)


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    if not path.exists():
        raise TracekitError(f"{path} is missing, so this is not a detector's folder. `tracekit train` writes one.")
    fields = read_config(path)
    if isinstance(version := fields.pop("format_version", None), int):
        require_version(path, version, FORMAT_VERSION)
    try:
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        return _card_from(fields)
    except (TracekitError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TracekitError(
            f"{path} is not a detector's card ({one_line(error)}). `tracekit train` writes one."
        ) from None


def _card_from(fields: dict[str, Any]) -> Card:
    """Checks every field now, since a wrong one would otherwise fail far from its cause."""
    for name, value in fields.items():
        if not isinstance(value, _JSON_TYPES.get(name, object)):
            raise ValueError(f"{name} cannot be {str(value)[:40]}")
    records: dict[str, Any] = {
        "policy": None if fields["policy"] is None else Policy(**fields["policy"]),
        "answers": tuple(fields["answers"]),
        "seen": {role: Seen.from_json(stored) for role, stored in fields.get("seen", {}).items()},
    }
    card = Card(**fields | records)
    has_answers = len(card.answers) == 2 and all(isinstance(answer, str) and answer for answer in card.answers)
    if not has_answers and (card.answers or card.recipe in RECIPES[:2]):
        raise ValueError("answers must be two texts")
    require_choice("view", card.view, VIEWS)
    require_choice("runtime", card.runtime, ("torch", "onnx"))
    require_range("max_tokens", card.max_tokens, 1)
    require_range("budget", card.budget, 0, 1)
    return card
