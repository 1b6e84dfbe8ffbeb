"""What users stored must keep opening. `formats/vN` is a run that format version N wrote: never regenerate it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import tracekit
from tracekit import TracekitError
from tracekit.storage.dataset import read_dataset
from tracekit.training.examples import from_run


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "formats/v1", tmp_path / "run")


def test_version_1_opens_although_it_has_moved_and_its_audio_is_gone(stored):
    trace = tracekit.Run(stored).trace("audio/turn-04")
    assert (trace.final, trace.audio.path) == ("What's the weather like in Denver tomorrow?", "gone/audio/turn-04.opus")
    assert tracekit.show("audio/turn-04", run=stored).attrs["summary"]["notices"] in (
        [],
        ["This turn is not in the scored split (test)."],
    )
    for split, rows in read_dataset(tracekit.Run(stored))[0].items():
        assert [row.transcript for row in rows] == list(pd.read_parquet(stored / f"dataset/{split}.parquet").transcript)
    assert from_run(tracekit.Run(stored)).rows["train"]
    assert len(tracekit.label(run=stored))
    before = json.loads((stored / "scores/summary.json").read_text())
    after = tracekit.score(run=stored).attrs["summary"]
    assert [result["ungated"] for result in after["detectors"].values()] == [
        result["ungated"] for result in before["detectors"].values()
    ]


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("traces/*.parquet", tracekit.label),
        ("dataset/train.parquet", tracekit.train),
        ("detector/tracekit.json", tracekit.score),
    ],
)
def test_a_newer_version_is_refused_by_name(stored, pattern, step):
    (path,) = stored.glob(pattern)
    if path.suffix == ".json":
        path.write_text(json.dumps({"format_version": 99}))
    else:
        pq.write_table(pq.read_table(path).replace_schema_metadata({"tracekit": '{"format_version": 99}'}), path)
    with pytest.raises(TracekitError, match=f"{path.name} has format version 99"):
        step(run=stored)
