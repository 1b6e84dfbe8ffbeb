"""The light install, in a virtual environment that holds its wheel and nothing but what that wheel requires."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tracekit

ROOT = Path(__file__).parents[1]
SERVING = """
import json, sys, soundfile, tracekit
live = tracekit.Endpointer.load(sys.argv[1], wait_ms=60_000, language="English")
samples, _ = soundfile.read(sys.argv[2], dtype="int16")
live.feed(b"", "call my sister", sample_rate=48_000)
decision = live.feed(samples.repeat(3).tobytes() + bytes(600_000), sample_rate=48_000)
print(json.dumps([decision.ended, decision.probability, live.answers]))
"""


def required_by(package, extras=(), found=None):
    """By name, the installed packages that `package` needs, directly or not."""
    found = {} if found is None else found
    for requirement in map(Requirement, package.requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            needed = distribution(requirement.name)
            if needed.name not in found or requirement.extras:
                found[needed.name] = needed
                required_by(needed, requirement.extras, found)
    return found


class BareEnvironment:
    """Its packages are links to those of the tests' own environment, so that nothing is downloaded."""

    def __init__(self, folder):
        build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
        subprocess.run(build, cwd=ROOT / "tracekit/light", check=True, capture_output=True)
        venv.create(folder / "venv", symlinks=True)
        self.folder = folder
        site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(site)
        (self.light,) = distributions(path=[str(site)])
        self.packages = required_by(self.light)
        for package in self.packages.values():
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))

    def run(self, *arguments):
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(self.folder / "empty")}
        command = [self.folder / "venv/bin/python", "-I", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder, env=offline)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return BareEnvironment(tmp_path_factory.mktemp("light"))


def test_it_takes_under_300_mb_and_has_no_torch(bare):
    files = [Path(file.locate()) for package in (bare.light, *bare.packages.values()) for file in package.files]
    assert 100e6 < sum(file.stat().st_size for file in files if file.exists()) < 300e6
    assert not {"torch", "transformers"} & set(bare.packages)


def test_it_is_another_version_of_the_full_install_with_the_same_frameworks(bare):
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (bare.light.name, bare.light.version) == (full["name"], f"{full['version']}+light")
    assert bare.light.metadata.get_all("Provides-Extra") == ["livekit", "pipecat"]
    assert 'pip install "./tracekit/light[pipecat]"' in bare.run("-c", "import tracekit.live.pipecat").stderr


def test_an_export_reads_and_listens_as_in_the_full_install(bare, combined_run, combined_onnx):
    arguments = ["-c", SERVING, combined_onnx, tracekit.Run(combined_run).traces()[0].audio.path]
    served = bare.run(*arguments)
    assert served.returncode == 0, served.stderr
    ended, _, answers = result = json.loads(served.stdout)
    assert ended
    assert all(0 < answers[name] < 1 for name in ("text", "last-words", "audio"))
    assert result == json.loads(subprocess.check_output([sys.executable, *arguments]))


def test_each_public_name_is_there_or_says_what_to_install(bare):
    listing = """
import tracekit
for name in tracekit.__all__:
    try:
        getattr(tracekit, name)
        print(name)
    except tracekit.TracekitError as error:
        assert "pip install" in str(error)
"""
    listed = bare.run("-c", listing)
    assert listed.returncode == 0, listed.stderr
    assert {"Decision", "Endpointer", "Message", "Policy", "Recorder"} <= set(listed.stdout.split())
    assert "train" not in listed.stdout.split()


def test_the_command_line_says_in_one_line_what_to_install(bare):
    (script,) = bare.light.entry_points
    result = bare.run("-c", f"import {script.module} as program; program.{script.attr}()", "train")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and "pip install path/to/clone" in result.stderr


def test_a_detector_that_was_not_exported_says_how_to_export_it(bare, combined_run):
    result = bare.run("-c", "import sys, tracekit; tracekit.Endpointer.load(sys.argv[1])", combined_run / "detector")
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("tracekit.errors.TracekitError") and "tracekit export" in last_line
