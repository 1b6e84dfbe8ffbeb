"""A Ray instance of the test's own, on loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile

import pytest

import tracekit
from ways_in import ENVIRONMENT, FAST, LOUDNESS, make_corpus, start, traces, wait_until, write_jsonl

LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Or Ray would leave one in the home folder.
}
HEAD = """
import sys
import ray
from ray._private.node import Node

# Even with the dashboard and usage statistics off, this process asks cloud metadata addresses where it runs.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None
context = ray.init(
    "local", num_cpus=2, num_gpus=1, include_dashboard=False, object_store_memory=100_000_000,
    _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1],
)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address, and the folder in which its workers leave their marks. The GPU is only nominal."""
    calls = tmp_path_factory.mktemp("calls")
    environment = os.environ | ENVIRONMENT | LOOPBACK | {"CALLS": str(calls), "STALL_AFTER": "2"}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short,  # For Ray's socket files.
        subprocess.Popen(
            [sys.executable, "-c", HEAD, short],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
        ) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address, calls


@pytest.fixture
def calls(cluster):
    for mark in cluster[1].iterdir():
        mark.unlink()
    return cluster[1]


def on_ray(cluster, tmp_path, *arguments):
    corpus, run = tmp_path / "calls", tmp_path / "run"
    return start("replay", corpus, *FAST, "--run", run, "--ray", cluster[0], "--json", *arguments, **LOOPBACK)


def test_a_worker_killed_midway_changes_no_row(tmp_path, cluster, calls):
    make_corpus(tmp_path / "calls", 8)
    process = on_ray(cluster, tmp_path)
    stalled = wait_until(lambda: len(found := list(calls.glob("stalled-*"))) == 2 and found, process)
    os.kill(int(stalled[0].name.partition("-")[2]), signal.SIGKILL)
    wait_until(lambda: len(list(calls.glob("built-*"))) == 3, process)
    (calls / "go").touch()
    output, errors = process.communicate()
    assert process.returncode == 0 and json.loads(output)["replayed"] == 8, errors
    assert len(list(calls.glob("built-*"))) == 3  # One model per worker, and one for the replacement.
    tracekit.replay(tmp_path / "calls", run=tmp_path / "local", recognizer=LOUDNESS)
    assert traces(tmp_path / "run") == traces(tmp_path / "local")


def test_gpus_are_shared_and_a_turn_that_kills_every_worker_is_reported(tmp_path, cluster, calls):
    (calls / "go").touch()
    rows = [{"file_name": f"turn-0{n}.opus", "language": "xx" if n == 2 else "en"} for n in range(1, 5)]
    write_jsonl(make_corpus(tmp_path / "calls", 4) / "metadata.jsonl", rows)
    process = on_ray(cluster, tmp_path, "--device", "cuda", "--workers", 3)  # One more than there is room for.
    summary = json.loads(process.communicate()[0])
    assert process.returncode == 1 and summary["replayed"] == 3
    assert "the worker died" in summary["failed"]["turn-02"]
    assert {mark.read_text() for mark in calls.glob("built-*")} - {""} == {"0"}


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(tracekit.TracekitError, match=f"Cannot join Ray at {address}"):
            tracekit.replay(make_corpus(tmp_path, 1), run=tmp_path / "run", recognizer=LOUDNESS, ray=address)
