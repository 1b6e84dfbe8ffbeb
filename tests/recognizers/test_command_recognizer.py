import shlex
import sys

import psutil
import pytest

import tracekit
from tracekit import TracekitError
from tracekit.recognizers.command import split_command
from ways_in import make_corpus, traces, write_jsonl

# It counts bytes. A turn's language asks for a fault.
PROGRAM = """
import json, os, sys, time

for line in sys.stdin.buffer:
    request = json.loads(line)
    if request["type"] == "reset":
        fault, count, answer = request["language"], 0, {"ready": True}
    elif request["type"] == "audio":
        count += len(sys.stdin.buffer.read(request["bytes"]))
        answer = {"text": f"{count} {sys.argv[1]}", "stable_text": ""}
        if fault == "crash":
            sys.exit("model file is corrupt")
        if fault == "hang":
            print(f"waiting for a licence in {os.getpid()}", file=sys.stderr, flush=True)
            time.sleep(600)
        if fault == "chatty":
            print("Loading...")
        if fault == "twice":
            print(json.dumps(answer))
        if fault == "error":
            answer = {"error": "no such language"}
    else:
        answer = {"final": str(count)}
    print(json.dumps(answer), flush=True)
"""


@pytest.fixture
def recognizer(tmp_path):
    (tmp_path / "my program.py").write_text(PROGRAM)
    return f"command:{shlex.join([sys.executable, str(tmp_path / 'my program.py')])} '$HOME; *'"


def test_times_are_exact_and_no_shell_reads_the_arguments(tmp_path, cli, recognizer):
    cli("replay", make_corpus(tmp_path / "calls", 3), "--recognizer", recognizer, "--workers", 2)
    for trace in traces(tmp_path / "run").values():
        assert trace.partials
        assert all(p[1:] == (f"{p.time_ms * 32} $HOME; *", "") for p in trace.partials)
        assert trace.final == str((trace.speech_end_ms + 1000) * 32)


def test_a_fault_fails_its_turn_with_the_programs_message(tmp_path, recognizer):
    faults = ["crash", "hang", "chatty", "twice", "error"]
    rows = [
        {"file_name": "turn-01.opus", "id": f"{fault}{after}", "language": "en" if after else fault}
        for fault in faults
        for after in ("", "-then-fine")
    ]
    manifest = write_jsonl(make_corpus(tmp_path, 1) / "metadata.jsonl", rows)
    frame = tracekit.replay(manifest, run=tmp_path / "run", recognizer=recognizer, workers=1, options={"timeout_s": 3})
    failed = frame.attrs["summary"]["failed"]
    assert "exit code 1. It said: model file is corrupt" in failed["crash"]
    assert "no answer to audio in 3 s. It said: waiting for a licence" in failed["hang"]
    assert not psutil.pid_exists(int(failed["hang"].split()[-1]))
    assert "'Loading...'" in failed["chatty"]
    assert "answered finish with" in failed["twice"]
    assert "no such language" in failed["error"]
    assert sorted(frame["id"]) == sorted(f"{fault}-then-fine" for fault in faults)
    assert frame["final"].nunique() == 1


@pytest.mark.parametrize("words, message", [("./missing", "No program"), ("'open", "No closing quotation")])
def test_a_command_that_cannot_run_is_refused_at_once(tmp_path, words, message):
    with pytest.raises(TracekitError, match=message):
        tracekit.replay(make_corpus(tmp_path, 1), run=tmp_path / "run", recognizer=f"command:{words}")


def test_a_quoted_path_loses_its_quotes_and_on_windows_keeps_its_backslashes():
    line = r""" "C:\Program Files\asr.exe" --model="D:\my models" C:\O'Brien\#1 """
    assert split_command(line, windows=True) == [
        r"C:\Program Files\asr.exe",
        r"--model=D:\my models",
        r"C:\O'Brien\#1",
    ]
    assert split_command(r"'my asr' a\ b #1", windows=False) == ["my asr", "a b", "#1"]
