"""Speak turns.tsv with three Piper voices, writing audio/*.opus, metadata.jsonl and calibration.opus beside it.

    pip install piper-tts soundfile soxr huggingface_hub
    python corpora/make_sample.py

In a script, `[650]` is a hesitation: 650 ms of silence. Piper samples its prosody, so each run would give
slightly different audio. Files that are already there are therefore kept: delete one to have it spoken again.
"""

import csv
import json
import re
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice

HERE = Path(__file__).parent
RATE = 16_000
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
PAUSE = re.compile(r" \[(\d+)\] ")
LEAD_IN_MS = (200, 300, 400, 500)
TAIL_MS = 300
OPUS_COMPRESSION = 0.91  # libsndfile's scale; about 24 kbit/s for one channel

Audio = NDArray[np.float32]


def load_voice(name: str) -> PiperVoice:
    locale, speaker, quality = name.split("-")
    model = f"en/{locale}/{speaker}/{quality}/{name}.onnx"
    repo = "rhasspy/piper-voices"
    return PiperVoice.load(hf_hub_download(repo, model), hf_hub_download(repo, f"{model}.json"))


def silence(ms: int) -> Audio:
    return np.zeros(RATE * ms // 1000, dtype=np.float32)


def speak(voice: PiperVoice, fragment: str) -> Audio:
    """Speak a fragment without the voice's own padding, so that pauses last as long as scripted."""
    if fragment[-1] not in ".?!,":
        fragment += ","  # keeps the pitch from falling as it does at the end of a sentence
    native = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(fragment)])
    audio: Audio = 0.7 * soxr.resample(native, voice.config.sample_rate, RATE)
    loud = np.flatnonzero(np.abs(audio) > 0.01)
    margin = RATE // 100
    return audio[max(loud[0] - margin, 0) : loud[-1] + margin]


def write(name: str, pieces: list[Audio]) -> None:
    if not (path := HERE / name).exists():
        soundfile.write(path, np.concatenate(pieces), RATE, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION)


def write_calibration(voices: list[PiperVoice]) -> None:
    """Speech for calibrating whisper-fast. It is no turn of the corpus, so it can leak none."""
    sentences = (HERE / "sentences.txt").read_text(encoding="utf-8").splitlines()[::80]
    spoken = [speak(voices[index % len(voices)], sentence) for index, sentence in enumerate(sentences)]
    write("calibration.opus", [piece for audio in spoken for piece in (silence(400), audio)])


def main() -> None:
    voices = [load_voice(name) for name in VOICES]
    with (HERE / "turns.tsv").open(encoding="utf-8", newline="") as source:
        turns = list(csv.DictReader(source, delimiter="\t"))
    (HERE / "audio").mkdir(exist_ok=True)
    lines = []
    for index, turn in enumerate(turns):
        parts = PAUSE.split(turn["script"])
        fragments, pauses = parts[::2], [*map(int, parts[1::2]), TAIL_MS]
        pieces = [silence(LEAD_IN_MS[index % len(LEAD_IN_MS)])]
        for fragment, pause in zip(fragments, pauses, strict=True):
            pieces += [speak(voices[index % len(voices)], fragment), silence(pause)]
        name = f"audio/turn-{index + 1:02d}.opus"
        write(name, pieces)
        row: dict[str, object] = {"file_name": name, "text": " ".join(fragments), "language": "en"}
        if turn["context"]:
            row["context"] = [{"role": "assistant", "content": turn["context"]}]
        lines.append(json.dumps(row) + "\n")
    (HERE / "metadata.jsonl").write_text("".join(lines), encoding="utf-8")
    write_calibration(voices)


if __name__ == "__main__":
    main()
