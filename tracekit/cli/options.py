"""Options that several commands take."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

RunFolder = Annotated[str, Option("--run", metavar="DIR", help="The run folder.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Append = Annotated[bool, Option("--append", help="Add to a run that holds another corpus.")]
KeepUntrusted = Annotated[
    bool, Option("--keep-untrusted", help="Take every turn as it was recorded: set none aside, and leave blips in.")
]
Detectors = Annotated[
    list[str] | None,
    Option(
        "--detector",
        metavar="D",
        help="timer, punctuation, word-count, zero-shot, smart-turn, a folder, a Hugging Face model, module:name, "
        "or several joined by +. Default: the run's own, else zero-shot.",
    ),
]
Split = Annotated[str | None, Option(help="all, train, validation or test. Default: test if trained on this run.")]
Detector = Annotated[str | None, Option(metavar="D", help="As for score. Default: the run's own, else zero-shot.")]
View = Annotated[str | None, Option(help="text or stable. Default: what the detector was trained on.")]
AsrLatency = Annotated[
    int | None, Option(help="How late partials arrive in your app. Default: what the detector was tuned for, or 0.")
]
Poll = Annotated[int | None, Option(help="How often your app asks the text model, if it does so on a timer.")]
ModelTime = Annotated[
    int | None, Option(help="How long a model takes to answer in your app. Default: as measured when it is saved.")
]
Recipe = Annotated[str | None, Option(help="How to read a checkpoint made elsewhere: yes-no, decision-tokens or eos.")]
Prompt = Annotated[
    str | None, Option(help=r"A template with {text}, and perhaps {context} or {agent}. \n is a new line.")
]
Answers = Annotated[str | None, Option(metavar="YES,NO", help="The answers for finished and unfinished.")]
KeepPunctuation = Annotated[bool, Option("--keep-punctuation", help="Let the detector read punctuation.")]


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
