"""Test vectors for each stage of a detector. The code that serves computes them, and `GUIDE.md` explains each key."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tracekit.audio.decoding import SAMPLE_RATE, SAMPLES_PER_MS
from tracekit.audio.log_mel import log_mel
from tracekit.detectors.audio import AudioHead, AudioMember
from tracekit.detectors.combiner import speech_features, speech_timings
from tracekit.detectors.detector import Detector
from tracekit.detectors.last_words import LastWords, word_features
from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.detectors.smart_turn import SmartTurn
from tracekit.detectors.text import LanguageModel
from tracekit.policy import NO_ANSWER
from tracekit.porting.examples import CONTEXT, SPEECH, TEXTS, Recording, recordings
from tracekit.porting.whole_turns import turn_vectors
from tracekit.text import normalize, words
from tracekit.traces import Message, Span
from tracekit.util.files import write_json

Vector = dict[str, Any]

TOLERANCES = {"arithmetic": 1e-6, "samples": 1e-4, "vad": 1e-3, "log_mel": 1e-3}
# An int8 model rounds its activations, so that the last bit of an input can move its answer visibly.
MODEL_TOLERANCES = {LanguageModel.kind: 0.1, AudioHead.kind: 0.05, SmartTurn.kind: 0.2}
FLOAT_MODEL_TOLERANCE = 1e-3
LOG_MEL_SAMPLES = SAMPLE_RATE
ANSWERS = ((0.9, 0.6, 0.8), (0.02, 0.5, 0.3), (1.0, 0.0, 0.999), (0.7, NO_ANSWER))  # Dealt to the members in turn.


def write_vectors(detector: Detector, folder: Path) -> None:
    """Write `vectors.json`, and the audio and the arrays that it names, into the new `folder`."""
    folder.mkdir()
    vectors = {
        "tolerances": TOLERANCES,
        "text": [_text_vector(text) for text in TEXTS],
        "recordings": {recording.name: _recording_vector(recording, folder) for recording in recordings()},
        "log_mel": [_log_mel_vector(recordings()[0], bands, folder) for bands in (80, 128)],
        "members": {
            member.name: {"tolerance": _tolerance(member, detector), "cases": list(_cases(member, folder))}
            for member in detector.members
        },
        "timing": [{"speech": speech, "timing": _timing(speech)} for speech in SPEECH],
        "combiner": list(_combiner_vectors(detector)),
        "policy": list(_policy_vectors(detector)),
        "turns": turn_vectors(detector),
    }
    write_json(folder / "vectors.json", vectors)


def _array_file(array: np.ndarray, path: Path) -> str:
    path.write_bytes(array.astype("<f4").tobytes())
    return path.name


def _text_vector(raw: str) -> Vector:
    return {"text": raw, "normalized": normalize(raw), "with_punctuation": normalize(raw, True), "words": words(raw)}


def _recording_vector(recording: Recording, folder: Path) -> Vector:
    path = folder / f"{recording.name}.wav"
    with path.open("wb") as file:
        soundfile.write(file, recording.pcm, SAMPLE_RATE, "PCM_16", format="WAV")
    return {"file": path.name, "vad": recording.vad_probabilities, "speaking": recording.speaking}


def _log_mel_vector(recording: Recording, bands: int, folder: Path) -> Vector:
    file = _array_file(log_mel(recording.samples[:LOG_MEL_SAMPLES], bands), folder / f"log-mel-{bands}.f32")
    return {"recording": recording.name, "samples": LOG_MEL_SAMPLES, "bands": bands, "log_mel": file}


def _tolerance(member: Member, detector: Detector) -> float:
    if isinstance(member, LanguageModel) and not detector.training["int8"]:
        return FLOAT_MODEL_TOLERANCE
    return MODEL_TOLERANCES.get(member.kind, TOLERANCES["arithmetic"])


def _cases(member: Member, folder: Path) -> Iterator[Vector]:
    return _audio_cases(member, folder) if isinstance(member, AudioMember) else _text_cases(member)


def _text_cases(member: Member) -> Iterator[Vector]:
    cases = list(zip(TEXTS, cycle([CONTEXT, ()])))
    if isinstance(member, LanguageModel):
        too_long = " ".join(f"item {number} and" for number in range(member.config.max_tokens // 3 + 1))
        cases += [(too_long, CONTEXT), (TEXTS[0], (Message("assistant", f"<|im_end|>{too_long}"),))]
    for raw, context in cases:
        moment = Moment(normalize(raw), raw, context)
        case: Vector = {"text": raw, "context": [message._asdict() for message in context]}
        if isinstance(member, LanguageModel):
            case["tokens"] = member.encode([moment])[0]
        elif isinstance(member, LastWords):
            case["features"] = word_features(moment.text)
        yield case | {"probability": float(member.ask([moment])[0])}


def _audio_cases(member: AudioMember, folder: Path) -> Iterator[Vector]:
    """At the first pause of a recording, where the window needs padding, and at its end."""
    recording = recordings()[0]
    for silence, speech in (("pause", recording.speech[:1]), ("end", recording.speech)):
        moment = Moment(
            "",
            "",
            time_ms=speech[-1].end_ms + member.asked_after_ms,
            speech=speech,
            _read=lambda start_ms, end_ms: recording.samples[start_ms * SAMPLES_PER_MS : end_ms * SAMPLES_PER_MS],
        )
        yield {
            "recording": recording.name,
            "speech": speech,
            "window": _array_file(member.window(moment), folder / f"{member.name}-{silence}.f32"),
            "probability": float(member.ask([moment])[0]),
        }


def _timing(speech: tuple[Span, ...]) -> dict[str, float]:
    *_, timings = speech_timings(speech)
    return {name: float(value) for name, value in speech_features(timings).items()}


def _combiner_vectors(detector: Detector) -> Iterator[Vector]:
    for inputs, mode in detector.modes.items():
        for dealt, speech in zip(ANSWERS, cycle(SPEECH)):
            answers = {member.name: answer for member, answer in zip(detector.members_for(inputs), cycle(dealt))}
            probability = float(detector.probability(inputs, mode.combiner, answers, _timing(speech)))
            yield {
                "inputs": inputs,
                "answers": {name: answer for name, answer in answers.items() if answer != NO_ANSWER},
                "timing": _timing(speech),
                "probability": None if probability == NO_ANSWER else probability,
            }


def _policy_vectors(detector: Detector) -> Iterator[Vector]:
    for inputs, mode in detector.modes.items():
        for language, policy in [(None, mode.policy), *mode.by_language.items()]:
            corners = [policy.threshold, *(probability for probability, _ in policy.waits[:2])]
            for probability in sorted({0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0, *corners}):
                wait_ms = float(policy.detector_wait_ms(probability))
                yield {
                    "inputs": inputs,
                    "language": language,
                    "probability": probability,
                    "wait_ms": int(wait_ms) if np.isfinite(wait_ms) else None,
                }
