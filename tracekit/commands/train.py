"""The `train` step."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracekit import defaults
from tracekit.detectors.card import new_card
from tracekit.detectors.text_models import NextTokenModel
from tracekit.errors import TracekitError, require_range
from tracekit.policy import Policy
from tracekit.scoring.tuning import BUDGETS
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.storage.splits import SPLITS
from tracekit.training.examples import Examples, from_files, from_run
from tracekit.training.folder import save_card, save_weights, with_tuned_policy
from tracekit.training.recipes import RECIPE_SETTINGS, make_schedule
from tracekit.training.row_metrics import equal_cost_threshold, row_measures
from tracekit.util.files import PathLike, atomic_folder, previous_versions, remove_ours, require_replaceable
from tracekit.util.hub import model_folder
from tracekit.util.progress import log

if TYPE_CHECKING:
    import pandas as pd


def train(
    files: PathLike | Sequence[PathLike] = (),
    *,
    run: PathLike = defaults.RUN,
    output: PathLike | None = None,
    recipe: str = "yes-no",
    method: str | None = None,
    base: str = defaults.LANGUAGE_MODEL,
    prompt: str | None = None,
    answers: Sequence[str] = (),
    keep_punctuation: bool = False,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    budget: float = BUDGETS[0],
    seed: int = 0,
) -> "pd.DataFrame":
    """Train on the run's dataset, or on labelled `files`, and write a detector.

    It goes to the folder `output`, by default `detector` in the run. A detector that is already there is renamed
    to `detector-1`, `detector-2` and so on, and the summary has that path under "previous".

    Returns accuracy, precision, recall and AUC on held-out rows. `attrs["summary"]` adds the policy.
    """
    import pandas as pd

    schedule = make_schedule(recipe, method, epochs, learning_rate, batch_size, seed)
    require_range("--budget", budget, 0, 1)
    folder, paths = (Run(run), [Path(path) for path in ([files] if isinstance(files, str | os.PathLike) else files)])
    target = folder.detector if output is None else Path(output)
    require_replaceable(target, "detector")
    folder.require_ours("training", "cache", "splits.parquet")
    if folder.folder.resolve().is_relative_to(target.resolve()):
        raise TracekitError(f"--output {target} would hold the run itself. Name a folder for the detector alone.")
    examples = from_files(paths, keep_punctuation, folder) if paths else from_run(folder)
    if keep_punctuation and not examples.facts["keep_punctuation"]:
        raise TracekitError("The dataset has no punctuation. Make it with `tracekit label --keep-punctuation`.")
    if len({row.label for row in examples.rows["train"]}) < 2:
        raise TracekitError("The training rows need both finished and unfinished texts.")
    base_folder = model_folder(base)
    name = str(Path(base).resolve()) if Path(base).is_dir() else base
    if schedule.method != "full" and Path(name) == target.resolve():
        raise TracekitError(f"An adapter would replace its own base, {base}. Use --output or --method full.")
    card = new_card(
        name, base_folder, recipe, prompt, tuple(answers),
        method=schedule.method, max_tokens=RECIPE_SETTINGS[recipe].max_tokens, **examples.facts,
    )  # fmt: skip

    with folder.lock("detector"):
        from tracekit.training.fitting import fit_model

        log.info("Training %s (%s, %s) on %d rows.", base, recipe, schedule.method, len(examples.rows["train"]))
        model, facts = fit_model(base_folder, card, examples.rows, schedule, folder.training / "checkpoint.safetensors")
        kept_before = previous_versions(target)
        with atomic_folder(target, "detector") as draft:
            save_weights(model, card, base_folder, draft)
            del model
            # From here on the files are read back, so that what is measured is what ships.
            detector = NextTokenModel(str(target), draft, card)
            threshold, held_out = _measure(detector, examples, ProbabilityCache(folder.cache))
            training = facts | examples.origin | {"row_threshold": threshold, "held_out": held_out}
            detector.card = replace(card, policy=Policy(threshold), training=training)
            card = with_tuned_policy(detector, folder, budget) if folder.store.parts() else detector.card
            save_card(card, draft)
        remove_ours(folder.training, "training")
    kept = [str(path) for number, path in previous_versions(target).items() if number not in kept_before]

    frame = pd.DataFrame.from_dict({split: row for split, row in held_out.items() if row}, orient="index").rename_axis(
        "split"
    )
    described = {
        key: value for key, value in asdict(card).items() if key in ("base", "recipe", "method", "policy", "budget")
    }
    frame.attrs["summary"] = {"detector": str(target), "previous": kept[-1] if kept else None, **described, **training}
    return frame


def _measure(detector: NextTokenModel, examples: Examples, cache: ProbabilityCache) -> tuple[float, dict[str, Any]]:
    """The equal-cost threshold of the validation rows, and the held-out figures at it."""
    scored = {
        split: (
            detector.ask_cached([detector.question(*row[:2]) for row in examples.rows[split]], cache),
            np.array([row.label for row in examples.rows[split]]),
        )
        for split in SPLITS[1:]
    }
    threshold = equal_cost_threshold(*scored["validation"])
    return threshold, {split: row_measures(*scored[split], threshold) for split in scored}
