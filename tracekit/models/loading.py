"""Load causal language models and their adapters. Only safetensors are read, and no code from a folder runs."""

import copy
import warnings
from pathlib import Path
from typing import Any

import torch

from tracekit.errors import TracekitError, one_line
from tracekit.models.base_model import base_folder, check_resident
from tracekit.models.text_config import TextConfig
from tracekit.models.tokens import Tokens
from tracekit.util.hub import base_of, damaged, quiet_transformers


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def load_pretrained(kind: Any, folder: Path) -> Any:
    """Load the model in `folder` with the transformers class `kind`, frozen and in float32."""
    quiet_transformers()
    try:
        model, report = kind.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:
        raise TracekitError(f"Cannot load the model in {folder} ({one_line(error)[:240]}).") from error
    if missing := sorted(report["missing_keys"]):
        raise TracekitError(
            f"The model in {folder} lacks {len(missing)} weights, such as {missing[0]}; they would be random."
        )
    return model.eval().requires_grad_(False)


def add_answer_rows(model: Any, config: TextConfig, tokens: Tokens) -> None:
    """Make room for added tokens. New rows start as the mean row, so that loading is repeatable."""
    rows = model.get_input_embeddings().weight.shape[0]
    if config.recipe == "decision-tokens" and (needed := max(map(tokens.first_token, config.answers)) + 1) > rows:
        model.resize_token_embeddings(needed, mean_resizing=False)
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            layer.weight.data[rows:] = layer.weight.data[:rows].mean(dim=0)
            if getattr(layer, "bias", None) is not None:
                layer.bias.data[rows:] = 0


def load_model(folder: Path, config: TextConfig, tokens: Tokens, resident: Any = None) -> Any:
    """Load a whole model, or an adapter on its base. If `resident` is given, its weights are the base, unchanged."""
    from transformers import AutoModelForCausalLM

    base = base_of(folder)
    if resident is not None:
        check_resident(resident, folder, config)
        model = share_weights(resident)
    else:
        model = load_pretrained(AutoModelForCausalLM, base_folder(folder, config) or folder)
    add_answer_rows(model, config, tokens)
    if base:
        model = _with_adapter(model, folder)
        if resident is None:
            model = merge_adapter(model)
    return model.eval() if resident is not None else model.eval().to(best_device())


def merge_adapter(adapted: Any) -> Any:
    head = adapted.get_base_model().get_output_embeddings()
    if hasattr(head, "lora_A"):  # Merging into a tied head would change the input embeddings too.
        head.base_layer.weight = torch.nn.Parameter(head.base_layer.weight.clone(), requires_grad=False)
        adapted.get_base_model().config.tie_word_embeddings = False
    with warnings.catch_warnings(action="ignore"):
        return adapted.merge_and_unload()


def _with_adapter(model: Any, folder: Path) -> Any:
    from peft import PeftConfig, get_peft_model, set_peft_model_state_dict
    from safetensors.torch import load_file

    if not (path := folder / "adapter_model.safetensors").exists():
        raise TracekitError(f"{folder} has no {path.name}. Pickled weights are never loaded.")
    try:
        stored = load_file(path)
    except Exception as error:
        raise damaged(path, error) from None
    try:
        # An adapter trained through a multimodal class names the same layers one level deeper.
        weights = {key.replace(".language_model.", "."): v for key, v in stored.items() if ".visual." not in key}
        embeddings = [value for key, value in weights.items() if key.endswith("embed_tokens.weight")]
        if embeddings and len(embeddings[0]) != len(model.get_input_embeddings().weight):
            model.resize_token_embeddings(len(embeddings[0]), mean_resizing=False)
        config = PeftConfig.from_pretrained(str(folder))
        config.init_lora_weights = True  # Other initialisers rewrite the base or load further files.
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            adapted = get_peft_model(model, config)
            report = set_peft_model_state_dict(adapted, weights)
    except Exception as error:
        raise TracekitError(
            f"The adapter in {folder} does not fit its base model ({one_line(error)[:240]})."
        ) from error
    if misfits := [*report.unexpected_keys, *(key for key in report.missing_keys if "lora_" in key)]:
        raise TracekitError(f"The adapter in {folder} does not fit its base model: see {misfits[0]}.")
    return adapted.requires_grad_(False)


def share_weights(resident: Any) -> Any:
    """A second set of modules over the same weights, without the app's adapters.

    Our adapter goes into this one, so the app's model is never switched, locked or changed.
    """
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import AuxiliaryTrainingWrapper

    shared: dict[int, Any] = {id(buffer): buffer for buffer in resident.buffers()}
    shared |= {
        id(p): torch.nn.Parameter(p.data, False) if type(p) is torch.nn.Parameter else p for p in resident.parameters()
    }
    model = copy.deepcopy(resident.get_base_model() if hasattr(resident, "get_base_model") else resident, shared)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BaseTunerLayer) and child.merged:
                raise TracekitError("The base model has an adapter merged into its weights. Unmerge it first.")
            if isinstance(child, BaseTunerLayer):
                setattr(parent, name, child.get_base_layer())
            elif isinstance(child, AuxiliaryTrainingWrapper):
                setattr(parent, name, child.original_module)
    vars(model).pop("peft_config", None)
    return model
