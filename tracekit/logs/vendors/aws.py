"""Amazon Transcribe streaming. A message holds any number of results, of any channel."""

from collections.abc import Iterator

from tracekit.logs.vendors.update import Payload, Update, milliseconds, plain_keys, speaker_label


def _stable_text(transcript: str, items: list[Payload]) -> str:
    """The transcript up to its first item that is not marked as stable, with its own spacing."""
    end = 0
    for item in items:
        if not item.get("stable") or (start := transcript.find(item["content"], end)) < 0:
            break
        end = start + len(item["content"])
    return transcript[:end].strip()


class Aws:
    OPENING: str | None = None

    @staticmethod
    def recognises(message: Payload) -> bool:
        transcript = message.get("Transcript") or message.get("transcript")
        return isinstance(transcript, dict) and ("Results" in transcript or "results" in transcript)

    def read(self, message: Payload) -> Iterator[Update]:
        if not self.recognises(message):
            return
        for result in plain_keys(message)["transcript"]["results"] or ():
            best = (result.get("alternatives") or [{"transcript": ""}])[0]
            items = best.get("items") or []
            # The Python SDK calls an item's type `item_type`.
            words = [item for item in items if item.get("type", item.get("itemtype")) != "punctuation"] or [result]
            yield Update(
                str(result["resultid"]),
                best["transcript"],
                not result["ispartial"],
                heard_ms=milliseconds(result["endtime"]),
                start_ms=milliseconds(words[0]["starttime"]),
                end_ms=milliseconds(words[-1]["endtime"]),
                stable_text=_stable_text(best["transcript"], items),
                channel=int((result.get("channelid") or "ch_0").removeprefix("ch_")),
                speaker=speaker_label(words[0].get("speaker")),
            )
