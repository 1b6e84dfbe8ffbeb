"""Real processes are killed, interrupted and starved of disk while they write traces."""

import os
import shutil
import signal
import subprocess

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest

import tracekit
from tracekit import Run, TracekitError
from tracekit.storage.trace_store import FORMAT_VERSION, read_parquet, write_parquet
from ways_in import ENVIRONMENT, FAST, LOUDNESS, TESTS, command, make_corpus, start, traces, wait_until, write_jsonl

STOPS = pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])


def replay(run, **options):
    return tracekit.replay("calls", run=run, recognizer=LOUDNESS, workers=1, **options).attrs["summary"]


def stalled_replay(tmp_path, *arguments):
    """A replay whose worker has done two turns and hangs on its third, and that worker."""
    process = start("replay", "calls", *FAST, "--workers", 1, *arguments, CALLS=tmp_path, STALL_AFTER=2)
    (marker,) = wait_until(lambda: list(tmp_path.glob("stalled-*")), process)
    wait_until(Run("run").store.parts, process)
    return process, psutil.Process(int(marker.name.partition("-")[2]))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def events(path, turns, word="w"):
    rows = (f"t{n},{ms},{word}{n * ms},{ms == 600}\n" for n in range(turns) for ms in (300, 600))
    path.write_text("id,time_ms,text,is_final\n" + "".join(rows))
    return path


def leftovers(run):
    return [*run.rglob("*.draft"), *run.rglob("*.old")]


@STOPS
def test_a_stopped_replay_resumes_to_the_same_rows(tmp_path, stop):
    make_corpus(tmp_path / "calls", 5)
    process, worker = stalled_replay(tmp_path)
    os.killpg(process.pid, stop)
    assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    wait_until(lambda: is_gone(worker))
    assert 1 <= len(pd.read_parquet("run/traces")) <= 2

    (tmp_path / "run/traces/.part-0.parquet.0123abcd.draft").write_bytes(b"PAR1")  # As a kill in mid-write leaves.
    kept = len(pd.read_parquet("run/traces"))
    assert replay("run")["unchanged"] == kept
    replay("whole")
    assert traces("run") == traces("whole") and not leftovers(tmp_path / "run")


@STOPS
def test_a_stopped_import_is_all_or_nothing(tmp_path, stop):
    tracekit.import_logs(events(tmp_path / "log.csv", 1500, "old"))
    before = traces("run")
    process = start("import", events(tmp_path / "log.csv", 15_000))
    wait_until(lambda: len(list(tmp_path.glob("run/.traces.draft/*.parquet"))) > 3, process)
    os.killpg(process.pid, stop)
    assert "Traceback" not in process.communicate()[1]
    stopped = traces("run")

    tracekit.import_logs("log.csv")
    tracekit.import_logs("log.csv", run="whole")
    assert stopped in (before, traces("whole"))
    assert traces("run") == traces("whole") and not leftovers(tmp_path / "run")


def test_a_kill_between_the_renames_of_an_import_loses_nothing(tmp_path):
    tracekit.import_logs(events(tmp_path / "log.csv", 3))
    (tmp_path / "run/traces").rename(tmp_path / "run/.traces.old")
    assert len(traces("run")) == 3


def on_full_disk(tmp_path, *arguments):
    """Run the command with `run` on a small file system that has one free block, and copy the result back."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=1m tmpfs disk && mv run disk/ || exit 99
        head -c 4096 /dev/zero > disk/block; cat /dev/zero > disk/filler 2> /dev/null; rm disk/block
        "$@" --run disk/run; code=$?
        cp -r disk/run run; exit $code
    """
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command(*arguments)], capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "No space left on device" in result.stderr.splitlines()[-1]
    assert not leftovers(tmp_path / "run")


def test_a_full_disk_during_replay(tmp_path):
    make_corpus(tmp_path / "calls", 4)
    replay("run", limit=2)
    before = traces("run")
    on_full_disk(tmp_path, "replay", "calls", *FAST)
    assert traces("run") == before
    replay("run")
    replay("whole")
    assert traces("run") == traces("whole")


def test_a_full_disk_during_import(tmp_path):
    tracekit.import_logs(events(tmp_path / "log.csv", 10))
    before = traces("run")
    on_full_disk(tmp_path, "import", events(tmp_path / "log.csv", 2500))
    assert traces("run") == before
    assert len(tracekit.import_logs("log.csv")) == 2500


def test_a_crash_in_native_code_costs_one_turn(tmp_path, cli):
    rows = [{"file_name": f"turn-0{n}.opus", "language": "xx" if n == 2 else "en"} for n in range(1, 5)]
    write_jsonl(make_corpus(tmp_path / "calls", 4) / "metadata.jsonl", rows)
    result = cli("replay", "calls", *FAST, "--workers", 1, code=1)
    assert "line 2: the worker died (Segmentation fault" in result.stderr
    assert sorted(traces("run")) == ["turn-01", "turn-03", "turn-04"]


def test_only_other_shards_may_write_beside_a_shard(tmp_path):
    make_corpus(tmp_path / "calls", 10)
    process, _ = stalled_replay(tmp_path, "--shard", "0/2")
    try:
        for shard in (None, (0, 2), (1, 3)):
            with pytest.raises(TracekitError, match="Another tracekit command is writing"):
                replay("run", shard=shard)
        with pytest.raises(TracekitError, match="Another tracekit command is writing"):
            tracekit.import_logs(events(tmp_path / "log.csv", 1))
        assert replay("run", shard=(1, 2))["replayed"]
    finally:
        (tmp_path / "go").touch()
        process.communicate()
    replay("whole")
    assert process.returncode == 0 and traces("run") == traces("whole")
    assert len(pd.read_parquet("run/traces")) == 10


def test_shards_that_start_together_cannot_mix_settings():
    first, second = (Run("run").writer("r", {"step_ms": step_ms}) for step_ms in (300, 500))
    first.add([tracekit.Trace("a", (), "")])
    with pytest.raises(TracekitError, match="step-ms 300"):
        second.add([tracekit.Trace("b", (), "")])


def test_newer_and_damaged_traces_are_refused_by_name(tmp_path):
    tracekit.import_logs(events(tmp_path / "log.csv", 1))
    (part,) = Run("run").store.parts()
    write_parquet(pq.read_table(part), part, read_parquet(part, FORMAT_VERSION)[1] | {"format_version": 99})
    with pytest.raises(TracekitError, match="format version 99"):
        traces("run")
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(TracekitError, match=f"{part.name} is damaged"):
        traces("run")


def test_traces_of_format_version_1_stay_readable():
    (trace,) = Run(TESTS / "formats/traces-1").traces()
    assert trace.partials == ((600, "set a", ""), (900, "set a timer", "set a"))
    assert (trace.final, trace.pauses, trace.audio.channel) == ("Set a timer.", [(500, 750)], 0)
    assert (trace.context, trace.extra) == ((("assistant", "Yes?"),), {"site": "north"})
