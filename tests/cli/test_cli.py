"""The command line as a whole, and what it does to a run folder under faults."""

import json
import re
import resource
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import tracekit
from made_up import conversations, real_model, turn, write_run
from tracekit.storage.dataset import read_dataset

ROOT = Path(__file__).parents[2]


def imported(code, cwd):
    """The modules that are loaded when the code ends."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"], capture_output=True, text=True, cwd=cwd, check=True
    )
    return set(result.stderr.splitlines()[-1].split())


def test_help_imports_nothing_heavy_and_label_no_model(tmp_path):
    run = "import tracekit.cli; sys.argv[1:] = {!r}; tracekit.cli.main()"
    assert not imported(run.format(["--help"]), tmp_path) & {"numpy", "pandas", "pyarrow", "torch"}
    write_run(tmp_path / "run", conversations(20))
    assert not imported(run.format(["label"]), tmp_path) & {"torch", "transformers", "faster_whisper", "onnxruntime"}


def test_every_name_of_the_api_resolves_and_is_typed():
    declared = re.findall(r" as (\w+)$", (ROOT / "tracekit/__init__.py").read_text(), re.MULTILINE)
    assert set(tracekit.__all__) == set(declared)
    assert all(getattr(tracekit, name) for name in declared)


@pytest.mark.parametrize("command", ["label", "score", "show", "report"])
def test_a_step_run_too_early_names_the_one_before(cli, tmp_path, command):
    assert "Run `tracekit replay` or `tracekit import` first" in cli(command, code=1).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "Run `tracekit label` first"),
        ("score --threshold 20", "--threshold must be between 0 and 1"),
        ("score --detector timr", "No detector 'timr'"),
        ("score --detector missing:detect", "Cannot load missing:detect"),
        ("label --within two", "--within takes"),
        ("label --clean absent.txt", "absent.txt"),
        ("show nobody", "no turn 'nobody'"),
    ],
)
def test_a_mistake_gets_one_line(cli, tmp_path, arguments, message):
    write_run(tmp_path / "run", conversations(12))
    (line,) = cli(*arguments.split(), code=1).stderr.splitlines()
    assert message in line


def test_without_a_network_a_cached_model_works_and_another_gets_one_line(cli, tmp_path, monkeypatch):
    real_model()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write_run(tmp_path / "run", conversations(2))
    assert cli("score", "--json").json["detectors"]["zero-shot"]["auc"] > 0.5
    (line,) = cli("score", "--detector", "nobody/nothing", code=1).stderr.splitlines()
    assert "is not cached, and could not be downloaded" in line


# The command stops itself with a signal just before its nth rename.
STOPPED = """
import os, sys, tracekit.cli
left = [{count}]
def hook(event, arguments):
    if event == "os.rename" and "dataset" in str(arguments[0]):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), {stop})
sys.addaudithook(hook)
tracekit.cli.main()
"""


@pytest.mark.parametrize(
    ("stop", "count"),
    [(signal.SIGKILL, 2), (signal.SIGKILL, 4), (signal.SIGKILL, 5), (signal.SIGINT, 2), (signal.SIGINT, 5), (None, 0)],
)
def test_a_stopped_label_spares_the_earlier_dataset(cli, tmp_path, stop, count):
    run = write_run(tmp_path / "run", conversations(60))
    tracekit.label(run=run)
    whole, before = shutil.copytree(run, tmp_path / "whole"), read_dataset(tracekit.Run(run))
    if stop:
        stopped = subprocess.run(
            [sys.executable, "-c", STOPPED.format(count=count, stop=int(stop)), "label", "--within", "0"], cwd=tmp_path
        )
        assert stopped.returncode != 0
    else:
        full = cli(
            "label", "--within", 0, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        )
        assert "Cannot write" in full.stderr and "run/dataset/train.parquet: File too large" in full.stderr
    assert read_dataset(tracekit.Run(run)) == before
    pd.testing.assert_frame_equal(tracekit.label(run=run, within=0), tracekit.label(run=whole, within=0))
    assert not list(run.glob(".dataset.[do]*"))


def test_a_stopped_report_names_its_path_and_leaves_no_draft_after_the_next(cli, tmp_path):
    run = write_run(tmp_path / "run", conversations(12))
    tracekit.score("timer", run=run)
    full = cli("report", code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "Cannot write run/report.html: File too large" in full.stderr
    killed = STOPPED.format(count=1, stop=int(signal.SIGKILL)).replace('"dataset"', '"report.html"')
    subprocess.run([sys.executable, "-c", killed, "report"], cwd=tmp_path)
    assert list(run.glob(".*.draft")) and not (run / "report.html").exists()
    tracekit.report(run=run)
    assert not list(run.glob(".*.draft")) and (run / "report.html").exists()


def test_a_read_only_run_is_scored_without_the_cache(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    write_run(tmp_path / "run", conversations(12))

    def score(*flags):
        script = 'mount --bind run run && mount -o remount,bind,ro run && exec "$@"'
        arguments = ["unshare", "-rm", "sh", "-c", script, "sh", sys.executable, "-m", "tracekit", "score", *flags]
        return subprocess.run([*arguments, "--detector", "timer"], cwd=tmp_path, capture_output=True, text=True)

    refused, scored = score(), score("--no-cache", "--json")
    assert refused.returncode == 1 and "read-only. Add --no-cache" in refused.stderr
    assert scored.returncode == 0 and "not stored" in scored.stderr
    stored = tracekit.score("timer", run=tmp_path / "run").attrs["summary"]
    assert json.loads(scored.stdout)["detectors"]["timer"]["gated"] == stored["detectors"]["timer"]["gated"]


def test_the_version_is_the_projects(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version").stdout == f"tracekit {version}\n"


def test_the_wheel_has_the_sample_and_the_page(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {
        "tracekit/corpora/metadata.jsonl",
        "tracekit/corpora/calibration.opus",
        "tracekit/corpora/audio/turn-01.opus",
    } <= set(names)
    assert any(name.endswith(".js") for name in names)
    assert wheel.stat().st_size < 4_000_000


def test_a_terminal_without_unicode_gets_no_crash(cli, tmp_path, monkeypatch):
    write_run(tmp_path / "run", [turn("t", {300: "好"}, "好")])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "final: ?" in cli("show", "t").stdout
    assert cli("show", "t", "--json").json["final"] == "好"
