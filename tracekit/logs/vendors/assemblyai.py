"""AssemblyAI's streaming API, version 3. Its times are in milliseconds."""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, Update, speaker_label


class AssemblyAI:
    OPENING: str | None = "Begin"

    @staticmethod
    def recognises(message: Payload) -> bool:
        return "turn_order" in message and "end_of_turn" in message

    def read(self, message: Payload) -> Iterator[Update]:
        if not self.recognises(message):
            return
        words, is_final = message.get("words") or [], message["end_of_turn"]
        # `transcript` lacks the newest word until the turn ends, which it may do again, formatted.
        newest = " ".join(word["text"] for word in words)
        end_ms = round(words[-1]["end"]) if words else None
        yield Update(
            int(message["turn_order"]),
            (message["transcript"] or newest) if is_final else (newest or message["transcript"]),
            is_final,
            heard_ms=end_ms,
            start_ms=round(words[0]["start"]) if words else None,
            end_ms=end_ms,
            stable_text=" ".join(word["text"] for word in words if word.get("word_is_final")),
            speaker=speaker_label(message.get("speaker_label")),
        )
