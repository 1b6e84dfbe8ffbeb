import json
import subprocess
import sys

import numpy as np
import pytest
import soxr

import tracekit
from conftest import SAMPLE
from tracekit import TracekitError
from tracekit.audio.decoding import load_audio
from tracekit.detectors.audio import AudioHead
from tracekit.traces import Clip


def test_listen_ends_each_turn_of_piped_audio(combined_onnx):
    clips = [np.pad(load_audio(Clip(str(SAMPLE / f"audio/turn-{n}.opus"))), (0, 80_000)) for n in ("04", "14")]
    pcm = (soxr.resample(np.concatenate(clips), 16_000, 48_000).clip(-1, 1) * 32767).astype("<i2").tobytes()
    command = [
        sys.executable,
        "-m",
        "tracekit",
        "listen",
        "-",
        "--detector",
        combined_onnx,
        "--language",
        "en",
        "--json",
    ]
    command += ["--recognizer", "whisper-fast", "--rate", "48000"]
    turns = json.loads(subprocess.run(command, input=pcm + b"\0", stdout=subprocess.PIPE, check=True).stdout)["turns"]
    assert len(turns) == 2
    assert "weather" in turns[0]["text"]
    assert "kitchen" in turns[1]["text"]


def test_listen_runs_no_recognizer_that_only_the_detectors_folder_names(trained_run):
    with pytest.raises(TracekitError, match="trained on 'scripted'"):
        next(tracekit.listen(SAMPLE / "audio/turn-04.opus", run=trained_run))


def test_listen_gives_the_audio_to_a_detector_that_listens(combined_run, monkeypatch):
    heard, listen = [], AudioHead.predict
    monkeypatch.setattr(AudioHead, "predict", lambda self, moments: heard.extend(moments) or listen(self, moments))
    options = {"recognizer": "whisper-fast", "language": "en", "realtime": False}
    ended = next(
        each
        for each in tracekit.listen(SAMPLE / "audio/turn-04.opus", run=combined_run, **options)
        if each.decision.ended
    )
    assert "weather" in ended.text
    assert np.abs(heard[-1].last_speech(1000)).max() > 0.05
