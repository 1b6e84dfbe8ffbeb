"""Run the Node program in `porting/`, which follows an export's guide and shares no code with tracekit."""

import json
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("porting")


def check_in_node(folder):
    """By stage, the program's largest difference from the export's test vectors. It fails if one is too large."""
    if not (PROGRAM / "node_modules").exists():
        pytest.skip("needs Node 20 and: npm install --prefix tests/porting")
    result = subprocess.run(["node", PROGRAM / "check.mjs", folder], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
