"""A language model's tokenizer, without torch or transformers, so that labelling and ONNX detectors stay light."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from tracekit.errors import TracekitError
from tracekit.models.prompts import fill
from tracekit.text import join
from tracekit.util.files import write_json
from tracekit.util.hub import damaged, read_config

MESSAGE_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>")
CHARS_PER_TOKEN = 16  # More than any tokenizer averages, so that long text can be cut before it is tokenized.


class Tokens:
    def __init__(self, folder: Path, added: Sequence[str] = ()) -> None:
        if not (folder / "tokenizer.json").exists():
            raise TracekitError(f"{folder} has no tokenizer.json. Save its tokenizer with save_pretrained.")
        self.folder = folder
        try:
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # The tokenizers library raises no narrower kind.
            raise damaged(folder / "tokenizer.json", error) from None
        config = folder / "tokenizer_config.json"
        self.config = read_config(config) if config.exists() else {}
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.add_special_tokens(list(added))
        specials = [token.content for token in self.tokenizer.get_added_tokens_decoder().values() if token.special]
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")

    @cached_property
    def end_of_message(self) -> int:
        eos = self.config.get("eos_token")
        for name in (*MESSAGE_ENDS, eos.get("content") if isinstance(eos, dict) else eos, "<|endoftext|>"):
            if isinstance(name, str) and (token := self.tokenizer.token_to_id(name)) is not None:
                return token
        raise TracekitError(f"The tokenizer in {self.folder} has no end-of-message token.")

    @cached_property
    def _start(self) -> list[int]:
        """The start token, where the model has one. An end token that the tokenizer adds is not wanted."""
        encoding = self.tokenizer.encode("a")
        return encoding.ids[: encoding.special_tokens_mask.index(0)]

    def save(self, folder: Path) -> None:
        (folder / "tokenizer.json").write_text(self.tokenizer.to_str(), encoding="utf-8")
        write_json(folder / "tokenizer_config.json", {"eos_token": self.config.get("eos_token")})

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def piece(self, token: int) -> str:
        return self.tokenizer.decode([token], skip_special_tokens=False)

    def first_token(self, text: str) -> int:
        """The first token of `text` where it follows a word, as a completion does."""
        before, both = self.encode("a"), self.encode(f"a{text}")
        return both[len(before)] if both[: len(before)] == before else self.encode(text)[0]

    def word_start(self, word: str) -> int:
        """The first token of `word` in running text, with the space before it if its script has spaces."""
        return self.first_token(join("a", word)[1:])

    def prompts(self, template: str, inputs: Sequence[tuple[str, str]], limit: int) -> list[tuple[int, ...]]:
        """The prompt's tokens for each pair of a text and the agent's line.

        A prompt over `limit` tokens loses its oldest words: first the agent's, and then the text's.
        """
        prompts = []
        for start in range(0, len(inputs), 4096):
            batch = [
                (self._plain(text, limit), self._plain(agent, limit)) for text, agent in inputs[start : start + 4096]
            ]
            encodings = self.tokenizer.encode_batch_fast(
                [fill(template, *pair) for pair in batch], add_special_tokens=False
            )
            for pair, encoding in zip(batch, encodings, strict=True):
                ids = encoding.ids if len(encoding) < limit else self._shortened(template, *pair, limit - 1)
                prompts.append(tuple(ids if ids[: len(self._start)] == self._start else self._start + ids))
        return prompts

    def _plain(self, text: str, limit: int) -> str:
        """The end of the text with any special tokens removed, so that a user's words cannot act as one."""
        return self._special.sub(" ", text[-limit * CHARS_PER_TOKEN :])

    def _shortened(self, template: str, text: str, agent: str, limit: int) -> list[int]:
        while (excess := len(ids := self.encode(fill(template, text, agent))) - limit) > 0:
            if not text:
                raise TracekitError(f"The prompt alone is over the limit of {limit + 1} tokens. Shorten it.")
            if agent and fill(template, "", agent) != fill(template, ""):
                agent = self._without_oldest(agent, excess)
            else:
                text = self._without_oldest(text, excess)
        return ids

    def _without_oldest(self, text: str, count: int) -> str:
        offsets = self.tokenizer.encode(text, add_special_tokens=False).offsets
        start = max(1, offsets[count - 1][1]) if count < len(offsets) else len(text)
        space = text.find(" ", start, start + CHARS_PER_TOKEN)
        return text[start if space < 0 else space + 1 :]
