"""Builders of the services' messages. They are model-written after each service's documentation or SDK."""

import numpy as np

import tracekit
from ways_in import traces, write_jsonl


def load(folder, messages, **options):
    """Import the messages as `call.jsonl`, and return the run's traces and the summary."""
    frame = tracekit.import_logs(write_jsonl(folder / "call.jsonl", messages), run=folder / "run", **options)
    return list(traces(folder / "run").values()), frame.attrs["summary"]


def timed(text, start, end):
    edges = np.linspace(start, end, len(text.split()) + 1).tolist()
    return list(zip(text.split(), edges, edges[1:], strict=False))


def deepgram(text, start, end, is_final=False, channel=0, **more):
    words = [{"word": word, "start": a, "end": b} for word, a, b in timed(text, start, end)]
    return {
        "type": "Results",
        "channel_index": [channel, 2],
        "start": start,
        "duration": end - start,
        "is_final": is_final,
        "speech_final": is_final,
        "channel": {"alternatives": [{"transcript": text, "words": words}]},
        **more,
    }


def azure(text, start, end, is_final=False):
    times = {"Offset": round(start * 1e7), "Duration": round((end - start) * 1e7)}
    return times | ({"RecognitionStatus": "Success", "DisplayText": text} if is_final else {"Text": text})


def soniox(heard, *tokens, **more):
    """Each token is (text, start_ms, end_ms, is_final), or the name of a marker."""
    keys = ("text", "start_ms", "end_ms", "is_final")
    listed = [{"text": t, "is_final": True} if isinstance(t, str) else dict(zip(keys, t, strict=True)) for t in tokens]
    return {"tokens": listed, "final_audio_proc_ms": 0, "total_audio_proc_ms": heard, **more}


def _speechmatics(text, start, end, is_final):
    results = [
        {"start_time": a, "end_time": b, "alternatives": [{"content": w}]} for w, a, b in timed(text, start, end)
    ]
    metadata = {"start_time": start, "end_time": end, "transcript": text}
    return {
        "message": "AddTranscript" if is_final else "AddPartialTranscript",
        "metadata": metadata,
        "results": results,
    }


def in_every_format(number, text, start, end, is_final):
    """One update of the segment `number`, as each service would send it."""
    in_ms = [(f" {word}", round(a * 1000), round(b * 1000), is_final) for word, a, b in timed(text, start, end)]
    words = [{"text": word.strip(), "start": a, "end": b} for word, a, b, _ in in_ms]
    kind = "conversation.item.input_audio_transcription." + ("completed" if is_final else "delta")
    result = {"ResultId": number, "StartTime": start, "EndTime": end, "IsPartial": not is_final}
    best = [{"transcript": text}]
    return {
        "deepgram": deepgram(text, start, end, is_final, from_finalize=is_final),
        "assemblyai": {"turn_order": number, "end_of_turn": is_final, "transcript": text, "words": words},
        "aws": {"Transcript": {"Results": [result | {"Alternatives": [{"Transcript": text}]}]}},
        "speechmatics": _speechmatics(text, start, end, is_final),
        "openai-realtime": {"type": kind, "item_id": number, "delta": f" {text}", "transcript": text},
        "google": {"results": [{"alternatives": best, "isFinal": is_final, "resultEndTime": f"{end}s"}]},
        "azure": azure(text, start, end, is_final),
        "soniox": soniox(round(end * 1000), *in_ms, *["<fin>"] * is_final),
        "elevenlabs": {"message_type": "committed_transcript" if is_final else "partial_transcript", "text": text},
        "livekit": {"type": "user_input_transcribed", "transcript": text, "is_final": is_final},
    }
