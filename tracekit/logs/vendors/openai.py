"""OpenAI Realtime. Text comes as deltas per item, and only its voice detector's messages have times."""

from collections import defaultdict
from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, Update

TRANSCRIPTION = "conversation.item.input_audio_transcription."
REPLIES = ("response.output_audio_transcript.", "response.audio_transcript.")


class OpenAIRealtime:
    OPENING: str | None = "session.created"

    def __init__(self) -> None:
        self._texts: dict[str, str] = defaultdict(str)
        self._starts: dict[str, int] = {}
        self._ends: dict[str, int] = {}

    @staticmethod
    def recognises(message: Payload) -> bool:
        return str(message.get("type")).startswith(TRANSCRIPTION)

    def read(self, message: Payload) -> Iterator[Update]:
        kind, item = message.get("type"), str(message.get("item_id"))
        if kind == "input_audio_buffer.speech_started":
            self._starts[item] = round(message["audio_start_ms"])
            yield self._update(item, heard_ms=self._starts[item], shown=False)
        elif kind == "input_audio_buffer.speech_stopped":
            self._ends[item] = round(message["audio_end_ms"])
            yield self._update(item, heard_ms=self._ends[item], shown=False)
        elif kind == f"{TRANSCRIPTION}delta":
            self._texts[item] += message["delta"]
            yield self._update(item)
        elif kind == f"{TRANSCRIPTION}completed":
            self._texts[item] = message["transcript"]
            yield self._update(item, is_final=True)
        elif str(kind).startswith(REPLIES):  # Its first delta tells when the reply began, and `done` what it said.
            is_done = str(kind).endswith(".done")
            yield Update(item, message["transcript"] if is_done else "", is_done, by_agent=True)

    def _update(self, item: str, is_final: bool = False, heard_ms: int | None = None, shown: bool = True) -> Update:
        times = heard_ms, self._starts.get(item), self._ends.get(item)
        return Update(item, self._texts[item], is_final, *times, shown=shown)
