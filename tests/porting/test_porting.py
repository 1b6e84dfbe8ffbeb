"""An export's guide and test vectors."""

import json
import shutil
from dataclasses import replace

import pytest

import tracekit
from in_node import check_in_node
from tracekit import Endpointer, Policy, TracekitError
from tracekit.detectors.combiner import Combiner
from tracekit.detectors.detector import AppConditions, Detector, Mode
from tracekit.detectors.registry import find_detector
from tracekit.detectors.text import LanguageModel
from tracekit.porting.examples import recordings
from tracekit.porting.vectors import TOLERANCES
from tracekit.training.saving import DetectorOutput
from tracekit.util.ownership import LISTING_FILE, files_in

STAGES = {"text", "vad", "log_mel", "timing", "combiner", "policy", "turns"}


def vectors_of(folder):
    return json.loads((folder / "test-vectors/vectors.json").read_text(encoding="utf-8"))


def test_a_program_that_follows_the_guide_gets_the_vectors(combined_onnx):
    differences = check_in_node(combined_onnx)
    assert set(differences) >= STAGES | {"text tokens", "last-words features", "audio window"}
    assert max(differences.values()) < 0.01


def test_the_guide_holds_for_every_kind_of_member_and_setting(combined_onnx, tmp_path):
    pytest.importorskip("pipecat")
    text = find_detector(str(combined_onnx)).members[0]
    config = replace(text.config, prompt="{context}\n{agent}|{text}", keep_punctuation=True, max_tokens=40)
    others = [find_detector(name).members[0] for name in ("punctuation", "word-count", "smart-turn")]
    members = (text, LanguageModel("text-2", text.folder, config), *others)
    graded, weights = Policy.graded([(0.1, 1500), (0.5, 701), (0.95, 250)]), {"text-2": 0.3, "punctuation": 0.2}
    modes = {
        "text": Mode(Policy(0.4, 300, 1200), Combiner(weights | {"longest_gap": 0.1})),
        "audio": Mode(Policy.timer(1000)),
        "text,audio": Mode(graded, Combiner(weights | {"smart-turn": 0.1}), {"de": Policy(0.01, 200, 900)}),
    }
    conditions = AppConditions(poll_ms=500, model_ms={"text": 20, "text-2": 70, "smart-turn": 50})
    output = DetectorOutput(tracekit.Run(tmp_path / "no-run"), tmp_path / "export", "onnx")
    with output.writing():
        output.save(Detector("all", members, True, modes, conditions=conditions, training={"int8": True}))
    turns = vectors_of(output.path)["turns"]
    assert {turn["reason"] for turn in turns} == {"detector", "timeout"}
    assert "de" in {turn["language"] for turn in turns}
    assert set(check_in_node(output.path)) >= STAGES | {f"{member.name} answer" for member in members}


def test_the_guide_names_each_file_and_each_graphs_tensors(combined_onnx):
    guide = (combined_onnx / "GUIDE.md").read_text(encoding="utf-8")
    for name in files_in(combined_onnx):
        assert f"`{name}`" in guide or f"`{name.partition('/')[0]}/`" in guide
    assert "| `audio/encoder.onnx` | input | `log_mel` | float32 | [80, 300] |" in guide
    assert "| `model.onnx` | input | `past` | float32 | [4, 2, any, 16] |" in guide


def test_the_vectors_hold_nothing_of_the_run(combined_run, combined_onnx):
    stored = json.dumps(vectors_of(combined_onnx)).lower()
    assert not [trace.final for trace in tracekit.Run(combined_run).traces() if f'"{trace.final.lower()}"' in stored]
    heard = {file.name: file.read_bytes()[44:] for file in (combined_onnx / "test-vectors").glob("*.wav")}
    assert heard == {f"{each.name}.wav": each.pcm.tobytes() for each in recordings()}


def test_no_frame_of_the_recordings_is_so_near_a_threshold_that_rounding_could_change_it():
    for each in recordings():
        assert len(each.speech) > 1
        assert min(abs(value - edge) for value in each.vad_probabilities for edge in (0.35, 0.5)) > TOLERANCES["vad"]


def test_tuning_an_export_renews_its_vectors_even_without_its_listing(combined_run, combined_onnx, tmp_path):
    folder = shutil.copytree(combined_onnx, tmp_path / "copy", ignore=shutil.ignore_patterns(LISTING_FILE))
    (folder / "test-vectors/mine.json").write_text("{}")
    tracekit.tune(str(folder), run=combined_run, inputs="text", budget=0.2)
    vectors, policy = vectors_of(folder), Endpointer.load(folder).policy
    assert set(vectors["members"]) == {"text", "last-words"}
    assert policy.threshold in {case["probability"] for case in vectors["policy"]}
    assert [name for name in files_in(folder) if "audio" in name or "mine" in name] == ["test-vectors/mine.json"]


@pytest.mark.parametrize("name", ["GUIDE.md", "test-vectors/vectors.json"])
def test_a_users_file_in_an_earlier_export_is_not_taken_for_ours(combined_run, combined_onnx, tmp_path, name):
    newer = shutil.ignore_patterns(LISTING_FILE, "GUIDE.md", "silero", "test-vectors")
    folder = shutil.copytree(combined_onnx, tmp_path / "earlier", ignore=newer)
    assert Endpointer.load(folder).feed(recordings()[0].pcm.tobytes() + bytes(200_000)).ended
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("{}")
    with pytest.raises(TracekitError, match=f"{name} was not written by tracekit"):
        tracekit.tune(str(folder), run=combined_run)
