"""Every step leaves out the same turns, says so, and keeps them when it is asked to."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import tracekit
from made_up import conversations, oracle, write_run
from tracekit import Run, TracekitError
from tracekit.scoring.seen_turns import TurnKeys
from tracekit.traces import Span

CASES = Path(__file__).with_name("cases")
COUNTS = {"set_aside": {"wordless_end": 3}, "repaired": 2}


def with_sound_after(trace, length_ms):
    start_ms = trace.speech_end_ms + 900
    return replace(trace, speech=(*trace.speech, Span(start_ms, start_ms + length_ms)))


@pytest.fixture
def run(tmp_path):
    traces = conversations(120)
    changed = [with_sound_after(t, ms) for t, ms in zip(traces, (600, 600, 600, 100, 100), strict=False)]
    return write_run(tmp_path / "run", [*changed, *traces[5:]])


def summary(step, *arguments, **options):
    return step(*arguments, **options).attrs["summary"]


def counts(found):
    return {name: found[name] for name in COUNTS}


def test_labels_and_scores_leave_them_out_unless_they_are_kept(run):
    stored, sides = Run(run).table(), []
    pauses = sum(len(trace.pauses) for trace in conversations(120))
    for keep, turns in ((False, 117), (True, 120)):
        rows = tracekit.label(run=run, keep_untrusted=keep, clean_share=0)
        scored = summary(tracekit.score, oracle, run=run, keep_untrusted=keep)
        compared = summary(tracekit.compare, run, run, keep_untrusted=keep)
        assert rows["turn_id"].nunique() == scored["turns"] == compared["turns"] == turns
        page = summary(tracekit.report, run=run)
        assert page["turns"] == turns and ("--keep-untrusted" in page["policies"][0]["command"]) == keep
        for found in (rows.attrs["summary"], scored, compared):
            assert counts(found) == ({"set_aside": {}, "repaired": 0} if keep else COUNTS)
        assert scored["pauses"] == pauses + 5 if keep else scored["pauses"] <= pauses
        assert any("Set aside: 3 turns" in notice for notice in scored["notices"]) != keep
        sides.append(Run(run).splits.read_bytes())
    assert len(set(sides)) == 1 and Run(run).table() == stored


def test_show_lists_them_and_the_commands_take_the_flag(run, cli):
    shown = summary(tracekit.show, run=run)
    assert [turn["id"] for turn in shown["set_aside_turns"]] == ["t000000", "t000001", "t000002"]
    assert shown["repaired_turns"] == ["t000003", "t000004"] and shown["lag"]["last_partial"]["turns"] == 117
    one = summary(tracekit.show, "t000000", run=run)
    assert {row["left_out"] for row in one["partials"]} == {"wordless_end"} and "set aside" in one["notices"][-1]
    assert len(summary(tracekit.show, "t000003", run=run)["blips"]) == 1
    printed = cli("show").stdout
    assert "Set aside: 3 turns" in printed and "t000002" in printed and "t000004" in printed
    assert cli("label", "--keep-untrusted", "--json").json["set_aside"] == {}


def test_a_repaired_turn_is_still_known_to_a_detector_that_saw_it(run):
    recorded, repaired = (Run(run, keep_untrusted=keep).traces()[3:5] for keep in (True, False))
    assert TurnKeys(repaired).transcripts == TurnKeys(recorded).transcripts and repaired != recorded


def test_the_verdict_on_a_dictation_says_how_it_was_cut(tmp_path):
    cut = {"recording": "memo", "cut_by": "--split-at-ms 900"}
    write_run(tmp_path, [replace(trace, speaker=None, dialogue="memo", extra=cut) for trace in conversations(20)])
    verdict = summary(tracekit.score, oracle, run=tmp_path, current="timer,timeout_ms=1000")["verdict"]
    assert "from one recording" in verdict and "cut at silences of 900 ms" in verdict
    assert "cut at silences" in " ".join(summary(tracekit.tune, "word-count", run=tmp_path, model_ms=0)["notices"])


def test_tune_counts_them(run):
    for keep in (False, True):
        tuned = summary(tracekit.tune, "word-count", run=run, keep_untrusted=keep, model_ms=0)
        assert bool(tuned["set_aside"]) != keep


def test_a_score_does_not_outlive_the_checks_it_was_made_with(run):
    tracekit.score("word-count", run=run, keep_untrusted=True)
    tracekit.score("punctuation", run=run, threshold=0.5)
    path = run / "scores/summary.json"
    stored = json.loads(path.read_text())
    assert not any("earlier_score" in result for result in stored["detectors"].values())
    path.write_text(json.dumps(stored | {"checks_version": -1}))
    with pytest.raises(TracekitError, match="tracekit score"):
        tracekit.report(run=run)


@pytest.mark.parametrize(("name", "reason"), [("invented-tail", "invented_phrase"), ("text-restarts", "text_restarts")])
def test_logs_whose_final_cannot_be_trusted(tmp_path, name, reason):
    assert summary(tracekit.import_logs, CASES / f"{name}.csv", run=tmp_path)["set_aside"] == {reason: 1}
    for step in (tracekit.label, lambda **options: tracekit.score("timer", **options)):
        with pytest.raises(TracekitError, match=r"Set aside: 1 turn .* --keep-untrusted"):
            step(run=tmp_path)
    assert len(tracekit.label(run=tmp_path, keep_untrusted=True))
