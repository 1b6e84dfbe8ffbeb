"""`tracekit demo`, with real Whisper and the default base model."""

import re
import subprocess
import sys

import tracekit
from conftest import SAMPLE

# The real command, but at a longer step, to be quick.
DEMO = """
import tracekit.cli, tracekit.defaults
tracekit.defaults.STEP_MS = 600
tracekit.cli.main()
"""


def probability(endpointer, text):
    endpointer.reset()
    return endpointer.update(0, text, speaking=False).probability


def test_the_demo_goes_from_recordings_to_a_detector_a_verdict_and_a_report(tmp_path):
    run = tracekit.Run(tmp_path / "run")
    tracekit.replay(SAMPLE, run=run.folder, recognizer="whisper-fast", step_ms=600, limit=2, workers=1)

    result = subprocess.run([sys.executable, "-c", DEMO, "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    sections = re.split(r"^== (\w+)$", result.stdout, flags=re.MULTILINE)
    printed = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert list(printed) == ["replay", "label", "train", "export", "score", "report", "verdict"]
    assert all(text.strip() for text in printed.values())
    assert "78 replayed, 2 already done, 0 failed" in printed["replay"]
    assert (run.dataset / "train.parquet").is_file()

    assert "report.html" in printed["report"]
    assert "</html>" in run.report.read_text("utf-8")
    report = tracekit.report(run=run.folder, audio=False, output=tmp_path / "again.html").attrs["summary"]
    assert report["verdict"] and " ".join(report["verdict"].split()) in " ".join(printed["verdict"].split())
    pauses = sum(len(trace.pauses) for trace in run.traces() if trace.is_usable)
    assert "the timer: at equal cut-offs" in report["verdict"] and f"on {pauses} pauses" in report["verdict"]

    policy = tracekit.Policy(timeout_ms=30_000)
    endpointer = tracekit.Endpointer.load(run.folder / "detector-onnx", policy=policy, wait_ms=30_000)
    assert endpointer.detector.inputs == "text,audio"
    assert probability(endpointer, "what time does the store close") > probability(endpointer, "can you send it to the")
