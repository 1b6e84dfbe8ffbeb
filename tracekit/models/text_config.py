"""How a language model is prompted and read, so that its next token says whether a turn is finished."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError, require_choice, require_range
from tracekit.models.prompts import DECISION_PROMPT, NO, YES, YES_NO_PROMPT, check_template
from tracekit.models.tokens import Tokens
from tracekit.util.hub import revision_of, weights_digest

RECIPES = ("yes-no", "decision-tokens", "eos")
RECIPES_WITH_ANSWERS = RECIPES[:2]
DECISION_TOKENS = ("<|turn_done|>", "<|turn_continue|>")
SENTENCE_ENDS = ".?!。？！؟"


@dataclass(frozen=True, slots=True)
class Readout:
    """The next tokens that mean "finished", and those that they compete with. If none is named, all others do."""

    positive: list[int]
    negative: list[int]


@dataclass(frozen=True, slots=True)
class TextConfig:
    base: str
    recipe: str  # One of RECIPES, or "zero-shot".
    prompt: str
    answers: tuple[str, ...] = ()  # The finished and the unfinished answer, for recipes that have two.
    keep_punctuation: bool = False
    max_tokens: int = 256
    runtime: str = "torch"
    method: str | None = None  # How tracekit trained it, or None if it did not.
    base_revision: str | None = None  # The commit of an adapter's base, if that came from the Hub.
    base_digest: str | None = None  # The `weights_digest` of an adapter's base. Version 1 cards have none.

    def __post_init__(self) -> None:
        require_choice("--recipe", self.recipe, (*RECIPES, "zero-shot"))
        require_choice("runtime", self.runtime, ("torch", "onnx"))
        require_range("max_tokens", self.max_tokens, 1)
        check_template(self.prompt)

    def tokens(self, folder: Path) -> Tokens:
        return Tokens(folder, self.answers if self.recipe == "decision-tokens" else ())

    def readout(self, tokens: Tokens) -> Readout:
        if self.answers:
            finished, unfinished = map(tokens.first_token, self.answers)
            if finished == unfinished:
                raise TracekitError(f"The answers {self.answers} start with the same token. Choose others.")
            return Readout([finished], [unfinished])
        # An untrained model expects a full stop before the end of a message, and the normaliser has removed it.
        marks = [ids[0] for mark in SENTENCE_ENDS if len(ids := tokens.encode(mark)) == 1]
        return Readout([tokens.end_of_message, *(marks if self.recipe == "zero-shot" else ())], [])


def new_text_config(
    base: str, folder: Path, recipe: str, prompt: str | None, answers: tuple[str, ...] = (), **fields: Any
) -> TextConfig:
    """The configuration for the model `base`, whose files are in `folder`, with the recipe's defaults filled in."""
    if prompt is None:
        chat = "<|im_start|>user\n" if Tokens(folder).tokenizer.token_to_id("<|im_start|>") is not None else "User: "
        prompt = {"yes-no": YES_NO_PROMPT, "decision-tokens": DECISION_PROMPT}.get(recipe, chat + "{text}")
    if answers and (len(answers) != 2 or recipe not in RECIPES_WITH_ANSWERS):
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
    return TextConfig(base, recipe, prompt, answers, **fields)
