import json

import pytest

import tracekit
from made_up import turn, write_run
from report_runs import plain_turns, spoken
from tracekit.cli import build_app
from tracekit.scoring.intervals import FEWEST_PAUSES

ENDLESS = turn(
    "endless",
    {300: "one two"},
    "one two",
    [(0, 400)],
    extra={"silence_spans": json.dumps([{"start_ms": 400, "end_ms": 1400, "label": "hold"}])},
)


@pytest.mark.parametrize(
    ("trace", "ending"),
    [
        # speech  ######......######     The word counter fires 200 ms into the pause.
        (spoken("close", "one two", 400), "gated cuts the speaker off near the last word"),
        (spoken("far", "one two three four five six seven eight", 400), "gated cuts the speaker off early"),
        (ENDLESS, "gated cuts the speaker off"),
        (spoken("whole", "one two three"), "gated fires: right"),
    ],
    ids=["close", "far", "endless", "whole"],
)
def test_a_cut_off_never_reads_as_a_success(tmp_path, capsys, trace, ending):
    run = write_run(tmp_path / "run", [*plain_turns(20), trace])
    tracekit.score("word-count", run=run, threshold=0.01, budget=0.025)
    build_app()(["show", trace.id, "--run", str(run)], standalone_mode=False)
    fires = [line.partition(">> ")[2].strip() for line in capsys.readouterr().out.splitlines() if ">> " in line]
    assert ending in fires
    assert not [fire for fire in fires if "cuts" in fire and "right" in fire]
    assert any(fire.startswith("2.5% policy") for fire in fires) or not trace.has_end


def test_turn_outside_the_split_says_so_although_the_budgets_cover_it(tmp_path):
    run = write_run(tmp_path / "run", plain_turns(40))
    tracekit.score("word-count", run=run, split="test")
    shown = (tracekit.show(trace.id, run=run).attrs["summary"] for trace in plain_turns(40))
    outside = next(summary for summary in shown if summary["notices"])
    assert outside["notices"] == ["This turn is not in the scored split (test)."]
    assert {fire["mode"] for fire in outside["fires"]} == {"0.05", "0.1"}


@pytest.mark.parametrize("pauses", [FEWEST_PAUSES - 1, FEWEST_PAUSES])
def test_every_pause_counts_toward_enough_pauses(tmp_path, pauses):
    run = write_run(tmp_path / "run", [spoken(str(n), "one two", 400) for n in range(pauses)])
    notices = tracekit.show(run=run).attrs["summary"]["notices"]
    assert any(notice.startswith("Few pauses") for notice in notices) == (pauses < FEWEST_PAUSES)


def test_a_timeline_shows_only_the_end_of_a_long_partial(cli, tmp_path):
    text = " ".join(f"word{number}" for number in range(100))
    write_run(tmp_path / "run", [turn("long", {300: text}, "Done.")])
    shown = cli("show", "long").stdout
    assert "word99" in shown and "word0 " not in shown
    assert tracekit.show("long", run=tmp_path / "run").text[0] == text
