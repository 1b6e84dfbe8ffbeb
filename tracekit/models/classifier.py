"""A Hugging Face sequence classifier as a detector."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from tracekit.errors import TracekitError, one_line
from tracekit.models.loading import best_device, load_pretrained
from tracekit.models.prompts import fill
from tracekit.models.text_config import TextConfig
from tracekit.tables import plain_name

FINISHED_LABELS = (
    "complete",
    "finished",
    "done",
    "eot",
    "eou",
    "end",
    "endofturn",
    "endofutterance",
    "turndone",
    "yes",
)
UNFINISHED_LABELS = ("incomplete", "unfinished", "continue", "hold", "wait", "no")
BATCH_TOKENS = 2048


def finished_class(labels: dict[int, str], answers: Sequence[str], name: str) -> int:
    """The class that means "finished": the one in `answers`, else one with such a name, else the second of two."""
    wanted = [plain_name(answer) for answer in answers[:1]] or FINISHED_LABELS
    named = [index for index, label in labels.items() if plain_name(label) in wanted]
    if len(named) == 1:
        return named[0]
    if len(labels) <= 2 and not answers:
        return 0 if len(labels) == 1 or plain_name(labels[1]) in UNFINISHED_LABELS else 1
    raise TracekitError(f"{name} has the classes {', '.join(labels.values())}. Name the finished one with --answers.")


class SequenceClassifier:
    def __init__(self, folder: Path, config: TextConfig) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._model = load_pretrained(AutoModelForSequenceClassification, folder).to(best_device())
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(folder, truncation_side="left", trust_remote_code=False)
        except Exception as error:
            raise TracekitError(f"Cannot load the tokenizer in {folder} ({one_line(error)[:240]}).") from error
        self._prompt, self._limit = config.prompt, min(config.max_tokens, self._tokenizer.model_max_length)
        self._class = finished_class(self._model.config.id2label, config.answers, config.base)
        if getattr(self._model.config, "pad_token_id", None) is None:
            self._model.config.pad_token_id = -1  # Decoders refuse a batch without one, though ours has no padding.

    @torch.no_grad()
    def probabilities(self, questions: Sequence[tuple[str, str]]) -> np.ndarray:
        texts = [fill(self._prompt, *question) for question in questions]
        encoded = self._tokenizer(texts, truncation=True, max_length=self._limit)["input_ids"]
        lengths, answers = np.array(list(map(len, encoded))), np.empty(len(texts))
        for length in np.unique(lengths):  # Texts of one length need no padding, which models treat in many ways.
            same = np.flatnonzero(lengths == length)
            for batch in np.array_split(same, -(-len(same) * length // BATCH_TOKENS)):
                logits = self._model(
                    torch.tensor([encoded[index] for index in batch], device=self._model.device)
                ).logits
                scores = logits.sigmoid() if logits.shape[1] == 1 else logits.double().softmax(dim=1)
                answers[batch] = scores[:, self._class].cpu().numpy()
        return answers
