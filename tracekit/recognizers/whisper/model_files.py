"""Find a Whisper model's files, convert them for CTranslate2, and look up its language codes."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tracekit.errors import TracekitError, one_line
from tracekit.util.hub import derived_folder, model_folder, quiet_transformers
from tracekit.util.progress import log

# Languages that Whisper has under another code. Models before large-v3 learned Cantonese as Chinese.
WHISPER_CODES = {"jv": "jw", "fil": "tl", "nb": "no", "iw": "he", "in": "id", "ji": "yi", "yue": "zh"}


def whisper_language(language: str, multilingual: bool, token_id: Callable[[str], int | None]) -> str:
    """The code under which a Whisper model knows a language.

    Args:
        language: A code as `language_code` gives it.
        multilingual: False for the English-only models.
        token_id: Looks a token up in the model's vocabulary.
    """
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    for code in (language, WHISPER_CODES.get(language, language)):
        if code == "en" or (multilingual and code in _LANGUAGE_CODES and token_id(f"<|{code}|>") is not None):
            return code
    raise TracekitError(
        f"this Whisper model has no language {language!r}. Give one that it has with --language, such as en or zh."
    )


def is_transformers_whisper(folder: Path) -> bool:
    config = folder / "config.json"
    return config.exists() and json.loads(config.read_bytes()).get("model_type") == "whisper"


def _convert(source: Path, name: str, target: Path) -> None:
    log.info("Converting %s for faster-whisper. This happens once.", name)
    quiet_transformers()
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoTokenizer, WhisperFeatureExtractor

    try:
        TransformersConverter(str(source)).convert(str(target), force=True)
        AutoTokenizer.from_pretrained(source).backend_tokenizer.save(str(target / "tokenizer.json"))
        bands = json.loads((source / "config.json").read_bytes())["num_mel_bins"]
        WhisperFeatureExtractor(feature_size=bands).save_pretrained(target)
    except Exception as error:
        raise TracekitError(f"Cannot convert {name} ({one_line(error)}).") from error


def source_folder(name: str) -> Path:
    """The model's own files. `name` is a faster-whisper name such as `small.en`, a repository or a folder."""
    if "/" not in name and not Path(name).is_dir():
        from faster_whisper.utils import _MODELS

        name = _MODELS.get(name, name)
    return model_folder(name)


def ctranslate2_folder(name: str) -> Path:
    """The model in the form that faster-whisper loads. A transformers checkpoint is converted once and cached."""
    folder = source_folder(name)
    if (folder / "model.bin").exists():
        return folder
    if not is_transformers_whisper(folder):
        raise TracekitError(f"{name} is not a Whisper model, in CTranslate2's form or in transformers'.")
    if not any(folder.glob("*.safetensors")):
        raise TracekitError(f"{name} has no safetensors weights. Pickled weights are never loaded.")
    return derived_folder("ctranslate2", folder, partial(_convert, folder, name))
