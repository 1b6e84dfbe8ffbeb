"""Labels on partials whose spelling differs from their final's. The tables in `cases/` are model-written."""

import shutil
from pathlib import Path

import pytest

import tracekit
from made_up import turn, write_run
from tracekit.spoken import DISTANCE_VERSION
from tracekit.storage.dataset import OLD_DATASET_NOTICE, read_dataset
from tracekit.storage.scores import OLD_SCORE_NOTICE, StoredScores

TESTS = Path(__file__).parents[1]


def labelled_partials(run):
    rows = tracekit.label(run=run, clean_share=0)
    assert list(rows.label) == list(rows.distance <= 2)
    return rows


@pytest.mark.parametrize(
    ("case", "distances"),
    [
        ("digit-run", [9, 8, 6, 4, 2, 0]),
        ("number-spelled-then-digits", [4, 3, 2, 1, 0]),
        ("sound-tag", [2, 0, 0]),
        ("russian-yo", [3, 0]),
        ("turkish-i", [7, 0]),
    ],
)
def test_imported_partials(tmp_path, case, distances):
    tracekit.import_logs(TESTS / f"labelling/cases/{case}.csv", run=tmp_path)
    assert list(labelled_partials(tmp_path).distance) == distances


def test_a_phone_number_is_unfinished_with_four_digits_to_come(tmp_path):
    tracekit.replay(TESTS.parent / "corpora/audio/turn-05.opus", run=tmp_path, language="en", step_ms=1500, workers=1)
    rows = labelled_partials(tmp_path)
    assert (rows.transcript.iloc[0], rows.label.iloc[0], rows.label.iloc[-1]) == ("it's 417", 0, 1)


@pytest.mark.parametrize(("name", "language"), [("chinese-script-flip", "zh"), ("thai-no-positive", "th")])
def test_an_unspaced_sentence_is_done_when_it_has_been_said(tmp_path, data, name, language):
    tracekit.replay(data.parent / f"cases/speech/{name}.mp3", run=tmp_path, language=language, step_ms=1500, workers=1)
    rows = labelled_partials(tmp_path)
    assert rows.label.iloc[-1] == 1
    assert language == "th" or rows.label.iloc[0] == 1  # That partial is in Traditional characters.


def test_a_dictation_is_done_despite_revisions_long_before_its_end(tmp_path, data):
    said = (data / "long/dictation-script.txt").read_text(encoding="utf-8").split()
    heard = ["um" if index % 40 == 5 and index < len(said) - 20 else word for index, word in enumerate(said)]
    partials = {300 * count: " ".join(heard[:count]) for count in [*range(1, len(said) - 6, 25), len(said)]}
    rows = labelled_partials(write_run(tmp_path, [turn("dictation", partials, " ".join(said))]))
    assert list(rows.label) == [0] * (len(rows) - 1) + [1]


def test_lag_counts_and_word_error_use_the_same_distance(tmp_path):
    def run(name, partials, final):
        spoken = turn("t", partials, final, [(0, 2000)], language="en", reference="room fourteen oh eight please")
        return write_run(tmp_path / name, [spoken])

    spelled = run("spelled", {500: "Room.", 1900: "room one four zero eight"}, "Room 1408. (beep)")
    digits = run("digits", {500: "Room.", 1900: "room 1408"}, "room one four oh eight")
    shown = tracekit.show(run=spelled).attrs["summary"]
    assert shown["lag"]["speech_end"]["equal_share"] == 1
    assert (shown["stability"]["final_word_error"], shown["stability"]["partial_latency_ms"]) == (1 / 5, -100)
    compared = tracekit.compare(spelled, digits).attrs["summary"]
    assert (compared["word_error"], compared["same_words"], compared["same_finals"]) == (0, 1, 1)
    score = tracekit.score("punctuation", run=spelled, threshold=0.5).attrs["summary"]
    assert score["detectors"]["punctuation"]["ungated"]["early"] == 1  # It fires on "Room.", four words early.


def test_results_of_an_earlier_definition_open_but_are_not_taken_for_new(tmp_path):
    run = tracekit.Run(shutil.copytree(TESTS / "formats/v1", tmp_path / "run"))
    assert read_dataset(run)[0]["train"]
    assert {OLD_DATASET_NOTICE, OLD_SCORE_NOTICE} <= set(tracekit.show(run=run.folder).attrs["summary"]["notices"])
    earlier = StoredScores(run).detector
    tracekit.label(run=run.folder)
    tracekit.score("punctuation", run=run.folder, threshold=0.5)
    assert not {OLD_DATASET_NOTICE, OLD_SCORE_NOTICE} & set(tracekit.show(run=run.folder).attrs["summary"]["notices"])
    assert earlier not in StoredScores(run).summary["detectors"]
    assert f"|distance:{DISTANCE_VERSION}|" in StoredScores(run).summary["signature"]
