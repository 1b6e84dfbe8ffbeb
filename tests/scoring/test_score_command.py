"""What `tracekit score` tells a user about their settings, through the command line."""

import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import tracekit
from made_up import conversations, write_run
from tracekit import TracekitError
from tracekit.cli import build_app

ORACLE, NOISE = "made_up:oracle", "made_up:noise"
FUSION = "word-count+punctuation"
TRACES = conversations(300, speakers=10)
PAUSES_MS = [pause.end_ms - pause.start_ms for trace in TRACES for pause in trace.pauses]
CUT_AT_800 = sum(length_ms > 800 for length_ms in PAUSES_MS)


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", TRACES)


@pytest.fixture
def score(run, tmp_path, monkeypatch):
    """Run the command in this process, which is quicker. It returns what was printed, parsed if that is JSON."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(build_app(), ["score", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke


def row(printed, *first_cells):
    """The cells of the first row of a table that starts with those."""
    rows = (re.split(r"\s{2,}", line.strip()) for line in printed.splitlines())
    return next(cells for cells in rows if tuple(cells[: len(first_cells)]) == first_cells)


def test_every_pause_is_used_and_a_clear_win_on_ten_speakers_is_called_one(score):
    summary = score("--detector", ORACLE, "--json")
    assert summary["pauses"] == len(PAUSES_MS) < 600
    for result in summary["detectors"].values():
        assert [each["pauses"] for each in result["budgets"].values()] == [len(PAUSES_MS)] * 2
    assert summary["verdict"].startswith(f"{ORACLE} beats the timer: at equal cut-offs it answers ")
    assert f"{ORACLE} beats the word counter" in summary["verdict"]
    assert f"{len(PAUSES_MS)} pauses of 10 speakers" in summary["verdict"]


def test_one_speakers_result_is_said_to_be_for_that_speaker(score, tmp_path):
    write_run(tmp_path / "one", conversations(200, speakers=1))
    verdict = score("--detector", ORACLE, "--run", "one", "--json")["verdict"]
    assert "beats the timer" in verdict
    assert "the result is for that speaker" in verdict
    assert "that speaker" not in score("--detector", ORACLE, "--json")["verdict"]


def test_where_the_data_cannot_tell_it_says_how_much_more_would(score, tmp_path):
    few = conversations(20)
    write_run(tmp_path / "few", few)
    verdict = score("--detector", ORACLE, "--run", "few", "--json")["verdict"]
    assert "cannot tell" in verdict
    assert f"it would take at least {60 - sum(len(trace.pauses) for trace in few)} more" in verdict
    # The detector is perfect for one of three speakers and knows nothing of the others.
    traces = [t if t.speaker == "s0" else replace(t, partials=()) for t in conversations(120, speakers=3)]
    write_run(tmp_path / "three", traces)
    verdict = score("--detector", ORACLE, "--run", "three", "--current", "timer,timeout_ms=800", "--json")["verdict"]
    assert re.search(r"answers between [\d,]+ ms sooner and [\d,]+ ms later\. The data cannot tell", verdict)
    assert re.search(r"It would take about \d+ more speakers, with [\d,]+ more pauses\.", verdict)


def test_no_difference_is_not_called_0_ms_sooner(score):
    verdict = score("--detector", NOISE, "--json")["verdict"]
    assert f"cannot tell whether {NOISE} beats the timer" in verdict
    assert not re.search(r" 0 ms|\(-", verdict)


def test_the_current_timer_is_spoken_of_first(score):
    summary = score("--detector", ORACLE, "--current", "timer,timeout_ms=800", "--json")
    current, tuned = summary["current"], summary["detectors"][ORACLE]["at_current"]
    assert (current["pauses"], current["cutoffs"], current["latency_ms"]) == (len(PAUSES_MS), CUT_AT_800, 800)
    cut_turns = sum(any(end - start > 800 for start, end in trace.pauses) for trace in TRACES)
    assert summary["verdict"].startswith(f"Your 800 ms timer cuts off 1 turn in {round(len(TRACES) / cut_turns)} (")
    said = re.search(rf"At the same rate, {ORACLE} answers (\d+) ms sooner \((\d+) to (\d+)\)\.", summary["verdict"])
    sooner, low, high = map(int, said.groups())
    assert 0 < low < sooner <= 800 - tuned["latency_ms"] <= high
    assert tuned["cutoff_rate"] <= current["cutoff_rate"] + 0.02
    printed = score("--detector", ORACLE, "--current", " timer , Timeout-MS = 800")
    assert row(printed, "timer", "current")[2:5] == ["800", str(len(PAUSES_MS)), f"{CUT_AT_800 / len(PAUSES_MS):.1%}"]


def test_the_current_setup_may_be_a_plugin_with_a_policy(score):
    setup = f"{NOISE},threshold=0.9,delay_ms=400,timeout_ms=1200"
    summary = score("--detector", ORACLE, "--current", setup, "--json")
    alone = score("--detector", NOISE, "--threshold", 0.9, "--delay-ms", 400, "--timeout-ms", 1200, "--json")
    assert alone["detectors"][NOISE]["at_threshold"].items() <= summary["current"].items()
    assert summary["verdict"].startswith(f"Your present set-up ({NOISE}, which waits 400 ms above 0.9, else 1200 ms)")


def test_the_current_setup_may_be_a_folder_and_is_measured_on_turns_that_are_new_to_it(score, run, tmp_path):
    tracekit.tune(FUSION, run=run, output=tmp_path / "last,week")
    saved = score("--detector", "last,week", "--json")["detectors"]["last,week"]["saved"]
    summary = score("--detector", ORACLE, "--current", "last,week", "--json")
    assert saved.items() <= summary["current"].items()
    assert summary["detectors"][ORACLE]["at_current"]["versus"]["current"]["pauses"] == saved["pauses"] < len(PAUSES_MS)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("timer", "how long your timer waits"),
        ("timer,800", "how long your timer waits"),
        ("timeout_ms=800", "must start with a detector"),
        ("", "must start with a detector"),
        ("timer,timeout=800", "no setting 'timeout'"),
        ("timer,timeout_ms=0.8", "timeout_ms cannot be '0.8'"),
        ("timer,timeout_ms=-5", "timeout_ms cannot be '-5'"),
        ("punctuation,threshold=nan", "threshold cannot be 'nan'"),
        ("timr,timeout_ms=800", "No detector 'timr'"),
    ],
)
def test_a_mistake_in_the_current_setup_is_named(score, setup, message):
    with pytest.raises(TracekitError, match=message):
        score("--detector", "timer", "--current", setup)


def test_two_named_detectors_get_a_paired_interval(score):
    detectors = score("--detector", ORACLE, "--detector", NOISE, "--json")["detectors"]
    good, bad = (detectors[a]["budgets"]["0.05"]["versus"][b] for a, b in ((ORACLE, NOISE), (NOISE, ORACLE)))
    assert (good["standing"], bad["standing"]) == ("better", "worse")
    for key in ("latency_interval_ms", "latency_at_equal_cutoffs_interval_ms"):
        assert good[key] == [-bound for bound in reversed(bad[key])]
    assert f"{ORACLE} beats {NOISE}" in detectors[ORACLE]["verdict"]
    assert f"{NOISE} is slower than {ORACLE}" in detectors[NOISE]["verdict"]


def test_the_budget_takes_any_share(score):
    latencies = []
    for budget in (0, 0.025, 0.3, 1):
        summary = score("--detector", ORACLE, "--budget", budget, "--json")
        budgets = summary["detectors"][ORACLE]["budgets"]
        assert list(budgets) == [str(float(budget)), "0.05", "0.1"]
        assert f"Tuned to a budget of {budget * 100:g}%" in summary["verdict"]
        assert budgets[str(float(budget))]["cutoff_rate"] <= budget + 0.015
        latencies.append(budgets[str(float(budget))]["latency_ms"])
    assert latencies[0] > latencies[1] >= latencies[2] > latencies[3] == pytest.approx(200, abs=20)
    for budget in (5, -0.1, "nan"):
        with pytest.raises(TracekitError, match="between 0 and 1"):
            score("--detector", "timer", "--budget", budget)


def test_the_given_policy_is_shown_and_judged(score):
    arguments, rate = ("--detector", "timer", "--timeout-ms", 800), f"{CUT_AT_800 / len(PAUSES_MS):.1%}"
    judged = f"with the given policy (always waits 800 ms), timer cuts off {CUT_AT_800} of {len(PAUSES_MS)} pauses"
    failed = score(*arguments, "--fail-above-cutoffs", 0.05, code=1)
    assert failed.startswith(f"Failed: {judged} ({rate}), above the limit of 5%.\n")
    assert row(failed, "timer", "given")[2:5] == ["800", str(len(PAUSES_MS)), rate]
    passed = score(*arguments, "--fail-above-cutoffs", 0.5, "--fail-above-latency-ms", 800).splitlines()
    assert passed[0] == f"Passed: {judged} ({rate}), within the limit of 50%."
    assert passed[1].endswith("answers in 800 ms over 300 turns, within the limit of 800 ms.")
    summary = score(*arguments, "--fail-above-cutoffs", 0.5, "--fail-above-latency-ms", 799, "--json", code=1)
    assert [outcome["passed"] for outcome in summary["gate"]] == [True, False]
    assert summary["gate_failures"] == [summary["gate"][1]["message"]]


def test_a_given_graded_policy_is_shown_and_judged(score):
    arguments = ("--detector", ORACLE, "--waits", "0.05:1500,0.95:300", "--fail-above-latency-ms", 300)
    printed = score(*arguments, code=1)
    assert printed.startswith("Failed: with the given policy (waits 300 to 1500 ms)")
    assert row(printed, ORACLE, "given")[2] == "300 to 1500"
    assert row(printed, ORACLE, "if quiet")[2] == "given"


def test_without_a_given_policy_the_gate_judges_the_saved_one_or_else_the_tuned_one(score, run):
    printed = score("--detector", "timer", "--fail-above-latency-ms", 100, code=1)
    assert printed.startswith("Failed: with policies tuned by folds to a budget of 5%, timer answers in")
    assert "above the limit of 100 ms" in printed
    tracekit.tune(FUSION, run=run)
    summary = score("--fail-above-latency-ms", 5000, "--json")
    (outcome,) = summary["gate"]
    assert outcome["message"].startswith("Passed: with its saved policy")
    assert outcome["value"] == summary["detectors"]["run/detector"]["saved"]["latency_ms"]


def test_the_answer_comes_first_then_two_tables_then_the_next_command(score):
    printed = score("--detector", ORACLE)
    lines = printed.splitlines()
    marks = [f"{ORACLE} beats the timer", "What each policy costs", "Which partial each detector", "To train a"]
    places = [next(n for n, line in enumerate(lines) if line.startswith(mark)) for mark in marks]
    assert places == sorted(places)
    assert (places[0], places[-1]) == (0, len(lines) - 1)
    assert lines[-1].endswith("tracekit label && tracekit train")
    assert len(lines) < 32
    assert row(printed, "detector", "may fire")[2] == "threshold"
    verbose = score("--detector", ORACLE, "--verbose")
    for diagnostic in ("AUC", "90th percentile", "best threshold", "tuned to 10%", "|recognizer:scripted|"):
        assert diagnostic in verbose
        assert diagnostic not in printed


def test_a_fire_that_cuts_the_speaker_off_is_not_printed_as_right(score):
    # The word counter fires on the sixth word, which is often within two words of the end but before it.
    counts = score("--detector", "word-count", "--json")["detectors"]["word-count"]["ungated"]
    turns = pd.read_parquet("run/scores/turns.parquet").query("detector == 'word-count' and mode == 'ungated'")
    cut_off = len(turns.query("outcome == 'right' and latency_ms < 0"))
    assert cut_off > 20
    cells = row(score("--detector", "word-count"), "word-count", "any time")
    assert cells[3:5] == [str(counts["right"] - cut_off), str(cut_off)]


def test_the_tables_fit_an_80_column_terminal(score, run, monkeypatch):
    tracekit.tune(FUSION, run=run)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    printed = score("--run", run, "--current", "timer,timeout_ms=800", "--by", "length", "--verbose")
    assert "\x1b[" in printed
    printed = re.sub(r"\x1b\[[\d;]*m", "", printed)
    assert all(len(line) <= 80 for line in printed.splitlines() if "  " in line or "─" in line)
    assert row(printed, "run/detector", "if quiet")[2] == "saved"
    assert row(printed, "detector", "may fire")[2:] == [
        "threshold",
        "right",
        "cut off",
        "early",
        "missed",
        "in all",
        "ms",
    ]
    assert row(printed, "punctuation", "tuned to 10%") and row(printed, "8-15 words")


def key_paths(value, path=()):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(key_paths(item, (*path, key)) for key, item in items))


def test_the_json_keeps_the_keys_of_version_1(score, run):
    tracekit.tune("word-count", run=run, output="saved")
    summary = score("--detector", "saved", "--by", "room", "--json")
    released = Path(__file__).with_name("version_1_keys.txt").read_text().split()
    assert set(released) <= {"/".join(path) for path in key_paths(summary)}


def test_checking_one_policy_keeps_the_other_scores(score, run):
    def stored():
        summary = json.loads((run / "scores/summary.json").read_text())
        rows = (pd.read_parquet(run / f"scores/{name}.parquet") for name in ("turns", "probabilities", "ungated"))
        return summary["detectors"], [each[each.detector == ORACLE].to_csv(index=False) for each in rows]

    first, (before, tables) = score("--detector", ORACLE, "--json"), stored()
    for check in (("--timeout-ms", 800), ("--fail-above-cutoffs", 0.5)):
        assert ORACLE not in score("--detector", "timer", *check)
        after, kept_tables = stored()
        assert after[ORACLE].pop("earlier_score")["signature"] == first["signature"]
        assert (after[ORACLE], kept_tables) == (before[ORACLE], tables)
    write_run(run, [replace(TRACES[0], id="new")])
    score("--detector", "timer", "--timeout-ms", 800)
    assert ORACLE not in stored()[0]  # Its figures were for other traces.


def test_a_score_that_counted_written_words_is_not_mixed_into_a_new_one(score, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "formats/v1", tmp_path / "old")
    score("--run", old, "--detector", "timer", "--timeout-ms", 800)
    assert "v1/detector" not in json.loads((old / "scores/summary.json").read_text())["detectors"]
    assert "v1/detector" not in set(pd.read_parquet(old / "scores/turns.parquet").detector)


def test_a_fusions_figures_do_not_depend_on_what_is_scored_beside_it(score, run):
    tracekit.tune("punctuation", run=run, output="saved")
    alone, beside = (
        score(*others, "--detector", FUSION, "--json")["detectors"][FUSION]
        for others in ((), ("--detector", ORACLE, "--detector", "saved", "--detector", f"{NOISE}+word-count"))
    )
    for result in (alone, beside):
        del result["verdict"]
        for tuned in result["budgets"].values():
            tuned["versus"] = {name: tuned["versus"][name] for name in ("timer", "word-count")}
    assert alone == beside
