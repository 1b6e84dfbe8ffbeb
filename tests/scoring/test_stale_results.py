"""A score is never another input's cached answer, and says what the detector has already seen."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from safetensors.torch import load_file, save_file

import tracekit
from conftest import SAMPLE
from made_up import SENTENCES, conversations, turn, write_run
from tracekit import Endpointer, TracekitError
from tracekit.audio.decoding import sound_digest
from tracekit.scoring.seen_turns import TurnKeys, seen_turns
from tracekit.storage import audio_keys
from tracekit.traces import Clip
from tracekit.util.files import digest


def result_of(detector, run, **options):
    summary = tracekit.score(detector, run=run, **options).attrs["summary"]
    return next(iter(summary["detectors"].values())) | {name: summary[name] for name in ("notices", "split", "turns")}


def recording(path, level):
    soundfile.write(path, np.full(16_000, level), 16_000)
    return Clip(str(path))


def loudness_detector(**attributes):
    def loudness(moments):
        loudness.calls += 1
        return [float(moment.audio.max() > 0.3) for moment in moments]

    vars(loudness).update(attributes, calls=0)
    return loudness


@pytest.fixture
def twins(tmp_path):
    """Two turns that differ only in their sound, stored without digests as `import` once did."""
    clips = {name: recording(tmp_path / f"{name}.wav", level) for name, level in (("loud", 0.5), ("soft", 0.1))}
    return write_run(tmp_path / "run", [turn(name, {300: "yes"}, "yes", audio=clip) for name, clip in clips.items()])


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("attributes", [{}, {"version": "1"}])
def test_each_recording_gets_its_own_answer(twins, cache, attributes):
    assert result_of(loudness_detector(**attributes), twins, cache=cache)["ungated"]["missed"] == 1


def test_smart_turn_hears_each_recording(tmp_path):
    pytest.importorskip("pipecat")
    for name in ("04", "05"):
        shutil.copy(SAMPLE / f"audio/turn-{name}.opus", tmp_path / f"{name}.opus")
    traces = [turn(n, {300: "a"}, "a", [(0, 1000)], audio=Clip(str(tmp_path / f"{n}.opus"))) for n in ("04", "05")]
    run = write_run(tmp_path / "run", traces)

    def answers():
        tracekit.score("smart-turn", run=run)
        return list(pd.read_parquet(run / "scores/probabilities.parquet").probability.dropna())

    first, second = answers()
    assert first != second
    shutil.copy(tmp_path / "05.opus", tmp_path / "04.opus")
    assert answers() == [second, second]


def test_a_replaced_recording_is_heard_although_its_size_and_time_are_the_same(twins, tmp_path, monkeypatch):
    monkeypatch.setattr(audio_keys, "TIMESTAMP_STEP_S", -1)
    detector, before = loudness_detector(version=1), (tmp_path / "soft.wav").stat()
    assert result_of(detector, twins)["ungated"]["missed"] == 1
    recording(tmp_path / "soft.wav", 0.6)
    os.utime(tmp_path / "soft.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result_of(detector, twins)["ungated"]["missed"] == 0


def test_an_unchanged_recording_is_read_once_for_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr(audio_keys, "TIMESTAMP_STEP_S", -1)
    clip = recording(tmp_path / "a.wav", 0.5)
    copy = Clip(str(shutil.copy(clip.path, tmp_path / "b.wav")))
    clips = [clip, copy, clip._replace(start_ms=100), Clip(str(tmp_path / "gone.wav")), None]
    traces = [turn("t", {}, "", audio=each) for each in clips]

    def read_keys():
        return list(map(audio_keys.audio_key, traces, audio_keys.recording_digests(traces, tmp_path / "cache")))

    keys = read_keys()
    assert keys[0] == keys[1] != keys[2]
    assert keys[3:] == [None, None]
    monkeypatch.setattr("tracekit.audio.decoding.open_clip", lambda clip: pytest.fail("It was read again."))
    assert read_keys() == keys


def test_a_plugin_is_cached_only_under_a_version(twins):
    for attributes, calls in (({}, 2), ({"version": "a"}, 1), ({"version": "a"}, 0), ({"version": "b"}, 1)):
        detector = loudness_detector(**attributes)
        for _ in range(2):
            tracekit.score(detector, run=twins)
        assert detector.calls == calls


def test_a_plugin_without_a_version_notices_its_helper_module(cli, twins, tmp_path):
    (tmp_path / "mine.py").write_text("import helper\ndef detect(moments): return [helper.ANSWER] * len(moments)")
    for answer, missed in (("0", 2), ("1.0", 0)):
        (tmp_path / "helper.py").write_text(f"ANSWER = {answer}")
        summary = cli("score", "--detector", "mine:detect", "--json").json
        assert summary["detectors"]["mine:detect"]["ungated"]["missed"] == missed


@pytest.fixture(scope="module")
def heard(tmp_path_factory, small_llama):
    """A run with a recording for each turn, digests as `replay` takes them, and an adapter on its own base."""
    folder, traces = tmp_path_factory.mktemp("heard"), []
    for number, trace in enumerate(conversations(60)):
        clip = recording(folder / f"{number}.wav", number / 100)
        input_digest = digest(sound_digest(clip), clip[1:4], None, None)
        traces.append(replace(trace, audio=clip, input_digest=input_digest, speaker=f"Ingrid {trace.speaker}"))
    run = write_run(folder / "run", traces)
    tracekit.label(run=run, clean_share=0)
    tracekit.train(run=run, base=small_llama, method="probe")
    return run


def ids_on(run, *sides):
    splits = pd.read_parquet(run / "splits.parquet")
    return set(splits.id[splits.split.isin(sides)])


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("card_version", [1, 2])
def test_a_turn_stays_seen_under_another_name_path_language_and_recognizer(heard, tmp_path, card_version):
    detector, traces = shutil.copytree(heard / "detector", tmp_path / "detector"), tracekit.Run(heard).traces()
    if card_version == 1:
        card = json.loads((detector / "tracekit.json").read_text())
        del card["base_revision"], card["base_digest"]
        card["seen"] = {side: [t.input_digest for t in traces if t.id in ids_on(heard, side)] for side in card["seen"]}
        (detector / "tracekit.json").write_text(json.dumps(card | {"format_version": 1}))
    changed = [
        replace(
            trace, id=f"new-{trace.id}", language="sv", input_digest=digest(trace.id), speaker=None,
            final=f"{trace.final} then", partials=trace.partials[1:],
            audio=Clip(str(shutil.copy(trace.audio.path, tmp_path / f"{trace.id}.wav"))),
        )
        for trace in traces
    ]  # fmt: skip
    result = result_of(detector, write_run(tmp_path / "run", changed), split="all")
    assert result["seen_turns"] == len(ids_on(heard, "train", "validation"))


def test_a_logged_turn_without_audio_stays_seen_under_another_id(heard, tmp_path):
    traces = [replace(t, id=f"new-{t.id}", audio=None, input_digest=None) for t in tracekit.Run(heard).traces()]
    result = result_of(heard / "detector", write_run(tmp_path, traces), split="all")
    assert result["seen_turns"] == len(ids_on(heard, "train", "validation"))


@pytest.mark.parametrize(
    ("text", "speaker", "is_seen"),
    [("okay", "a", True), ("okay", None, True), ("okay", "b", False), ("book a table for six", "b", True)],
)
def test_a_short_turn_is_not_taken_for_another_speakers(text, speaker, is_seen):
    trained = turn("one", {900: text}, text, [(300, 750)], speaker="a")
    assert TurnKeys([replace(trained, id="two", speaker=speaker)]).among(seen_turns([trained])).tolist() == [is_seen]


def test_known_speakers_and_sentences_in_another_run_are_marked(heard, tmp_path):
    trained = next(t for t in tracekit.Run(heard).traces() if t.id in ids_on(heard, "train"))
    traces = [
        turn("speaker", {300: "something"}, "something else", speaker=trained.speaker),
        turn("sentence", {300: "well"}, trained.final.upper(), speaker="Noor"),
        turn("new", {300: "nothing"}, "nothing like it", speaker="Noor"),
    ]
    result = result_of(heard / "detector", write_run(tmp_path, traces))
    assert [result[f"seen_{kind}turns"] for kind in ("", "speaker_", "sentence_")] == [0, 1, 1]
    assert "new speakers" in result["notices"][0]
    assert "new sentences" in result["notices"][1]
    own = result_of(heard / "detector", shutil.copytree(heard, tmp_path / "own"))
    assert [own[f"seen_{kind}turns"] for kind in ("", "speaker_", "sentence_")] == [0, 0, 0]


def test_the_card_spells_out_no_name_and_no_sentence(heard):
    written = "".join((heard / "detector" / name).read_text() for name in ("tracekit.json", "README.md")).lower()
    assert "ingrid" not in written
    assert not any(sentence.lower()[:-1] in written for sentence in SENTENCES[:60] if " " in sentence)


@pytest.mark.parametrize("way", ["own run", "another run", "texts only"])
def test_turns_trained_on_through_a_file_are_marked(heard, tmp_path, small_llama, way):
    run = shutil.copytree(heard, tmp_path / "run", ignore=shutil.ignore_patterns("detector"))
    file, home = run / "dataset/test.parquet", run if way == "own run" else tmp_path / "other"
    if way == "texts only":
        pd.read_parquet(file)[["transcript", "label"]].to_csv(file := tmp_path / "rows.csv")
    tracekit.train(file, run=home, base=small_llama, method="probe", inputs="text")
    result = result_of(home / "detector", run, split="test")
    assert result["turns"] >= result["seen_turns"] >= result["turns"] / 2
    assert "flatter" in result["notices"][0]
    tuned_on = len(ids_on(run, "train")) if way == "own run" else 0  # The policy is chosen on its own run's turns.
    assert result_of(home / "detector", run, split="train")["seen_turns"] == tuned_on


def change_weights(folder):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    save_file({name: value * 1.5 for name, value in weights.items()}, folder / "model.safetensors", {"format": "pt"})


def test_an_adapter_refuses_other_base_weights(heard, tmp_path, small_llama):
    from transformers import AutoModelForCausalLM

    base, detector = (
        shutil.copytree(small_llama, tmp_path / "base"),
        shutil.copytree(heard, tmp_path / "run") / "detector",
    )
    edit_json(detector / "adapter_config.json", base_model_name_or_path=str(base))
    (base / "vocab.txt").write_text("Another machine may have fetched more files.")
    tracekit.check(detector=detector)
    change_weights(base)
    for use in (
        lambda: tracekit.score(run=tmp_path / "run"),
        lambda: Endpointer.load(detector),
        lambda: Endpointer.load(detector, base_model=AutoModelForCausalLM.from_pretrained(base)),
    ):
        with pytest.raises(TracekitError, match=r"that the adapter in .* was trained on"):
            use()
    edit_json(detector / "tracekit.json", base_digest=None)  # As in a version 1 card.
    assert Endpointer.load(detector).detector.members[0].config.base_digest is None


def test_an_adapter_loads_its_revision_after_the_repository_has_moved_on(heard, tmp_path, small_llama, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository, old, new = tmp_path / "hub/models--owner--small", "a" * 40, "b" * 40
    for commit in (old, new):
        shutil.copytree(small_llama, repository / "snapshots" / commit)
    change_weights(repository / "snapshots" / new)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(old)
    tracekit.train(heard / "dataset/test.parquet", run=tmp_path / "run", base="owner/small", method="probe")
    before = tracekit.check(run=tmp_path / "run").probability
    (repository / "refs/main").write_text(new)
    assert tracekit.check(run=tmp_path / "run").probability.equals(before)
    assert json.loads((tmp_path / "run/detector/adapter_config.json").read_text())["revision"] == old
    shutil.rmtree(repository / "snapshots" / old)
    with pytest.raises(TracekitError, match=f"owner/small at revision {old}"):
        tracekit.check(run=tmp_path / "run")


@pytest.fixture(scope="module")
def detectors(heard, tmp_path_factory):
    exported = tmp_path_factory.mktemp("exported") / "onnx"
    tracekit.export_onnx(exported, run=heard)
    return {"adapter": heard / "detector", "whole": Path(__file__).parents[1] / "formats/v1/detector", "onnx": exported}


def assert_refused_everywhere(folder, run, tmp_path):
    for use in (
        lambda: tracekit.score(folder, run=run),
        lambda: tracekit.check(detector=folder),
        lambda: tracekit.export_onnx(tmp_path / "out", folder, run=run),
        lambda: tracekit.export_eot_bench(tmp_path / "out.parquet", folder, run=run),
        lambda: Endpointer.load(folder),
    ):
        with pytest.raises(TracekitError, match=folder.name) as raised:
            use()
        assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("adapter", name) for name in ("tracekit.json", "adapter_config.json", "adapter_model.safetensors")),
        *(("adapter", name) for name in ("tokenizer.json", "tokenizer_config.json")),
        *(("whole", name) for name in ("config.json", "model.safetensors")),
        *(("onnx", name) for name in ("model.onnx", "model.onnx.data", "tokenizer.json")),
    ],
)
def test_a_damaged_file_raises_our_error(detectors, tmp_path, kind, name):
    folder, run = (
        shutil.copytree(detectors[kind], tmp_path / "broken"),
        write_run(tmp_path / "run", conversations(2, seed=1)),
    )
    whole = (folder / name).read_bytes()
    for content in (b"", whole[: len(whole) // 2], b"[]", b"\xff\xfe\xfa\x00\x01"):
        (folder / name).write_bytes(content)
        assert_refused_everywhere(folder, run, tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": "many"}, {"max_tokens": 0}, {"answers": ["yes"]}, {"answers": []}, {"seen": {"train": 3}},
        {"seen": {"train": [[]]}}, {"view": "other"}, {"policy": {"threshold": 7}}, {"policy": 0}, {"training": []},
        {"format_version": None}, {"prompt": None},
    ],
)  # fmt: skip
def test_a_card_with_a_wrong_field_raises_our_error(heard, tmp_path, change):
    folder = shutil.copytree(heard / "detector", tmp_path / "broken")
    edit_json(folder / "tracekit.json", **change)
    assert_refused_everywhere(folder, heard, tmp_path)
