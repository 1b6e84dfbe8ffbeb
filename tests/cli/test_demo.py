"""`tracekit demo`, with real Whisper and the default base model."""

import re
import shutil
import subprocess
import sys

import tracekit
from tracekit.storage.trace_store import TraceWriter

# The real command, but at the step of `sample_run`, so that it resumes that replay and does not repeat all of it.
DEMO = """
import tracekit.cli, tracekit.defaults
tracekit.defaults.STEP_MS = {step_ms}
tracekit.cli.main()
"""


def probability(endpointer, text):
    endpointer.reset()
    return endpointer.update(0, text, speaking=False).probability


def test_the_demo_goes_from_recordings_to_a_detector_a_verdict_and_a_report(sample_run, tmp_path):
    run = tracekit.Run(shutil.copytree(sample_run / "traces", tmp_path / "run/traces").parent)
    expected, header = run.traces(), run.header()
    with TraceWriter(run.store, header) as writer:
        writer.remove([trace.id for trace in expected[:2]])

    program = DEMO.format(step_ms=header["settings"]["step_ms"])
    result = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    sections = re.split(r"^== (\w+)$", result.stdout, flags=re.MULTILINE)
    printed = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert list(printed) == ["replay", "label", "train", "score", "report"]
    assert all(text.strip() for text in printed.values())
    assert "2 replayed, 38 already done, 0 failed" in printed["replay"]
    assert [trace.final for trace in run.traces()] == [trace.final for trace in expected]
    assert (run.dataset / "train.parquet").is_file()

    assert "report.html" in printed["report"]
    assert "</html>" in run.report.read_text("utf-8")
    report = tracekit.report(run=run.folder, audio=False, output=tmp_path / "again.html").attrs["summary"]
    assert report["verdict"] and " ".join(report["verdict"].split()) in " ".join(printed["score"].split())

    endpointer = tracekit.Endpointer.load(run.detector, policy=tracekit.Policy(timeout_ms=30_000), wait_ms=30_000)
    assert probability(endpointer, "what time does the store close") > probability(endpointer, "can you send it to the")
