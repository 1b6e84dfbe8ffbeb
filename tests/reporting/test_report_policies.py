"""The page tells the truth about each kind of score, and each of its commands gives its figures again."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import tracekit
from made_up import conversations, write_run
from report_runs import COUNTS, PLUGIN, embedded, import_untimed, plain_turns, spoken
from tracekit import plots
from tracekit.cli import build_app
from tracekit.traces import Span

# In `scores-1`, release 0.1.0 scored PLUGIN on `plain_turns(80)`. Unlike `v1`, it has budgets. Never regenerate it.
FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uneven_rule.py").write_text(PLUGIN)


def reported(run):
    """The policies on a run's page, and the words that the page shows before any script runs."""
    summary = tracekit.report(run=run).attrs["summary"]
    body = Path(summary["path"]).read_text("utf-8").split("<body>")[1].split("<script")[0]
    return summary["policies"], " ".join(re.sub("<[^>]+>", " ", body).split())


def titled(policies, title):
    (policy,) = (policy for policy in policies if policy["title"] == title)
    return policy


def assert_reproduced(policy, run, capsys, name=None):
    """The policy's command gives its figures again, for the detector `name` or else the first."""
    arguments = shlex.split(policy["command"])[1:]
    build_app()([*arguments, "--json"], standalone_mode=False)
    summary = json.loads(capsys.readouterr().out)
    result = summary["detectors"][name := name or next(iter(summary["detectors"]))]
    if "--budget" not in arguments and "--current" not in arguments:
        counts, figures = ("saved_counts", "saved") if policy["title"] == "Saved" else (policy["mode"], "at_threshold")
        assert result[counts] == {key: policy[key] for key in COUNTS if key in policy}
        figures = result[figures]
    else:  # A budget's counts are only in the stored table.
        if policy["title"] == "Current":
            name, mode, figures = summary["current"]["detector"], "current", summary["current"]
        elif policy["title"] == "Your rate":
            mode, figures = str(summary["current"]["cutoff_rate"]), result["at_current"]
        else:
            figures = result["budgets"][mode := arguments[arguments.index("--budget") + 1]]
        rows = pd.read_parquet(run / "scores/turns.parquet")
        rows = rows[rows.detector == name]
        rows = rows[(rows["mode"] == mode) & rows.id.isin(rows.id[rows["mode"] == "ungated"])]
        counts = {outcome: (rows.outcome == outcome).sum() for outcome in ("right", "early", "missed")}
        assert (counts | {"interrupted": (rows.latency_ms < 0).sum()}).items() <= policy.items()
    if policy["mode"] == "gated":
        assert (figures["cutoff_rate"], figures["latency_ms"]) == (policy["cutoff_rate"], policy["wait_ms"])
        assert figures["policy"].items() <= policy.items()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"split": "train", "within": 0, "asr_latency_ms": 130, "poll_ms": 250, "threshold": 0.7},
        {"model_ms": 90, "inputs": "text", "budget": 0.025, "waits": [(0.1, 1900), (0.9, 250)], "delay_ms": 400},
    ],
    ids=["defaults", "late-and-polled", "graded-and-slow"],
)
def test_each_command_reproduces_its_counts(tmp_path, capsys, settings):
    untimed = replace(spoken("untimed", "no pause times for this one"), speech=None)
    run = write_run(tmp_path / "my run", [*plain_turns(80), untimed])
    tracekit.score("uneven_rule:detect", run=run, **settings)
    policies, _ = reported(run)

    titles = {"As scored", "5% budget", "10% budget", "Hindsight 0%", "Ungated"}
    assert len({policy["title"] for policy in policies}) == len(policies)
    assert {policy["title"] for policy in policies} >= titles | ({"2.5% budget"} if "budget" in settings else set())
    assert len({policy["interrupted"] for policy in policies}) > 3
    for policy in policies:
        assert_reproduced(policy, run, capsys)


def test_commands_of_the_second_detector_the_current_set_up_and_a_baseline(tmp_path, capsys):
    run = write_run(tmp_path / "run", plain_turns(60))
    tracekit.score(["punctuation", "uneven_rule:detect"], run=run, current="word-count,threshold=0.4,timeout_ms=900")
    pages = tracekit.report(run=run).attrs["summary"]["detectors"]
    for name, title in [
        ("uneven_rule:detect", "Your rate"),
        ("uneven_rule:detect", "Hindsight 20%"),
        ("your set-up", "Current"),
        ("timer", "10% budget"),
    ]:
        assert_reproduced(titled(pages[name], title), run, capsys)


@pytest.mark.parametrize("keep_untrusted", [False, True])
def test_page_says_how_many_turns_were_set_aside_and_why(tmp_path, capsys, keep_untrusted):
    # speech  ######..........######     The second sound brings no word.
    hum = replace(spoken("hum", "turn off the lights"), speech=(Span(0, 1200), Span(2500, 3200)))
    run = write_run(tmp_path / "run", [*plain_turns(12), hum])
    tracekit.score("word-count", run=run, keep_untrusted=keep_untrusted)
    policies, text = reported(run)
    said = [words in text for words in ("1 of them cannot be trusted", "1 where the last sound added no word")]
    assert said == [not keep_untrusted] * 2
    assert len(embedded(run / "report.html", "data")["turns"]) == 12 + keep_untrusted
    assert_reproduced(titled(policies, "As scored"), run, capsys)


def test_saved_detector_with_a_policy_for_each_language(tmp_path, capsys):
    traces = [replace(trace, language=("en", "de")[n % 2]) for n, trace in enumerate(conversations(200))]
    run = write_run(tmp_path / "run", traces)
    tracekit.tune("word-count+punctuation", run=run, by="language", asr_latency_ms=300)
    tracekit.score(run=run, split="all", asr_latency_ms=0)  # Its commands must not fall back on the saved 300 ms.
    policies, text = reported(run)
    assert "Some turns were ended by its other policies" in text
    assert "ungated_track" in embedded(run / "report.html", "data")["detectors"][0]
    assert any("--waits" in policy["command"] for policy in policies)
    for policy in policies:
        assert_reproduced(policy, run, capsys)


@pytest.mark.parametrize("is_resplit", [False, True], ids=["own-splits", "seen-turns-in-test"])
def test_trained_detector_opens_with_its_own_policy(trained_run, tmp_path, capsys, is_resplit):
    run = shutil.copytree(trained_run, tmp_path / "run")
    if is_resplit:  # Other speakers divide the same turns in another way.
        (run / "splits.parquet").unlink()
        write_run(run, [replace(t, speaker=t.id) for t in tracekit.Run(run).traces()])
    tracekit.score(run=run)
    summary = tracekit.report(run=run).attrs["summary"]
    page = Path(summary["path"]).read_text("utf-8")
    assert tmp_path.name not in page and re.search(r"checked>\s*<b>Saved", page)

    (policy,) = (policy for policy in summary["policies"] if policy["title"] == "Saved")
    assert ("--split test" in policy["command"]) != is_resplit
    assert_reproduced(titled(summary["detectors"]["word-count"], "As scored"), run, capsys, "word-count")
    assert_reproduced(policy, run, capsys)


def test_out_of_fold_figures_and_the_current_set_up_are_named(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    summary = tracekit.score(run=run, current="timer,timeout_ms=800").attrs["summary"]
    result, text = next(iter(summary["detectors"].values())), reported(run)[1]
    for name, figures in [
        ("timer current", summary["current"]),
        ("detector tuned to that rate, out of fold", result["at_current"]),
        ("detector out of fold", result["out_of_fold"]["0.05"]),
        ("detector new turns only", result["budgets"]["0.05"]),
    ]:
        cells = f"{name} {figures['pauses']:,} {figures['cutoff_rate']:.1%} {figures['latency_ms']:,}"
        assert cells in text.replace("*", "")
    budget, wider = result["budgets"]["0.05"], result["out_of_fold"]["0.05"]
    assert f"{budget['pauses']} pauses in {budget['turns']} turns that the detector was not trained on" in text
    assert f"out of fold, it cuts off {wider['cutoff_rate']:.1%} of {wider['pauses']} pauses" in text


@pytest.mark.parametrize("is_timed", [True, False])
def test_timer_has_no_threshold(tmp_path, capsys, is_timed):
    run = (write_run if is_timed else import_untimed)(tmp_path / "run", plain_turns(30))
    tracekit.score("timer", run=run, timeout_ms=800)
    policies, text = reported(run)
    assert "after 800 ms of silence, whatever was said" in text
    assert {each["threshold"] for each in embedded(run / "report.html", "data")["detectors"][0]["policies"]} == {None}
    assert "no threshold matters" in plots.thresholds(run)._repr_svg_()
    assert_reproduced(titled(policies, "As scored"), run, capsys)


def test_earlier_score_stays_on_the_page_and_names_no_folder(tmp_path, capsys):
    run = write_run(tmp_path / "run", plain_turns(80))
    other = write_run(tmp_path / "other", conversations(40))
    for name in ("old", "live"):
        tracekit.tune("punctuation", run=other, output=tmp_path / "private" / name)
    tracekit.score(tmp_path / "private/old", run=run, split="all", budget=0.2, current=str(tmp_path / "private/live"))
    tracekit.score("word-count", run=run, split="test", threshold=0.3, within=1)
    policies, text = reported(run)
    assert "old is from an earlier score of 80 turns" in text and "old (earlier)" in text
    assert "20% budget" in text and "present set-up (live," in text
    assert "private" not in re.sub(r"--(detector|current) \./private", "", text) and tmp_path.name not in text
    latest, earlier, *_ = embedded(run / "report.html", "data")["detectors"]
    assert len(latest["policies"][0]["order"]) < len(earlier["policies"][0]["order"]) == 80
    of_earlier = tracekit.report(run=run).attrs["summary"]["detectors"]["old"]
    for title in ("Saved", "Your rate", "Hindsight 0%"):
        assert_reproduced(titled(of_earlier, title), run, capsys)
    assert_reproduced(titled(policies, "As scored"), run, capsys)


@pytest.mark.parametrize("name", ["v1", "scores-1"])
def test_version_1_scores_give_a_page_plots_and_a_timeline(tmp_path, name):
    run = shutil.copytree(FORMATS / name, tmp_path / "run")
    result = next(iter(json.loads((run / "scores/summary.json").read_text())["detectors"].values()))
    policies, text = reported(run)
    assert result["gated"].items() <= titled(policies, "As scored").items()
    assert result["ungated"].items() <= titled(policies, "Ungated").items()
    assert result["verdict"] in text and "folds" not in text
    assert len(plots.tradeoff(run).axes[0].lines) == (5 if result["curve"] else 0)  # With the budget's line.
    assert len(plots.thresholds(run).axes[0].collections) == 3
    shown = tracekit.show(pd.read_parquet(run / "scores/turns.parquet").id[0], run=run)
    assert shown.probability.notna().any() and shown.attrs["summary"]["fires"]


def test_version_1_budgets_keep_their_meaning(tmp_path, capsys):
    run = shutil.copytree(FORMATS / "scores-1", tmp_path / "run")
    policies, text = reported(run)
    assert "Chosen on validation turns" in text
    assert "uneven_rule:detect test turns" in text and "Score again to get a recommendation" in text
    assert_reproduced(titled(policies, "5% budget"), run, capsys)
