"""The `label` command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from tracekit import defaults
from tracekit.labelling.building import DatasetOptions, write_dataset
from tracekit.storage.dataset import to_frame
from tracekit.storage.run import Run
from tracekit.util.files import PathLike, as_paths

if TYPE_CHECKING:
    import pandas as pd


def label(
    *,
    run: PathLike = defaults.RUN,
    within: int | Literal["auto"] = defaults.WITHIN,
    rule: str = "distance",
    view: str = "text",
    clean: PathLike | Sequence[PathLike] = (),
    clean_share: float = defaults.CLEAN_SHARE,
    keep_punctuation: bool = False,
    format: str = "yes-no",
    tokenizer: str | None = None,
    seed: int = 0,
    keep_untrusted: bool = False,
) -> "pd.DataFrame":
    """Label the run's partials as complete or incomplete, mix in clean text, and write the dataset.

    Args:
        run: The run folder, which must hold traces.
        within: A partial within this many words of its final is complete. "auto" takes the 90th percentile of the
            training turns' lag at the end of speech.
        rule: "distance" labels by `within`. "speech-end" labels the partials after the end of speech as complete.
        view: "text" reads whole partials, and "stable" only the words that the recognizer has committed to.
        clean: One or more files of complete turns, as text, CSV, JSON Lines or Parquet. By default, the training
            turns' finals and, for English, the packaged sentences.
        clean_share: The share of clean text among the training rows, from 0 to below 1.
        keep_punctuation: Keep punctuation in the text that a detector learns from.
        format: "yes-no" for prompts and answers, or "eos" for prefixes and their next tokens.
        tokenizer: For "eos", the folder or Hugging Face name of the model whose tokens the rows hold.
        seed: Seeds the choice of clean text and, for "eos", of the rows that are dropped to balance the labels.
        keep_untrusted: Take every turn as it was recorded: set none aside, and leave blips in the speech.

    Returns:
        The dataset's rows, with a `split` column. `attrs["summary"]` is an `Audit`.
    """
    options = DatasetOptions(
        within, rule, view, keep_punctuation, as_paths(clean), clean_share, format, tokenizer, seed
    )
    folder = Run(run, keep_untrusted=keep_untrusted)
    folder.header()  # Raises if there are no traces, before the lock creates anything in the folder.
    folder.require_ours("dataset", "splits.parquet")
    with folder.lock("dataset"):
        rows, audit = write_dataset(folder, options)
    return to_frame(rows, audit)
