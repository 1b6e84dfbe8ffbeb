"""A small text member that knows which words the run's own speakers pause after, and which they end on.

The language model learns whether a text is nearly complete. In conversation that says little about a silence after
"so" or "yeah", which this member learns from the silences themselves.
"""

import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

import numpy as np

from tracekit.detectors.member import StoredMember
from tracekit.detectors.moment import Moment
from tracekit.text import split_words
from tracekit.util.hub import damaged, read_config
from tracekit.util.log_odds import sigmoid

WEIGHTS_FILE = "weights.json"


def word_features(text: str) -> list[int]:
    """CRC-32s of the last one, two and three words, the last but one, the first, and the rough number of words."""
    said = split_words(text)
    padded = ["", "", "", *said]
    names = [f"last {' '.join(padded[-count:])}" for count in (1, 2, 3)]
    names += [f"before {padded[-2]}", f"first {' '.join(said[:1])}", f"length {len(said).bit_length()}"]
    return [zlib.crc32(name.encode(errors="replace")) for name in names]


def word_probabilities(features: Sequence[Sequence[int]], weights: Mapping[int, float], bias: float) -> np.ndarray:
    return sigmoid([bias + sum(weights.get(feature, 0) for feature in row) for row in features])


class LastWords(StoredMember):
    """A logistic regression on `word_features`."""

    kind, files, is_instant = "last-words", (WEIGHTS_FILE,), True

    @cached_property
    def _model(self) -> tuple[dict[int, float], float]:
        stored = read_config(self.folder / WEIGHTS_FILE)
        try:
            return {int(key): float(weight) for key, weight in stored["weights"].items()}, float(stored["bias"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(self.folder / WEIGHTS_FILE, error) from None

    def question(self, moment: Moment) -> Hashable:
        return moment.text

    def predict(self, moments: Sequence[Moment]) -> np.ndarray:
        return word_probabilities([word_features(moment.text) for moment in moments], *self._model)
