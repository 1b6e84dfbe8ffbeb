"""The arguments and output of `tracekit label`."""

from typing import Annotated

from typer import Option

import tracekit
from tracekit import defaults
from tracekit.cli.options import AsJson, KeepUntrusted, RunFolder, api_arguments
from tracekit.cli.output import Summary, percent, present, say, show_checks, table
from tracekit.util.wording import counted

# What is counted under each reason, and the words that follow it.
REASONS = {
    "no_speech": ("turn", " without speech"),
    "empty_final": ("turn", " with an empty final"),
    "looping_final": ("turn", " with a looping final"),
    "no_speech_end": ("turn", " whose end of speech is unknown"),
    "empty_partial": ("empty partial", ""),
    "respelled": ("partial", " after the end of speech, respelled and not unfinished"),
    "repeat": ("repeat", " within a turn"),
    "clean_held_out": ("clean sentence", " equal to a held-out turn"),
    "clean_contradicts": ("clean sentence", " equal to an unfinished partial"),
    "clean_duplicate": ("duplicate clean sentence", ""),
    "eos_balance": ("row", ", to make exactly half complete"),
}


def show_audit(audit: Summary) -> None:
    rows = [
        (split, source, audit["turns"][split] if source == "partial" else None, n["positive"], n["negative"])
        for split, sources in audit["rows"].items()
        for source, n in sources.items()
        if split == "train" or source == "partial"
    ]
    rule = f"within {audit['within']} words of the final" if audit["rule"] == "distance" else "after the end of speech"
    table(f"Rows (positive: {rule})", ("split", "source", "turns", "positive", "negative"), rows, text_columns=2)
    say(audit["split_note"])
    short = f", {audit['clean_shortfall']} rows short: add text with --clean" if audit["clean_shortfall"] else ""
    say(
        f"Training rows: {percent(audit['positive_share'])} positive, {percent(audit['clean_share'])} clean text "
        f"(asked for {percent(audit['clean_share_wanted'])}{short})."
    )
    during = percent(audit["positives_during_speech"]) or "an unknown share"
    say(
        f"Positive partials: {during} came while the person was still speaking; "
        f"{audit['positives_before_pause']} stood in a pause after which the person went on; "
        f"{audit['positives_sharing_no_word']} share no word with their final."
    )
    if (share := audit["turns_without_positive_share"]) is not None:
        say(f"Turns without a positive partial: {audit['turns_without_positive']} ({percent(share, 1)}).")
    for reason, count in audit["left_out"].items():
        if count and reason not in audit["set_aside"]:
            noun, rest = REASONS[reason]
            say(f"Left out: {counted(count, noun)}{rest}.")
    show_checks(audit)


def command(
    run: RunFolder = defaults.RUN,
    within: Annotated[
        str,
        Option(
            metavar="N|auto",
            help="A partial is finished if it is within N spoken words of its final. auto chooses N from the "
            "recognizer's lag.",
        ),
    ] = str(defaults.WITHIN),
    rule: Annotated[
        str,
        Option(
            help="How to label: distance uses --within, and speech-end counts every partial from the end of speech "
            "on as finished."
        ),
    ] = "distance",
    view: Annotated[
        str, Option(help="What to label: text (whole partials) or stable (only the words that will not change).")
    ] = "text",
    clean: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A file of complete turns to mix in, as plain text, CSV, JSON Lines or Parquet. Repeatable. "
            "Default: the run's finals and, for English, the packaged turns.",
        ),
    ] = None,
    clean_share: Annotated[
        float, Option(help="The share of the training rows that is clean text, from 0 to 1.")
    ] = defaults.CLEAN_SHARE,
    keep_punctuation: Annotated[
        bool,
        Option(
            "--keep-punctuation",
            help="Keep punctuation. It is removed by default, because recognizers add it to unfinished partials too.",
        ),
    ] = False,
    format: Annotated[
        str,
        Option(
            help="The kind of rows to write: yes-no (a prompt and an answer) or eos (a prefix and its next token, "
            "which needs --tokenizer)."
        ),
    ] = "yes-no",
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="The model whose tokenizer is used for --format eos.")
    ] = None,
    seed: Annotated[int, Option(help="Random seed for choosing and cutting clean text.")] = 0,
    keep_untrusted: KeepUntrusted = False,
    as_json: AsJson = False,
) -> None:
    """Label each partial as finished or unfinished.

    It also mixes in clean text, which is written text that never went through the recognizer, and writes the dataset
    that `tracekit train` reads.
    """
    if within != "auto" and not within.isdecimal():
        raise tracekit.TracekitError(f"--within takes a number of words or auto; not {within!r}.")
    arguments = api_arguments(locals() | {"within": within if within == "auto" else int(within)})
    present(tracekit.label(**arguments).attrs["summary"], as_json, show_audit)
