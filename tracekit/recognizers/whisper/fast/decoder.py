"""Greedy speculative decoding: the previous partial is the draft, and one pass checks many of its tokens."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from tracekit.audio.log_mel import HOP
from tracekit.recognizers.whisper.fast.engines import Engine
from tracekit.recognizers.whisper.fast.growing_mel import POSITIONS, GrowingMel
from tracekit.recognizers.whisper.fast.padding import Padding
from tracekit.recognizers.whisper.model_files import whisper_language
from tracekit.recognizers.whisper.streaming import MOST_TOKENS, Decoded, token_cap

MARGIN = 40  # Positions after the audio that are also computed, because speech affects the padding next to it.
HEAD_ROWS = 8  # Tokens whose logits are computed at once.
LATER_DRAFT_TOKENS = 12  # After a mistake, the rest of the draft is less likely to hold.
# faster-whisper drops text whose no-speech probability is above the first and mean log probability below the second.
NO_SPEECH_THRESHOLD, LOG_PROBABILITY_THRESHOLD = 0.6, -1.0
MULTILINGUAL_VOCABULARY = 51865


def continuation(decoded: Sequence[int], draft: Sequence[int]) -> list[int]:
    """The draft's tokens after the newest decoded one. If the draft lacks that token, assume that it replaced one."""
    places = [index for index, token in enumerate(draft) if token == decoded[-1]]
    place = min(places, key=lambda index: abs(index + 1 - len(decoded)), default=len(decoded) - 1)
    return list(draft[place + 1 : place + 1 + LATER_DRAFT_TOKENS])


def _log_probability(logits: np.ndarray, token: int) -> float:
    top = logits.max()
    return float(logits[token] - top - np.log(np.exp(logits - top).sum()))


class FastDecoder:
    """Decodes whisper-fast's partials. Between two calls of `reset`, each call's audio must extend the last's."""

    def __init__(self, source: Path, engine: Engine, padding: Padding, prompt: str | None) -> None:
        config = json.loads((source / "config.json").read_bytes())
        self._engine, self._padding, self._mel = engine, padding, GrowingMel(config["num_mel_bins"])
        self._multilingual = config["vocab_size"] >= MULTILINGUAL_VOCABULARY
        self._vocabulary = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
        self._tokenizer = tokenizer = Tokenizer(self._vocabulary, False)
        self._suppressed = np.array(get_suppressed_tokens(tokenizer, [-1]))
        self._blank = [*tokenizer.encode(" "), tokenizer.eot]
        self._prompt = (
            [tokenizer.sot_prev, *tokenizer.encode(f" {prompt.strip()}")[1 - MOST_TOKENS :]] if prompt else []
        )
        self._context_tokens = config["max_target_positions"]
        heads = config["decoder_attention_heads"]
        nothing = np.zeros((heads, 0, config["d_model"] // heads), np.float32)
        self._no_past = [nothing.transpose(0, 2, 1), nothing] * config["decoder_layers"]
        self.reset()

    def reset(self) -> None:
        self._draft: list[int] = []
        self._mel.reset()

    def decode(self, samples: np.ndarray, language: str) -> Decoded:
        live = min(POSITIONS, len(samples) // (2 * HOP) + MARGIN)
        encoded = self._engine.encoder(self._mel(samples, live), *self._padding.after(live))
        start = self._start(language)
        cap = min(token_cap(len(samples), language), self._context_tokens - len(start))
        self._draft, is_speech = self._greedy(encoded, start, cap)
        return Decoded(self._tokenizer.decode(self._draft).strip() if is_speech else "", len(self._draft) >= cap)

    def _start(self, language: str) -> list[int]:
        language = whisper_language(language, self._multilingual, self._vocabulary.token_to_id)
        tokenizer = Tokenizer(self._vocabulary, self._multilingual, "transcribe", language)
        return [*self._prompt, *tokenizer.sot_sequence, tokenizer.no_timestamps]

    def _logits(self, states: Any) -> Iterator[np.ndarray]:
        for first in range(0, len(states), HEAD_ROWS):
            yield from self._engine.head(states[first : first + HEAD_ROWS])[0]

    def _greedy(self, encoded: list[Any], start: list[int], cap: int) -> tuple[list[int], bool]:
        """The tokens that decoding one at a time would give, and whether faster-whisper would keep them."""
        decoded: list[int] = []
        past, known, guess = self._no_past, start, self._draft[: cap - 1]
        no_speech, log_probability = None, 0.0
        while True:
            states, *past = self._engine.decoder(np.array(known + guess), *encoded, *past)
            if no_speech is None:
                first = self._engine.head(states[len(self._prompt)][None])[0][0]
                no_speech = np.exp(_log_probability(first, self._tokenizer.no_speech)) > NO_SPEECH_THRESHOLD
            for logits, guessed in zip(self._logits(states[len(known) - 1 :]), [*guess, None], strict=True):
                logits[self._suppressed] = -np.inf
                if not decoded:
                    logits[self._blank] = -np.inf
                token = int(logits.argmax())
                log_probability += _log_probability(logits, token) if no_speech else 0
                if token != self._tokenizer.eot:
                    decoded.append(token)
                if token == self._tokenizer.eot or len(decoded) == cap:
                    return decoded, not no_speech or log_probability / (len(decoded) + 1) > LOG_PROBABILITY_THRESHOLD
                if token != guessed:
                    break
            length = len(start) + len(decoded) - 1
            past = [part[:, :length] if index % 2 else part[..., :length] for index, part in enumerate(past)]
            known, guess = decoded[-1:], continuation(decoded, self._draft)[: cap - len(decoded) - 1]
