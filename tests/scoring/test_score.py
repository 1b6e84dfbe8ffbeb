import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tracekit
from made_up import conversations, noise, oracle, turn, write_run
from tracekit import TracekitError


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("big"), conversations(900, speakers=60))


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", conversations(60))


def test_a_good_detector_beats_the_timer_and_noise_does_not(big):
    summary = tracekit.score([oracle, noise], run=big).attrs["summary"]
    assert list(summary["detectors"]) == ["oracle", "noise", "timer", "punctuation", "word-count"]
    assert "oracle beats the timer" in summary["verdict"]
    assert "oracle beats the word counter" in summary["verdict"]
    good, bad, timer = (summary["detectors"][name] for name in ("oracle", "noise", "timer"))
    assert bad["budgets"]["0.05"]["versus"]["timer"]["standing"] != "better"
    assert good["auc"] > 0.75 > 0.6 > bad["auc"]
    for budget, result in good["budgets"].items():
        assert result["cutoff_rate"] <= float(budget) + 0.01  # The budget holds on average, not in every sample.
        low, high = result["versus"]["timer"]["latency_interval_ms"]
        assert low - 1 <= result["latency_ms"] - timer["budgets"][budget]["latency_ms"] <= high + 1 < 0
    assert good["most_right"]["right"] >= 0.9 * good["most_right"]["turns"]


def bench_by_the_book(rows):
    """eot-bench's definitions, written out plainly on the exported file."""
    spans = [
        (part.label.iloc[0], part.silence_dur.to_numpy(), part.p_eot.to_numpy())
        for _, part in rows.groupby(["id", "span_index"])
    ]
    spans = [span for span in spans if span[0] == "eot" or 0.2 - 1e-9 <= span[1].max() <= 5 + 1e-9]
    is_end, length = np.array([s[0] == "eot" for s in spans]), np.array([s[1].max() for s in spans])
    points = []
    for threshold in np.arange(101) / 100:
        fire = np.array([min(times[scores > threshold], default=np.inf) for _, times, scores in spans])
        for delay in np.arange(2, 11) / 10:
            for timeout in np.arange(2, 8) / 2:
                wait = np.minimum(np.maximum(delay, fire), timeout)
                points.append((np.mean(length[~is_end] > wait[~is_end] + 1e-9), wait[is_end].mean() * 1000))
    return {f"latency_ms_at_{n}": min(ms for rate, ms in points if rate <= n / 100) for n in (5, 10)} | {
        f"cutoff_rate_at_{n}": min(rate for rate, ms in points if ms <= n + 1e-6) for n in (300, 600)
    }


def test_eot_bench_figures_follow_from_the_exported_file(run, tmp_path):
    figures = tracekit.score(noise, run=run).attrs["summary"]["detectors"]["noise"]["eot_bench"]
    tracekit.export_eot_bench(tmp_path / "p.parquet", noise, run=run)
    rows = pd.read_parquet(tmp_path / "p.parquet")
    assert list(rows.columns) == ["id", "language", "span_index", "timestamp", "silence_dur", "p_eot", "label"]
    assert figures == pytest.approx(bench_by_the_book(rows), rel=1e-3)


def test_the_benchmarks_own_spans_are_kept(tmp_path):
    spans = [{"start_ms": 500, "end_ms": 750, "label": "hold"}, {"start_ms": 1000, "end_ms": 1200, "label": "eot"}]
    trace = turn(
        "t", {600: "a", 1100: "a b"}, "a b", [(0, 500), (750, 1000)], extra={"silence_spans": json.dumps(spans)}
    )
    rows = tracekit.export_eot_bench(tmp_path / "p.parquet", "word-count", run=write_run(tmp_path, [trace]))
    assert list(rows.silence_dur) == [0, 0.1, 0.2, 0.25, 0, 0.1, 0.2]
    assert list(rows.p_eot) == [0, 0.04, 0.04, 0.04, 0.04, 0.08, 0.08]


def test_unknown_times_give_null_and_not_zero(tmp_path):
    run = write_run(tmp_path, [replace(t, speech=None, speech_end_ms=None) for t in conversations(30)])
    summary = tracekit.score(oracle, run=run).attrs["summary"]
    result = summary["detectors"]["oracle"]
    assert result["ungated"]["right"] == 30
    assert (
        result["ungated"]["interrupted"]
        is result["gated"]
        is result["budgets"]
        is result["eot_bench"]
        is summary["pauses"]
        is None
    )
    assert "cut-offs cannot be measured" in summary["verdict"]
    with pytest.raises(TracekitError, match="cannot be checked"):
        tracekit.score(oracle, run=run, fail_above_cutoffs=0.1)


@pytest.mark.parametrize("traces", [[turn("t", {}, "", [(0, 500)])], [turn("t", {300: "..."}, "hi")], conversations(9)])
def test_tiny_runs_are_counted_and_not_tuned(tmp_path, traces):
    summary = tracekit.score(oracle, run=write_run(tmp_path, [*traces, turn("quiet", {}, "", [])])).attrs["summary"]
    assert (summary["turns"], summary["no_speech"]) == (len(traces), 1)
    assert summary["detectors"]["oracle"]["budgets"] is None
    assert tracekit.show(run=tmp_path).attrs["summary"]["turns"] == len(traces) + 1


def test_a_fusion_on_a_tiny_run_says_why_it_cannot_be_fitted(tmp_path):
    with pytest.raises(TracekitError, match="cannot be fitted: under 10 turns"):
        tracekit.score("word-count+punctuation", run=write_run(tmp_path, conversations(5)))


def test_turns_without_pauses_are_said_to_have_none(tmp_path):
    run = write_run(tmp_path, [turn(f"t{n}", {300: "yes"}, "yes", [(0, 400)]) for n in range(30)])
    verdict = tracekit.score("timer", run=run).attrs["summary"]["verdict"]
    assert verdict.startswith("The data cannot tell how long to wait: these turns have no pauses")


def test_a_few_pauses_never_choose_a_reckless_policy(tmp_path):
    traces = [turn(f"t{n}", {300: "a", 900: "a b c"}, "a b c", [(0, 400), (610, 800)]) for n in range(20)]
    summary = tracekit.score("word-count", run=write_run(tmp_path, traces)).attrs["summary"]
    assert summary["detectors"]["word-count"]["budgets"]["0.05"]["policy"]["timeout_ms"] >= 1500
    assert "too few pauses to judge" in summary["verdict"]


def test_slices_add_up(run):
    for by in ("length", "speaker", "Room"):
        summary = tracekit.score(oracle, run=run, by=by).attrs["summary"]
        parts = [part["detectors"]["oracle"]["gated"]["right"] for part in summary["slices"].values()]
        assert len(parts) > 1
        assert sum(parts) == summary["detectors"]["oracle"]["gated"]["right"]
    with pytest.raises(TracekitError, match="room"):
        tracekit.score(oracle, run=run, by="mood")


def test_late_partials_cost_latency(run):
    now, late = (
        tracekit.score(oracle, run=run, asr_latency_ms=ms).loc["oracle", "ungated_latency_ms"] for ms in (0, 250)
    )
    assert late == now + 250


@pytest.mark.parametrize("answer", [float("nan"), 1.5, -0.1, "high", None])
def test_a_bad_probability_names_the_detector(run, answer):
    def broken(moments):
        return [answer] * len(moments)

    with pytest.raises(TracekitError, match="detector broken returned"):
        tracekit.score(broken, run=run)


def test_a_fusion_is_counted_on_test_turns(big):
    frame = tracekit.score(["word-count+punctuation", "word-count"], run=big)
    assert frame.attrs["summary"]["split"] == "test"
    assert frame.loc["word-count+punctuation", "auc"] > frame.loc["word-count", "auc"]
    seen = tracekit.score("word-count+punctuation", run=big, split="all").attrs["summary"]
    assert seen["detectors"]["word-count+punctuation"]["seen_turns"] == seen["turns"] - frame.attrs["summary"]["turns"]


def test_a_trained_detector_is_the_default_and_is_scored_on_test_turns(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "moved")
    summary = tracekit.score(run=run).attrs["summary"]
    name, result = next(iter(summary["detectors"].items()))
    assert (name, summary["split"], result["seen_turns"]) == (str(run / "detector"), "test", 0)
    assert result["saved"]["policy"] == result["budgets"]["0.05"]["policy"]
    assert sum(result["saved_counts"][kind] for kind in ("right", "early", "missed")) == summary["turns"]
    every_pause = sum(len(trace.pauses) for trace in tracekit.Run(run).traces())
    assert result["saved"]["pauses"] <= result["budgets"]["0.05"]["pauses"] < every_pause
    assert result["out_of_fold"]["0.05"]["pauses"] == every_pause
    assert "out-of-fold figures from training" in summary["verdict"]
    assert summary["verdict"].count(name) == 1
    assert "flatter" in tracekit.score(run=run, split="all").attrs["summary"]["notices"][0]


def test_show_has_the_fire_until_the_traces_change(cli, run):
    cli("label")
    cli("score", "--detector", "punctuation")
    timeline = cli("show", "t000003").stdout
    assert all(mark in timeline for mark in ("end of speech", ">> gated", " finished", "unfinished"))
    write_run(run, [turn("new", {300: "[red]hi\x1b[0m"}, "hi")])
    timeline = cli("show", "new").stdout
    assert "[red]hi" in timeline
    assert "\x1b" not in timeline
    assert "Run `tracekit score` again" in timeline
    assert "Run `tracekit label` again" in cli("train", code=1).stderr


def test_compare_counts_differences(tmp_path):
    a = turn("t", {300: "a b", 600: "a b c d"}, "a b c d e f", reference="a b c d e x")
    b = turn("t", {300: "A, b.", 600: "a x c"}, "a b c d e f")
    summary = tracekit.compare(write_run(tmp_path / "a", [a]), write_run(tmp_path / "b", [b])).attrs["summary"]
    assert (summary["same_words"], summary["word_error"], summary["labels_differ"]) == (0.5, 2 / 6, 0.5)
    assert (summary["a"]["erasure"], summary["b"]["erasure"], summary["a"]["final_word_error"]) == (0, 3 / 6, 1 / 6)


def test_unknown_pauses_give_a_lower_bound_and_not_zero(cli, tmp_path):
    # speech  ####..........####    The log of the second turn tells only where it ends.
    timed = turn("timed", {300: "a", 1800: "a b"}, "a b", [(0, 400), (1400, 1800)], speaker="timed")
    run = write_run(tmp_path / "run", [timed, replace(timed, id="logged", speech=None, speaker="logged")])
    summary = tracekit.score("timer", run=run, timeout_ms=800, by="speaker").attrs["summary"]
    counts = summary["detectors"]["timer"]["ungated"]
    assert (counts["interrupted"], counts["interrupted_at_least"]) == (None, 1)
    assert summary["slices"]["timed"]["detectors"]["timer"]["ungated"]["interrupted"] == 1
    assert summary["slices"]["logged"]["detectors"]["timer"]["gated"] is None
    shown = cli("score", "--detector", "timer", "--timeout-ms", 800, "--by", "speaker").stdout
    assert ">=1" in shown
    assert "lower bounds" in " ".join(shown.split())
    tracekit.report(run=run)
    assert ">≥1</td>" in (run / "report.html").read_text(encoding="utf-8")


def without_end(trace):
    """The turn as a row of eot-bench whose recording stops after a hold of one second."""
    holds = [*trace.gaps, (trace.speech_end_ms, trace.speech_end_ms + 1000)]
    spans = [{"start_ms": start, "end_ms": end, "label": "hold"} for start, end in holds]
    return replace(trace, extra={"silence_spans": json.dumps(spans)})


def test_a_turn_without_an_end_gives_its_holds_and_nothing_else(cli, tmp_path):
    ended = turn("ended", {300: "a b"}, "a b", [(0, 400)])
    run = write_run(tmp_path / "run", [ended, without_end(turn("held", {300: "so I"}, "so I", [(0, 400)]))])
    summary = tracekit.score("timer", run=run, timeout_ms=800).attrs["summary"]
    result = summary["detectors"]["timer"]
    for mode in ("ungated", "gated"):
        assert result[mode] == {"right": 0, "early": 0, "missed": 1, "interrupted": 0, "latency_ms": 800}
    figures = result["at_threshold"]
    assert [figures[name] for name in ("pauses", "cutoffs", "turn_cutoff_rate", "latency_ms")] == [1, 1, 0.5, 800]
    assert result["eot_bench"]["latency_ms_at_5"] == 1000
    assert summary["notices"][0].startswith("1 of the counted turns stop in a pause")
    assert pd.read_parquet(run / "scores/turns.parquet").query("id == 'held'").outcome.isna().all()
    assert "missed" not in cli("show", "held").stdout
    tracekit.report(run=run)
    for rule in ("distance", "speech-end"):
        rows = tracekit.label(run=run, rule=rule)
        assert set(rows.label[rows.turn_id == "held"]) == {0}


@pytest.mark.parametrize("every", [1, 4])
def test_policies_and_the_benchmark_count_the_holds_of_turns_without_an_end(tmp_path, every):
    traces = conversations(120)
    run = write_run(tmp_path / "run", [t if n % every else without_end(t) for n, t in enumerate(traces)])
    summary = tracekit.score(noise, run=run).attrs["summary"]
    result = summary["detectors"]["noise"]
    assert summary["pauses"] == sum(len(t.pauses) for t in traces) + 120 // every
    assert sum(result["gated"][name] for name in ("right", "early", "missed")) == 120 - 120 // every
    if every == 1:
        assert result["budgets"] is result["eot_bench"] is result["curve"] is result["most_right"] is None
    else:
        rows = tracekit.export_eot_bench(tmp_path / "p.parquet", noise, run=run)
        assert result["eot_bench"] == pytest.approx(bench_by_the_book(rows), rel=1e-3)
    tracekit.report(run=run)
