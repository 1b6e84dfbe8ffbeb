"""Where Smart Turn's model file comes from. `test_listening.py` compares its input with Pipecat's."""

import shutil

import numpy as np
import pytest

from tracekit import Moment, TracekitError
from tracekit.detectors import smart_turn
from tracekit.detectors.registry import find_detector
from tracekit.detectors.smart_turn import MODEL_FILE, REPOSITORY, REVISION
from tracekit.traces import Span

NOISE = np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32)
MOMENT = Moment("", "", time_ms=1200, speech=(Span(0, 1000),), _read=lambda start, end: NOISE[16 * start : 16 * end])


@pytest.fixture
def from_pipecat(tmp_path, monkeypatch):
    """Smart Turn from Pipecat's files. After it is found, Pipecat is gone, and the Hub is offline with no cache."""
    pytest.importorskip("pipecat")
    (member,) = find_detector("smart-turn").members
    monkeypatch.setattr(smart_turn, "distributions", lambda name: [])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return member


def test_a_given_file_or_folder_or_the_hubs_copy_answers_as_pipecats_does(from_pipecat, tmp_path):
    snapshot = tmp_path / "hub" / f"models--{REPOSITORY.replace('/', '--')}" / "snapshots" / REVISION
    snapshot.mkdir(parents=True)
    shutil.copy(from_pipecat.folder / MODEL_FILE, snapshot)
    expected = from_pipecat.ask([MOMENT])
    for name in ("smart-turn", f"smart-turn:{snapshot}", f"smart-turn:{snapshot / MODEL_FILE}"):
        (member,) = find_detector(name).members
        assert (member.name, member.folder, member.fingerprint) == ("smart-turn", snapshot, from_pipecat.fingerprint)
    assert member.ask([MOMENT]) == expected


def test_without_the_file_the_error_says_where_to_get_it(from_pipecat, tmp_path):
    (tmp_path / MODEL_FILE).write_bytes((from_pipecat.folder / MODEL_FILE).read_bytes()[:100_000])
    causes = {
        "smart-turn": "could not be fetched",
        f"smart-turn:{tmp_path}": "not an intact",
        f"smart-turn:{tmp_path / 'nowhere'}": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(TracekitError, match=f"{cause}.*{REPOSITORY}.*smart-turn:PATH"):
            find_detector(name)
