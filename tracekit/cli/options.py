"""Options that several commands take."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

RunFolder = Annotated[
    str, Option("--run", metavar="DIR", help="The folder that holds the traces and everything that is made from them.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Append = Annotated[bool, Option("--append", help="Add these turns to a run that already holds another corpus.")]
KeepUntrusted = Annotated[
    bool,
    Option(
        "--keep-untrusted",
        help="Use every turn as it was recorded. By default, turns whose words and speech disagree are set "
        "aside, and short noises do not count as speech.",
    ),
]
Detectors = Annotated[
    list[str] | None,
    Option(
        "--detector",
        metavar="D",
        help="What to score: a detector's folder, timer, punctuation, word-count, zero-shot, smart-turn, a "
        "Hugging Face model, your own function as module:name, or several joined by +. Repeatable. "
        "Default: the run's detector, or zero-shot if it has none.",
    ),
]
Split = Annotated[
    str | None,
    Option(
        help="Which turns to count: all, train, validation or test. Default: test if a detector was trained or "
        "tuned on this run, and otherwise all."
    ),
]
Detector = Annotated[
    str | None,
    Option(
        metavar="D",
        help="A detector's folder, or a name that `tracekit score --help` lists. Default: the run's detector, "
        "or zero-shot if it has none.",
    ),
]
View = Annotated[
    str | None,
    Option(
        help="What the detector reads: text (whole partials) or stable (only the words that will not change). "
        "Default: what it was trained on."
    ),
]
AsrLatency = Annotated[
    int | None, Option(help="How late partials arrive in your app. Default: what the detector was tuned for, or 0.")
]
Poll = Annotated[
    int | None, Option(help="The time between two calls of the text model, if your app calls it on a timer.")
]
ModelTime = Annotated[
    int | None,
    Option(
        help="How long a model takes to answer in your app. Default: the time that is measured when the "
        "detector is saved."
    ),
]
Recipe = Annotated[
    str | None, Option(help="For a model trained elsewhere, how it answers: yes-no, decision-tokens or eos.")
]
Prompt = Annotated[
    str | None,
    Option(
        help=r"The text model's prompt. {text} stands for the partial, and {question} for the agent's last "
        r"line. Write \n for a line break."
    ),
]
Answers = Annotated[
    str | None, Option(metavar="YES,NO", help="The text model's two answers, for finished and for unfinished.")
]
KeepPunctuation = Annotated[
    bool, Option("--keep-punctuation", help="Let the text model read punctuation, which is removed by default.")
]


def reads_checkpoints(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends with `**checkpoint` the options for reading a checkpoint made elsewhere."""
    added = {"recipe": (Recipe, None), "prompt": (Prompt, None), "answers": (Answers, None)}
    added |= {"keep_punctuation": (KeepPunctuation, False)}  # type: ignore[dict-item]
    *own, _ = signature(command).parameters.values()
    more = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in added.items()
    ]
    command.__signature__ = signature(command).replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    return command


def api_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's parameters as the function behind it takes them."""
    given = given | given.get("checkpoint", {})
    arguments = {
        name: value for name, value in given.items() if name not in ("as_json", "checkpoint") and value is not None
    }
    if "prompt" in arguments:
        arguments["prompt"] = arguments["prompt"].replace(r"\n", "\n")
    if "answers" in arguments:
        arguments["answers"] = arguments["answers"].split(",")
    return arguments
