"""Members that are a model over text. The model is loaded only when it is first asked."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import TracekitError, needs_full_install
from tracekit.models.base_model import base_folder
from tracekit.models.prompts import agent_line, reads_context
from tracekit.models.text_config import TextConfig
from tracekit.models.tokens import Tokens
from tracekit.text import normalize
from tracekit.util.files import digest
from tracekit.util.hub import base_of, model_digest
from tracekit.util.machine import count_cores

Question = tuple[str, str]  # The text as the model reads it, and the agent's last line.
_EXPORT_IT = "Load the folder that `tracekit export` makes of it where it was trained."
_MODEL_FILES = re.compile(
    r"(adapter_|generation_|tokenizer_)?config\.json|(tokenizer|vocab|special_tokens_map|added_tokens)\.json"
    r"|(vocab|merges)\.txt|\w+\.model|chat_template\.jinja|model\.onnx(\.data)?"
    r"|(adapter_)?model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"
)


class HubModel(NamedTuple):
    """A repository on the Hugging Face Hub, at one commit."""

    name: str
    revision: str


class TextModel(Member):
    """A model whose files are in `folder`. If those are the cached files of `source`, saving only names that."""

    def __init__(self, name: str, folder: Path, config: TextConfig, source: HubModel | None = None) -> None:
        super().__init__(name)
        self.folder, self.config, self.source = folder, config, source
        self._reads_context = reads_context(config.prompt)

    @cached_property
    def own_fingerprint(self) -> str:
        """Covers its own files and how it is read, but not the files of an adapter's base."""
        config = self.config
        return digest(
            self.kind, model_digest(self.folder), config.recipe, config.prompt, config.answers, config.max_tokens
        )

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        base = base_folder(self.folder, self.config)
        return digest(self.own_fingerprint, base and model_digest(base))

    def question(self, moment: Moment) -> Question:
        text = normalize(moment.raw_text, True) if self.config.keep_punctuation else moment.text
        return text, agent_line(moment.context) if self._reads_context else ""

    def save(self, folder: Path) -> dict[str, Any]:
        if self.source:
            return asdict(self.config) | {"source": list(self.source)}
        for file in self.folder.iterdir():
            if _MODEL_FILES.fullmatch(file.name):
                shutil.copyfile(file, folder / file.name)
        return asdict(self.config)


class LanguageModel(TextModel):
    """A causal language model whose next token is the answer, under PyTorch or as an ONNX export."""

    kind = "language-model"
    resident: Any = None  # An app's loaded model, whose weights the adapter borrows.
    threads: int | None = None  # For ONNX. The default is every core.

    @cached_property
    def tokens(self) -> Tokens:
        has_own = (self.folder / "tokenizer.json").exists()
        return self.config.tokens(self.folder if has_own else base_folder(self.folder, self.config) or self.folder)

    @cached_property
    def network(self) -> Any:
        if self.resident is not None and base_of(self.folder) is None:
            raise TracekitError(f"{self.folder} is a whole model, not an adapter, so it cannot share a base model.")
        if self.config.runtime == "onnx":
            from tracekit.models.onnx_lm import OnnxLM

            return OnnxLM(self.folder, self.threads or count_cores())
        with needs_full_install(f"The language model in {self.folder}", _EXPORT_IT):
            from tracekit.models.prepacked import prepack

            network = self.torch_network()
        if network.branching and self.resident is None:  # Prepacking would copy borrowed weights.
            prepack(network.body if network.readout.negative else network.model)  # Two answers need no whole head.
        return network

    def torch_network(self) -> Any:
        from tracekit.models.causal_lm import CausalLM
        from tracekit.models.loading import load_model

        model = load_model(self.folder, self.config, self.tokens, self.resident)
        return CausalLM(model, self.config.readout(self.tokens))

    def encode(self, moments: Sequence[Moment]) -> list[tuple[int, ...]]:
        return self.tokens.prompts(self.config.prompt, list(map(self.question, moments)), self.config.max_tokens)

    def predict(self, moments: Sequence[Moment]) -> np.ndarray:
        return self.network.probabilities(self.encode(moments))

    def ask_next(self, moment: Moment, state: Any) -> tuple[float, Any]:
        probability, state = self.network.resume(self.encode([moment])[0], state)
        return float(self._checked([probability], [moment])[0]), state

    @property
    def streams_per_call(self) -> int:  # type: ignore[override]
        """Most of a live call goes into reading the weights, so eight streams take little longer than two."""
        return 8 if self.config.runtime == "onnx" and self.network.branching else 1

    def ask_streams(self, moments: Sequence[Moment], states: Sequence[Any]) -> list[tuple[float, Any]]:
        if len(moments) == 1:
            return super().ask_streams(moments, states)
        probabilities, states = zip(*self.network.resume_together(self.encode(moments), states), strict=True)
        return list(zip(self._checked(probabilities, moments).tolist(), states, strict=True))


class Classifier(TextModel):
    """Any Hugging Face sequence classifier."""

    kind = "classifier"

    @cached_property
    def network(self) -> Any:
        with needs_full_install(f"The classifier in {self.folder}"):
            from tracekit.models.classifier import SequenceClassifier

        return SequenceClassifier(self.folder, self.config)

    def predict(self, moments: Sequence[Moment]) -> np.ndarray:
        return self.network.probabilities(list(map(self.question, moments)))
