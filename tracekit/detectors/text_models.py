"""Detectors that are a model over text. The model is loaded only when the cache has no answer."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tracekit.detectors.base import Detector
from tracekit.detectors.card import Card
from tracekit.errors import TracekitError
from tracekit.models.base_model import base_folder
from tracekit.models.prompts import agent_line, reads_context
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.probability_cache import ProbabilityCache, input_keys
from tracekit.text import normalize
from tracekit.util.files import digest
from tracekit.util.hub import base_of, model_digest
from tracekit.util.machine import count_cores

BATCH = 2048
Question = tuple[str, str]  # The text as the detector reads it, and the agent's last line.


class TextModel(Detector):
    card: Card

    def __init__(self, name: str, folder: Path, card: Card) -> None:
        super().__init__(name)
        self.folder, self.card = folder, card

    @cached_property
    def own_fingerprint(self) -> str:
        card = self.card
        return digest(
            type(self).__name__, model_digest(self.folder), card.recipe, card.prompt, card.answers, card.max_tokens
        )

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        base = base_folder(self.folder, self.card)
        return digest(self.own_fingerprint, base and model_digest(base))

    def question(self, raw: str, agent: str) -> Question:
        return normalize(raw, self.card.keep_punctuation), agent if reads_context(self.card.prompt) else ""

    def ask(self, questions: Sequence[Question]) -> np.ndarray:
        return self.checked(self.probabilities(questions), questions)

    def ask_cached(self, questions: Sequence[Question], cache: ProbabilityCache) -> np.ndarray:
        # In sorted order, so that a batch holds the texts that share most.
        order = sorted(range(len(questions)), key=lambda index: questions[index][::-1])
        ordered, answers = [questions[index] for index in order], np.empty(len(questions))
        answers[order] = cache.answers(
            self, input_keys(ordered), lambda new: self.ask([ordered[i] for i in new]), BATCH
        )
        return answers

    def probabilities(self, questions: Sequence[Question]) -> Any:
        raise NotImplementedError

    def track(self, timeline: Timeline, cache: ProbabilityCache) -> Track:
        texts = [normalize(raw, True) for raw in timeline.raw] if self.card.keep_punctuation else timeline.normalized
        agents = [self.question("", agent_line(trace.context))[1] for trace in timeline.traces]
        questions = list(zip(texts, (agents[turn] for turn in timeline.reading_turn.tolist()), strict=True))
        return timeline.track(self.ask_cached(questions, cache)[timeline.reading], texts)


class NextTokenModel(TextModel):
    """A causal language model whose next token is the answer, under PyTorch or as an ONNX export."""

    def __init__(self, name: str, folder: Path, card: Card, resident: Any = None, threads: int | None = None) -> None:
        super().__init__(name, folder, card)
        self._resident, self._threads = resident, threads or count_cores()

    def share(self, twin: "NextTokenModel") -> None:
        """Use the loaded network of a detector with the same weights."""
        self.network, self.tokens, self._twin = twin.network, twin.tokens, twin

    @cached_property
    def tokens(self) -> Any:
        has_own = (self.folder / "tokenizer.json").exists()
        return self.card.tokens(self.folder if has_own else base_folder(self.folder, self.card) or self.folder)

    @cached_property
    def network(self) -> Any:
        if self._resident is not None and base_of(self.folder) is None:
            raise TracekitError(f"{self.name} is a whole model, not an adapter, so it cannot share a base model.")
        if self.card.runtime == "onnx":
            from tracekit.models.onnx_lm import OnnxNetwork

            return OnnxNetwork(self.folder, self._threads)
        from tracekit.models.prepacked import prepack

        network = self.torch_network()
        if network.branching and self._resident is None:  # Borrowed weights are not copied.
            prepack(network.body)
        return network

    def torch_network(self) -> Any:
        from tracekit.models.causal_lm import Network
        from tracekit.models.loading import load_model

        return Network(load_model(self.folder, self.card, self.tokens, self._resident), self.card.readout(self.tokens))

    def encode(self, questions: Sequence[Question]) -> list[tuple[int, ...]]:
        return self.tokens.prompts(self.card.prompt, questions, self.card.max_tokens)

    def probabilities(self, questions: Sequence[Question]) -> Any:
        return self.network.probabilities(self.encode(questions))


class Classifier(TextModel):
    """Any Hugging Face sequence classifier."""

    @cached_property
    def network(self) -> Any:
        from tracekit.models.classifier import ClassifierNetwork

        return ClassifierNetwork(self.folder, self.card)

    def probabilities(self, questions: Sequence[Question]) -> Any:
        return self.network.probabilities(questions)
