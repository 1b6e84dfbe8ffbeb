"""Soniox. A message has the tokens that became final, each sent once, and then all that are still provisional.

Tokens are pieces of words that carry their own spaces. The service has no segments, so they are made here: one ends
at an `<end>` or `<fin>` token, at a pause and at a new speaker.
"""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from tracekit.defaults import DELAY_MS
from tracekit.logs.vendors.update import Payload, Update, speaker_label
from tracekit.text import join

MARKERS = ("<end>", "<fin>")


def _starts_segment(before: Payload, token: Payload) -> bool:
    if before["text"] in MARKERS or token["text"] in MARKERS:
        return before["text"] in MARKERS
    # A piece with no space before it continues its word, except in scripts that have no spaces.
    first, last = token["text"][:1], before["text"][-1:]
    starts_word = first.isspace() or last.isspace() or join(last, first) == last + first
    paused = token["start_ms"] - before["end_ms"] >= DELAY_MS
    return starts_word and (paused or token.get("speaker") != before.get("speaker"))


def _split(tokens: list[Payload]) -> list[list[Payload]]:
    segments: list[list[Payload]] = []
    for token in tokens:
        if not segments or _starts_segment(segments[-1][-1], token):
            segments.append([])
        segments[-1].append(token)
    return segments


def _text(tokens: list[Payload]) -> str:
    return "".join(token["text"] for token in tokens if token["text"] not in MARKERS).strip()


def _is_closed(tokens: list[Payload], following: list[Payload], message: Payload) -> bool:
    """Whether a segment's tokens are final, and no later token can join them."""
    last = tokens[-1]
    if not last["is_final"]:
        return False
    if last["text"] in MARKERS or message.get("finished") or (following and following[0]["is_final"]):
        return True
    return bool(message.get("final_audio_proc_ms", 0) - last["end_ms"] >= DELAY_MS)


class Soniox:
    OPENING: str | None = None

    def __init__(self) -> None:
        self._closed = 0  # How many segments are closed, which is also the number of the first open one.
        self._sent = 0  # How many segments have had an update.
        self._final_tokens: list[Payload] = []  # The final tokens of the open segment.

    @staticmethod
    def recognises(message: Payload) -> bool:
        return isinstance(message.get("tokens"), list) and "total_audio_proc_ms" in message

    def read(self, message: Payload) -> Iterator[Update]:
        if not self.recognises(message):
            return
        spoken = [token for token in message["tokens"] if token.get("translation_status") != "translation"]
        segments, first = _split(self._final_tokens + spoken), self._closed
        # An empty segment takes back provisional words that the message no longer has.
        segments += [[]] * (max(1, self._sent - first) - len(segments))
        self._final_tokens, self._sent = [], first + len(segments)
        for number, (tokens, following) in enumerate(pairwise([*segments, []]), first):
            settled = list(takewhile(lambda token: token["is_final"], tokens))
            is_final = bool(tokens) and _is_closed(tokens, following, message)
            if is_final:
                self._closed += 1
            else:
                self._final_tokens += settled
            timed = [token for token in tokens if token["text"] not in MARKERS]
            yield Update(
                number,
                _text(tokens),
                is_final,
                heard_ms=round(message["total_audio_proc_ms"]),
                start_ms=round(timed[0]["start_ms"]) if timed else None,
                end_ms=round(timed[-1]["end_ms"]) if timed else None,
                stable_text=_text(settled),
                speaker=speaker_label(timed[0].get("speaker")) if timed else None,
            )
