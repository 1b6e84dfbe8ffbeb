"""The comparison form of a text, and the distance between two texts in spoken words. Detectors never read it."""

from tracekit.spoken.alignment import Lag, distance, lag, next_word, word_errors
from tracekit.spoken.form import spoken_form
from tracekit.spoken.tokens import count_words

# Stored beside labels and scores. Raise it with any change that gives other distances. Version 1 counted written words.
DISTANCE_VERSION = 2

__all__ = ["DISTANCE_VERSION", "Lag", "count_words", "distance", "lag", "next_word", "spoken_form", "word_errors"]
