"""Which parts `train` builds, and that the combiner and the policy learn only from held-out answers."""

import random
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import soundfile

import tracekit
from made_up import SENTENCES, conversations, spoken, write_run
from spliced import spliced_turns
from tracekit import Endpointer, TracekitError
from tracekit.detectors.registry import find_detector
from tracekit.scoring.auc import auc
from tracekit.scoring.evaluation import Conditions, Evaluation
from tracekit.storage.splits import split_turns
from tracekit.text import normalize
from tracekit.traces import Clip, Span


@pytest.fixture(scope="module")
def recorded(combined_run):
    return tracekit.Run(combined_run).traces()


def test_an_audio_detector_needs_no_labels(cli, recorded, tmp_path):
    run = write_run(tmp_path / "run", recorded[:40])
    summary = cli("train", "--inputs", "audio", "--json").json
    assert (summary["inputs"], summary["members"], list(summary["modes"])) == ("audio", ["audio"], ["audio", "text"])
    assert not (run / "dataset").exists()
    figures = summary["modes"]["audio"]["out_of_fold"]
    assert figures["latency_ms"] < 0.9 * figures["timer_at_equal_cutoffs_ms"]


@pytest.mark.parametrize(
    ("count", "inputs", "members", "said"),
    [
        (6, None, ["text"], ["no audio model", "no last-words model", "was not tuned"]),
        (14, None, ["text", "audio"], ["is an audio model", "no last-words model", "leaves it out"]),
        (14, "text", ["text"], ["no last-words model"]),
    ],
)
def test_little_data_gives_fewer_parts_and_says_why(
    recorded, small_llama, tmp_path, caplog, count, inputs, members, said
):
    run = write_run(tmp_path / "run", recorded[:count])
    tracekit.label(run=run)
    summary = tracekit.train(run=run, base=small_llama, method="probe", inputs=inputs).attrs["summary"]
    assert summary["members"] == members
    assert [words for words in said if words not in caplog.text + " ".join(summary["reasons"])] == []
    endpointer = Endpointer.load(run / "detector", wait_ms=60_000)
    assert endpointer.feed(np.pad(soundfile.read(recorded[0].audio.path)[0], (0, 90_000))).ended


def test_audio_that_was_asked_for_and_cannot_be_had_is_refused_before_training(recorded, tmp_path):
    run = write_run(tmp_path / "one lacking", [replace(recorded[0], audio=None), *recorded[1:]])
    with pytest.raises(TracekitError, match=f"1 lack them, such as '{recorded[0].id}'"):
        tracekit.train(run=run, inputs="audio")
    with pytest.raises(TracekitError, match="no turn has both a recording"):
        tracekit.train(run=write_run(tmp_path / "none", conversations(30)), inputs="audio")


def test_test_turns_move_no_weight_and_no_policy(recorded, combined_run, small_llama, tmp_path):
    side = split_turns(recorded).side
    tested = [trace for trace in recorded if side[trace.id] == "test"]
    # Each test turn gets another's audio and speech, and says its own sentence from the start.
    others = {
        trace.id: replace(
            trace, audio=other.audio, speech=other.speech[:-1] or other.speech, partials=trace.partials[-1:]
        )
        for trace, other in zip(tested, recorded[::-1], strict=False)
    }
    run = write_run(tmp_path / "run", [others.get(trace.id, trace) for trace in recorded])
    tracekit.label(run=run, within=0)
    tracekit.train(run=run, base=small_llama, learning_rate=3e-3, epochs=1, model_ms=16)
    first, second = (find_detector(str(each / "detector")) for each in (combined_run, run))
    assert len(tested) > 5
    assert (second.modes, second.tuned_on, second.trained_on) == (first.modes, first.tuned_on, first.trained_on)
    for name in ("adapter_model.safetensors", "audio/head.json", "last-words/weights.json", "held-out/audio.parquet"):
        assert (run / "detector" / name).read_bytes() == (combined_run / "detector" / name).read_bytes()


def test_an_audio_model_that_memorises_gets_no_reckless_policy(tmp_path):
    """The recordings are noise. With thousands of features, the head still tells its training silences apart."""
    traces, rng = conversations(90), np.random.default_rng(0)
    for number, trace in enumerate(traces):
        soundfile.write(path := tmp_path / f"{number}.wav", rng.normal(0, 0.05, 16 * 12_000), 16_000)
        # Every silence has 3 s of noise before it, so that not even the length of the audio tells anything.
        speech = ((0, 3100), *((start + 3000, end + 3000) for start, end in trace.speech))
        traces[number] = replace(
            trace, audio=Clip(str(path)), speech=tuple(Span(*span) for span in speech[:1] + speech[2:])
        )
    run = write_run(tmp_path / "run", traces)
    summary = tracekit.train(run=run, inputs="audio", keep_untrusted=True).attrs["summary"]
    (member,) = find_detector(str(run / "detector")).members
    evaluation = Evaluation(tracekit.Run(run, keep_untrusted=True), Conditions())
    held_out, own = evaluation.questions.held_out(member), evaluation.questions.ask(member, evaluation.side != "test")
    is_end, trained = evaluation.timeline.silences.is_end, ~np.isnan(held_out)
    assert auc(own[trained], is_end[trained]) > 0.95
    assert auc(held_out[trained], is_end[trained]) < 0.7
    assert summary["modes"]["audio"]["combiner"]["weights"].get("audio", 0) < 0.5


def test_a_text_model_that_memorises_gets_no_reckless_policy(small_llama, tmp_path):
    """Turns are random words, so a model can know where one ends only by having seen it."""
    rng, vocabulary = random.Random(0), sorted({word for each in SENTENCES[:60] for word in normalize(each).split()})

    def turns(count, prefix):
        sentences = (" ".join(rng.choices(vocabulary, k=rng.randint(2, 9))) for _ in range(count))
        return [spoken(f"{prefix}{n}", each, rng, speaker=f"{prefix}{n % 40}") for n, each in enumerate(sentences)]

    run, new = write_run(tmp_path / "run", turns(160, "a")), write_run(tmp_path / "new", turns(400, "b"))
    tracekit.label(run=run, within=0, clean_share=0)
    with patch("tracekit.training.checkpoints.State.keep_if_best"):  # The last weights are kept, and not the best.
        tracekit.train(run=run, base=small_llama, method="full", learning_rate=3e-3, epochs=12, model_ms=0)
    folder = str(run / "detector")
    memorised = tracekit.score(folder, run=run, split="train").attrs["summary"]["detectors"][folder]
    fresh = tracekit.score(folder, run=new).attrs["summary"]["detectors"][folder]
    assert memorised["auc"] > fresh["auc"]
    assert fresh["saved"]["cutoff_rate"] < 0.09


def test_without_held_out_answers_training_turns_are_left_out_of_tuning(recorded, combined_run, tmp_path):
    folder = shutil.copytree(combined_run / "detector", tmp_path / "detector")
    (folder / "held-out/text.parquet").unlink()
    with pytest.raises(TracekitError, match="not trained on"):
        tracekit.tune(folder, run=combined_run)
    run = write_run(tmp_path / "run", recorded + spliced_turns(tmp_path / "audio", 12, seed=3))
    shutil.copy(combined_run / "splits.parquet", run)
    summary = tracekit.tune(folder, run=run).attrs["summary"]
    side = split_turns(recorded).side
    trained = sum(trace.is_usable and side[trace.id] != "test" for trace in tracekit.Run(combined_run).traces())
    assert 0 < summary["modes"]["text"]["out_of_fold"]["turns"] <= 12
    assert any(f"{trained} turns were left out" in notice for notice in summary["notices"])


def test_training_again_takes_the_fold_models_answers_from_the_cache(small_llama, tmp_path, caplog):
    caplog.set_level("INFO", "tracekit")
    tracekit.label(run=write_run(tmp_path, conversations(30)))
    for _ in range(2):
        tracekit.train(run=tmp_path, base=small_llama, method="probe")
    assert caplog.text.count("Training the fold") == 2
