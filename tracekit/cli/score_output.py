"""What `score` prints: the answer, the policies, the counts, and the next command."""

import shlex
from collections.abc import Iterator

from tracekit import defaults
from tracekit.cli.output import Summary, percent, say, table
from tracekit.cli.policies import describe

_ASKED = {"ungated": "on any partial", "gated": "in silences"}


def _named(summary: Summary) -> dict[str, Summary]:
    return {name: result for name, result in summary["detectors"].items() if not result["is_baseline"]}


def _policies(summary: Summary, verbose: bool) -> Iterator[tuple[str, str, Summary]]:
    """The rows of the table: a detector, where its policy comes from, and its figures."""
    if current := summary["current"]:
        yield current["detector"], "current", current
    for name, result in summary["detectors"].items():
        if not result["is_baseline"]:
            if summary["is_policy_given"] and result["at_threshold"]:
                yield name, "given", result["at_threshold"]
            if result["saved"]:
                yield name, "saved", result["saved"]
            if result["at_current"]:
                yield (
                    name,
                    "tuned to current" + (", out of fold" if result["out_of_fold"] else ""),
                    result["at_current"],
                )
        for budget in list(result["budgets"] or result["out_of_fold"] or ())[: None if verbose else 1]:
            if result["budgets"] and (verbose or not (result["out_of_fold"] and result["saved"])):
                yield name, f"tuned to {float(budget) * 100:.3g}%", result["budgets"][budget]
            if result["out_of_fold"]:
                yield name, f"tuned to {float(budget) * 100:.3g}%, out of fold", result["out_of_fold"][budget]


def _show_policies(summary: Summary, verbose: bool) -> None:
    extra = {"median\nwait, ms": "median_latency_ms", "90th pct.\nwait, ms": "p90_latency_ms"} if verbose else {}
    rows = [
        [
            name,
            origin,
            describe(figures["policy"]),
            figures["pauses"],
            percent(figures["cutoff_rate"], 1),
            percent(figures["turn_cutoff_rate"], 1),
            figures["latency_ms"],
            *(figures[key] for key in extra.values()),
            *([percent(figures["timeout_share"])] if verbose else []),
        ]
        for name, origin, figures in _policies(summary, verbose)
    ]
    if rows:
        columns = ["detector", "policy", "", "pauses", "pauses\ncut off", "turns\ncut off", "mean\nwait, ms", *extra]
        say()
        table("What each policy costs", columns + (["timed\nout"] if verbose else []), rows, text_columns=3)


def _cut_off(counts: Summary) -> object:
    return f">={counts['interrupted_at_least']}" if "interrupted_at_least" in counts else counts["interrupted"]


def _count_cells(result: Summary, mode: str) -> list[object]:
    """A fire on the right partial while the person was still speaking has a column of its own."""
    counts, cut = result[mode], result["right_but_interrupted"][mode]
    is_timed = _cut_off(counts) is not None
    return [counts["right"] - cut, cut if is_timed else None, counts["early"], counts["missed"], _cut_off(counts)]


_COUNT_COLUMNS = ("right", "right words,\nbut cut off", "early", "missed", "cut off\nin all")


def _show_counts(summary: Summary) -> None:
    rows = [
        [name, asked, f"{result['threshold']:.3g}", *_count_cells(result, mode), result[mode]["latency_ms"]]
        for mode, asked in _ASKED.items()
        for name, result in summary["detectors"].items()
        if result[mode]
    ]
    turns = f"{summary['turns']:,} {'' if summary['split'] == 'all' else summary['split'] + ' '}turns"
    say()
    table(
        f"Which partial each detector fires on, in {turns}",
        ("detector", "may fire", "threshold", *_COUNT_COLUMNS, "mean\nwait, ms"),
        rows,
        text_columns=2,
    )


def _show_slices(summary: Summary) -> None:
    rows = []
    for value, part in summary["slices"].items():
        for name in _named(summary):
            result = part["detectors"][name]
            tuned: Summary = next(iter((result["budgets"] or {}).values()), {})
            cells = _count_cells(result, "gated" if result["gated"] else "ungated")
            rows.append([value, name, part["turns"], *cells, *map(tuned.get, ("pauses", "cutoffs", "latency_ms"))])
    columns = (summary["by"], "detector", "turns", *_COUNT_COLUMNS, "pauses", "tuned:\ncut off", "tuned:\nwait, ms")
    say()
    table(f"By {summary['by']}", columns, rows, text_columns=2)


def _show_diagnostics(name: str, result: Summary) -> None:
    if result["auc"] is not None:
        equal = (
            "" if result["auc_equal_words"] is None else f", and {result['auc_equal_words']:.2f} at equal word count"
        )
        say(f"{name} tells ends from pauses with an AUC of {result['auc']:.2f}{equal}.")
    if best := result["most_right"]:
        cut = "" if _cut_off(best) is None else f", with {_cut_off(best)} cut off"
        say(
            f"Its best threshold for firing on the right partial is {best['threshold']:.3g} "
            f"({best['right']} of {best['turns']} test turns{cut})."
        )


def _next_step(summary: Summary, run: str) -> str:
    where = "" if run == defaults.RUN else f" --run {shlex.quote(run)}"
    name, result = next(iter(_named(summary).items()))
    if summary["pauses"] is None:
        return "To measure cut-offs, import the logs with their recordings: tracekit import LOGS --corpus RECORDINGS"
    if result["saved"] and not summary["current"]:
        mine = "" if summary["own_detector"] and name.endswith("detector") else f" --detector {shlex.quote(name)}"
        return f"To compare with your own timer: tracekit score{where}{mine} --current timer,timeout_ms=800"
    if result["saved"] or summary["own_detector"]:
        return f"To listen to the cut-offs: tracekit report{where}"
    return f"To train a detector on these turns: tracekit label{where} && tracekit train{where}"


def show_score(summary: Summary, verbose: bool = False, run: str = defaults.RUN) -> None:
    for outcome in summary["gate"]:
        say(outcome["message"], "bold green" if outcome["passed"] else "bold red")
    for result in _named(summary).values():
        say(result["verdict"], "bold")
    for notice in summary["notices"]:
        say(notice, "yellow")
    _show_policies(summary, verbose)
    _show_counts(summary)
    if summary["slices"]:
        _show_slices(summary)
    say()
    if verbose:
        for name, result in _named(summary).items():
            _show_diagnostics(name, result)
        say(summary["signature"], "dim")
    say(_next_step(summary, run))
