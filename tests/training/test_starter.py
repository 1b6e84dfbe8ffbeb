"""The packaged turns, and the detector that `train` makes from them when there are no traces."""

import random
from collections import Counter

import pytest

import tracekit
from made_up import conversations, turn, write_run
from tracekit import Message, Run, TracekitError
from tracekit.labelling.clean_text import packaged_turns
from tracekit.models.prompts import YES_NO_PROMPT, digits_at_end, fill
from tracekit.training.examples import from_clean_text, from_run
from tracekit.training.row_choice import WEIGHT_IN_PASSING


def test_no_packaged_turn_is_labelled_both_ways_and_short_answers_are_finished():
    rows = from_clean_text([], False, 0).rows["train"]
    assert max(Counter((row.transcript, row.agent) for row in rows).values()) == 1
    assert sum(bool(row.label and row.agent) for row in rows) > 3000
    assert 0.45 < sum(row.label for row in rows) / len(rows) < 0.55
    for texts, label in ((("no", "yep", "that's all"), 1), (("hold on a second", "let me check", "um"), 0)):
        for text in texts:
            assert {row.label for row in rows if row.transcript == text} == {label}


def test_a_packaged_sentence_is_not_cut_where_it_could_end():
    (sentence,) = [each for each in packaged_turns() if each.whole.transcript.startswith("turn the heating down")]
    cuts = {sentence.whole.raw_transcript[:end] for end in sentence.cuts}
    assert "Turn the heating down before" in cuts
    assert "Turn the heating down" not in cuts


def test_the_default_prompt_has_the_end_of_the_question_and_the_count_of_digits():
    assert fill(YES_NO_PROMPT, "book a table") == "Has the speaker finished? Answer yes or no.\nSpeaker: book a table"
    prompt = fill(YES_NO_PROMPT, "it's 415 555", "Welcome. " * 100 + "Your number?")
    assert prompt.endswith(" Your number?\nSpeaker: it's 415 555 #6")
    assert len(prompt) < 200


def test_digits_count_the_same_however_they_are_written():
    rng = random.Random(0)
    ways = {"0": "oh", "7": "seven", "12": "twelve", "41": "forty one", "55": "double five", "888": "triple eight"}
    for _ in range(200):
        groups = rng.choices(list(ways), k=rng.randint(0, 8))
        said = [rng.choice([group, ways[group]]) for group in groups]
        assert digits_at_end(" ".join(["2 of them are", *said])) == len("".join(groups))
    assert digits_at_end("twenty twenty") == digits_at_end("nineteen eighty five") == 4


def test_what_a_text_meant_in_a_silence_counts_most(tmp_path):
    partials = {300: "Yeah.", 600: "Yes I would", 900: "Yes I would like a", 2100: "Yes I would like a large"}
    run = write_run(tmp_path, [turn("a", partials, "Yes I would like a large latte.", [(0, 1000), (1800, 2200)])])
    stored = tracekit.label(run=run).query("source == 'partial'")
    assert list(stored.label) == [0, 0, 1, 1]
    learnt = {(row.transcript, row.source): (row.label, row.weight) for row in from_run(Run(run)).rows["train"]}
    assert learnt["yes i would", "partial"] == (0, WEIGHT_IN_PASSING)
    assert learnt["yes i would like a large", "partial"] == (1, 1)
    assert ("yes i would like a", "partial") not in learnt
    assert ("yeah", "partial") not in learnt
    assert learnt["yeah", "clean"] == (1, 1)


@pytest.mark.parametrize("ends_a_turn, labels", [(False, {1}), (True, {0, 1})])
def test_a_pause_after_no_counts_only_where_recorded_turns_also_end_on_it(tmp_path, ends_a_turn, labels):
    final = "No I would rather have the soup."
    turns = [turn("a", {300: "No.", 2100: final}, final, [(0, 400), (1200, 2200)], speaker="one")]
    if ends_a_turn:
        turns.append(turn("b", {300: "No."}, "No.", [(0, 400)], speaker="one"))
    run = write_run(tmp_path, turns)
    tracekit.label(run=run)
    rows = from_run(Run(run)).rows["train"]
    assert {row.label for row in rows if (row.transcript, row.agent) == ("no", "")} == labels


def test_with_no_traces_train_makes_a_starter_that_can_be_loaded_and_then_tuned(cli, small_llama, tmp_path):
    (tmp_path / "ours.txt").write_text("Zebras graze quietly.\n")
    printed = cli("train", "--base", small_llama, "--method", "probe", "--clean", "ours.txt").stdout
    assert "This is a start" in printed and "\n  1. Add" in printed
    assert "tracekit tune" in printed
    run = tmp_path / "run"
    endpointer = tracekit.Endpointer.load(run / "detector")
    assert endpointer.policy.delay_ms >= 700
    endpointer.reset([Message("assistant", "Anything else?")])
    assert not endpointer.update(0, "No.", True).ended
    assert any(endpointer.update(time_ms, "No.", False).ended for time_ms in range(100, 2800, 100))
    assert tracekit.check(run=run).attrs["summary"]["kinds"]["number cut"]["cases"] > 20

    write_run(run, conversations(120))
    assert tracekit.score(run=run).attrs["summary"]["detectors"][str(run / "detector")]["saved"]
    assert tracekit.tune(run=run, model_ms=16).attrs["summary"]["modes"]["text"]["combiner"]
    with pytest.raises(TracekitError, match="tracekit label --clean"):
        tracekit.train(run=run, clean=tmp_path / "ours.txt")
