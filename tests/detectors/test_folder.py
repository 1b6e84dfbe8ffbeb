"""A detector's folder: what it holds, and what happens when it is damaged."""

import json
import shutil

import pytest
from huggingface_hub.utils import filter_repo_objects

import tracekit
from tracekit import Endpointer, TracekitError
from tracekit.detectors.registry import find_detector

DAMAGES = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "another file": lambda path: path.write_text('{"weights": [1], "bias": "x"}'),
}


@pytest.fixture
def folder(combined_run, tmp_path):
    return shutil.copytree(combined_run / "detector", tmp_path / "detector")


def test_the_default_detector_has_a_mode_for_each_set_of_inputs(folder):
    detector = find_detector(str(folder))
    assert [member.name for member in detector.members] == ["text", "last-words", "audio"]
    assert list(detector.modes) == ["text", "audio", "text,audio"]
    assert all(mode.combiner and mode.policy.waits for mode in detector.modes.values())
    policy = json.loads((folder / "tracekit.json").read_text())["policy"]
    assert (policy["waits"][0][1], policy["waits"][-1][1]) == (policy["timeout_ms"], policy["delay_ms"])


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    "name", ["audio/encoder.onnx", "audio/encoder.onnx.data", "audio/head.json", "last-words/weights.json"]
)
def test_a_damaged_model_is_refused_when_it_is_loaded(folder, name, damage):
    DAMAGES[damage](folder / name)
    with pytest.raises(TracekitError, match=name.removesuffix(".data")):
        Endpointer.load(folder)


@pytest.mark.parametrize("damage", list(DAMAGES)[1:])
def test_damaged_held_out_answers_stop_tuning_but_not_serving(folder, combined_run, tmp_path, damage):
    DAMAGES[damage](folder / "held-out/audio.parquet")
    with pytest.raises(TracekitError, match=r"audio\.parquet"):
        tracekit.tune(folder, run=combined_run, output=tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()
    assert Endpointer.load(folder, wait_ms=60_000).update(0, "hello", True).probability > 0


@pytest.mark.parametrize(
    "change",
    [
        {"members": [{"name": "../audio", "kind": "audio-head", "folder": "../audio"}]},
        {"members": [{"name": "audio", "kind": "plug-in", "folder": "audio"}]},
        {"combiner": {"weights": {"video": 1}, "bias": 0}},
        {"combiner": {"weights": {"audio": float("nan")}, "bias": 0}},
        {"combines": False},
        {"fallbacks": {}},
        {"conditions": {"poll_ms": -1}},
        {"policy": {"waits": [[0.9, 200], [0.1, 900]]}},
        {"policy_by_language": {"de": 3}},
    ],
    ids=str,
)
def test_a_card_that_makes_no_sense_is_refused_by_name(folder, change):
    card = folder / "tracekit.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(TracekitError, match=r"tracekit\.json cannot be used"):
        Endpointer.load(folder)


def test_check_tries_the_text_model_of_a_combined_detector(cli, folder, combined_run, tmp_path):
    (tmp_path / "cases.csv").write_text("text,label\ncall my sister please,1\ncall my,0\n")
    cases, endpointer = tracekit.check(tmp_path / "cases.csv", folder), Endpointer.load(folder, wait_ms=60_000)
    assert list(cases.probability) == pytest.approx(
        [endpointer.update(0, t, True).probability for t in cases.text], abs=1e-4
    )
    tracekit.tune(folder, run=combined_run, inputs="audio")
    assert "needs recorded turns" in cli("check", "--detector", folder, code=1).stderr


@pytest.mark.parametrize("detector", ["combined_run", "combined_onnx"])
def test_a_detector_on_the_hub_is_downloaded_with_all_of_its_members(detector, request, tmp_path, monkeypatch):
    source = request.getfixturevalue(detector)
    source = tracekit.Run(source).detector if detector == "combined_run" else source
    expected = find_detector(str(source)).fingerprint

    def download(name, revision=None, allow_patterns=(), local_files_only=False):
        files = [str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()]
        for file in () if local_files_only else filter_repo_objects(files, allow_patterns=allow_patterns):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, tmp_path / file)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert find_detector("owner/detector").fingerprint == expected
