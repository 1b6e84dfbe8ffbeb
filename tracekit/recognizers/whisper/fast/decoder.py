"""Greedy speculative decoding: the previous partial is the draft, and one pass checks many of its tokens."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from tracekit.recognizers.whisper.fast.cached_audio import CachedAudio
from tracekit.recognizers.whisper.fast.cached_text import CachedText
from tracekit.recognizers.whisper.fast.engines import Engine
from tracekit.recognizers.whisper.fast.padding import Padding
from tracekit.recognizers.whisper.model_files import whisper_language
from tracekit.recognizers.whisper.streaming import MOST_TOKENS, Decoded, token_cap

HEAD_ROWS = 8  # Tokens whose logits are computed at once.
# faster-whisper drops text whose no-speech probability is above the first and mean log probability below the second.
NO_SPEECH_THRESHOLD, LOG_PROBABILITY_THRESHOLD = 0.6, -1.0
MULTILINGUAL_VOCABULARY = 51865


def _resumes_at(decoded: Sequence[int], draft: Sequence[int]) -> int:
    """Where the draft goes on after the newest decoded token.

    If the draft lacks that token, assume that it replaced one, though not the last: that is mostly a full stop, and the
    longer text is likely to end with it too.
    """
    places = [index + 1 for index, token in enumerate(draft) if token == decoded[-1]]
    return min(places, key=lambda place: abs(place - len(decoded)), default=min(len(decoded), max(0, len(draft) - 1)))


def _log_probability(logits: np.ndarray, token: int) -> float:
    top = logits.max()
    return float(logits[token] - top - np.log(np.exp(logits - top).sum()))


def _best(logits: np.ndarray) -> tuple[int, float]:
    """The token with the highest logit, and its lead over the next best. This changes `logits`."""
    token = int(logits.argmax())
    top, logits[token] = logits[token], -np.inf
    return token, top - logits.max()


class FastDecoder:
    """Decodes whisper-fast's partials. Between two calls of `reset`, all audio must be a prefix of one recording."""

    def __init__(self, source: Path, engine: Engine, padding: Padding, prompt: str | None) -> None:
        config = json.loads((source / "config.json").read_bytes())
        self._engine, self._audio = engine, CachedAudio(config, engine, padding)
        self._text = CachedText(config, engine)
        self._multilingual = config["vocab_size"] >= MULTILINGUAL_VOCABULARY
        self._vocabulary = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
        self._tokenizer = tokenizer = Tokenizer(self._vocabulary, False)
        self._suppressed = np.array(get_suppressed_tokens(tokenizer, [-1]))
        self._blank = [*tokenizer.encode(" "), tokenizer.eot]
        self._prompt = (
            [tokenizer.sot_prev, *tokenizer.encode(f" {prompt.strip()}")[1 - MOST_TOKENS :]] if prompt else []
        )
        self._context_tokens = config["max_target_positions"]
        self.reset()

    def reset(self) -> None:
        self._draft: list[int] = []
        self._forget()

    def _forget(self) -> None:
        self._samples, self._language = 0, ""
        self._audio.reset()
        self._text.reset()

    def decode(self, samples: np.ndarray, language: str) -> Decoded:
        # A full window is cut short and decoded for the last time. What was stored has heard the audio after the cut.
        if len(samples) < self._samples or language != self._language:
            self._forget()
        self._samples, self._language = len(samples), language
        start = self._start(language)
        cap = min(token_cap(len(samples), language), self._context_tokens - len(start))
        audio = self._audio.encode(samples)
        self._draft, no_speech = self._greedy(audio, len(samples), start, cap)
        is_speech = no_speech <= NO_SPEECH_THRESHOLD or self._is_likely(audio, len(samples), start, cap)
        return Decoded(self._tokenizer.decode(self._draft).strip() if is_speech else "", len(self._draft) >= cap)

    def _start(self, language: str) -> list[int]:
        language = whisper_language(language, self._multilingual, self._vocabulary.token_to_id)
        tokenizer = Tokenizer(self._vocabulary, self._multilingual, "transcribe", language)
        return [*self._prompt, *tokenizer.sot_sequence, tokenizer.no_timestamps]

    def _logits(self, states: Any) -> Iterator[np.ndarray]:
        for first in range(0, len(states), HEAD_ROWS):
            yield from self._engine.head(states[first : first + HEAD_ROWS])[0]

    def _suppress(self, logits: np.ndarray, is_first: bool) -> np.ndarray:
        logits[self._suppressed] = -np.inf
        if is_first:
            logits[self._blank] = -np.inf
        return logits

    def _greedy(self, audio: list[Any], now: int, start: list[int], cap: int) -> tuple[list[int], float]:
        """The greedy tokens, and Whisper's probability that there is no speech. Unchecked old tokens stay."""
        first, last = len(start) - 1, len(start) + cap - 2  # The positions that predict the first and last token.
        tokens, earlier = start + self._draft[: cap - 1], self._text.snapshot()
        positions = self._text.to_check(len(tokens), range(len(self._prompt), len(start)), now)
        states = self._text.compute(tokens, positions, audio, now)
        rows = self._logits(states[np.flatnonzero((positions == len(self._prompt)) | (positions >= first))])
        no_speech = float(np.exp(_log_probability(next(rows), self._tokenizer.no_speech)))
        while True:
            for position, logits in zip(positions[positions >= first].tolist(), rows, strict=True):
                token, self._text.leads[position] = _best(self._suppress(logits, position == first))
                if tokens[position + 1 : position + 2] != [token]:
                    break
            decoded = [*tokens[len(start) : position + 1], token]
            if token == self._tokenizer.eot or position == last:
                self._text.keep(position + 1)
                return decoded[:-1] if token == self._tokenizer.eot else decoded, no_speech
            place = _resumes_at(decoded, self._draft)
            tokens = start + decoded + self._draft[place:][: last - position - 1]
            positions = self._text.resume(earlier, len(start) + place, position + 1, len(tokens))
            rows = self._logits(self._text.compute(tokens, positions, audio, now))

    def _is_likely(self, audio: list[Any], now: int, start: list[int], cap: int) -> bool:
        """Whether faster-whisper would keep the newest text although the audio seems to hold no speech."""
        chosen = [*self._draft, self._tokenizer.eot][:cap]
        tokens = start + chosen[:-1]
        rows = self._logits(self._text.compute(tokens, np.arange(len(tokens)), audio, now)[len(start) - 1 :])
        total = sum(
            _log_probability(self._suppress(logits, index == 0), token)
            for index, (logits, token) in enumerate(zip(rows, chosen, strict=True))
        )
        return total / (len(self._draft) + 1) > LOG_PROBABILITY_THRESHOLD
