"""Find the base model that an adapter was trained on, and refuse other weights."""

from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.models.text_config import TextConfig
from tracekit.util.hub import base_of, model_folder, weights_digest


def base_folder(folder: Path, config: TextConfig) -> Path | None:
    """The files of the base of the adapter in `folder`, at the recorded revision. None if it holds a whole model."""
    if (name := base_of(folder)) is None:
        return None
    base = model_folder(name, revision=config.base_revision)
    if config.base_digest and weights_digest(base) != config.base_digest:
        raise TracekitError(
            f"The model in {base} is not the one that the adapter in {folder} was trained on: its weights or "
            "config.json differ. Put the original back, or train the detector again."
        )
    return base


def check_resident(resident: Any, folder: Path, config: TextConfig) -> None:
    """Refuse an app's loaded model if its files are not the base of the adapter in `folder`.

    Only one that was loaded from a folder can be checked: transformers does not keep the revision of a repository.
    """
    name = resident.config.name_or_path
    if config.base_digest and name and Path(name).is_dir() and weights_digest(Path(name)) != config.base_digest:
        wanted = f"{config.base} at revision {config.base_revision}" if config.base_revision else config.base
        raise TracekitError(
            f"base_model was loaded from {name}, which is not the model that the adapter in {folder} was trained on. "
            f"Load {wanted}, or leave base_model out."
        )
