"""`formats/v2` is a run with a detector and scores at format version 2. Never regenerate it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import tracekit
from playing import by_update
from tracekit import Endpointer


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "formats/v2", tmp_path / "run")


def test_the_detector_ends_turns_where_its_stored_scores_say(stored):
    endpointer = Endpointer.load(stored / "detector", wait_ms=60_000)
    assert [member.name for member in endpointer.detector.members] == ["text", "last-words"]
    ends = pd.read_parquet(stored / "scores/turns.parquet").query("mode == 'saved'")
    assert ends.latency_ms.nunique() > 10
    for row in ends.itertuples():
        assert by_update(endpointer, tracekit.Run(stored).trace(row.id))[0] == pytest.approx(row.time_ms, abs=3)


def test_its_held_out_answers_still_match_their_turns(stored):
    modes = tracekit.tune(run=stored).attrs["summary"]["modes"]
    sides = pd.read_parquet(stored / "splits.parquet").split
    assert modes["text"]["out_of_fold"]["turns"] == (sides != "test").sum()


def test_its_scores_open(stored):
    tracekit.report(run=stored)
    assert "between 209 ms sooner and 42 ms later" in (stored / "report.html").read_text(encoding="utf-8")
