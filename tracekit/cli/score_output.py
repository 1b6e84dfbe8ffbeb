"""What `score` prints: the answer, the policies, the counts, and the next command."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from tracekit import defaults
from tracekit.cli.output import Summary, percent, say, table

_MAY_FIRE = {"ungated": "any time", "gated": "if quiet"}
_OUT_OF_FOLD = "*"


def _named(summary: Summary) -> dict[str, Summary]:
    return {name: result for name, result in summary["detectors"].items() if not result["is_baseline"]}


def _label(name: str, summary: Summary) -> str:
    """A detector's name for a table. A path is cut to its last two parts, if those tell it from the others."""
    others = {*summary["detectors"], (summary["current"] or {"detector": name})["detector"]} - {name}
    tail = Path(name).parts[-2:]
    is_clear = "+" not in name and all(Path(other).parts[-2:] != tail for other in others)
    return str(Path(*tail)) if is_clear and len(Path(name).parts) > 2 else name


def _tuned_to(budget: float | str) -> str:
    return f"tuned to {float(budget) * 100:.3g}%"


def _policies(summary: Summary, verbose: bool) -> Iterator[tuple[str, str, Summary]]:
    """The rows of the table: a detector, where its policy comes from, and its figures."""
    if current := summary["current"]:
        yield current["detector"], "current", current
    for name, result in summary["detectors"].items():
        budgets, out_of_fold = result["budgets"], result["out_of_fold"]
        if not result["is_baseline"]:
            if summary["is_policy_given"] and result["at_threshold"]:
                yield name, "given", result["at_threshold"]
            if result["saved"]:
                yield name, "saved", result["saved"]
            if result["at_current"]:
                yield name, _tuned_to(current["cutoff_rate"]) + _OUT_OF_FOLD * bool(out_of_fold), result["at_current"]
        for budget in list(budgets or out_of_fold or ())[: None if verbose else 1]:
            if budgets and (verbose or not (out_of_fold and result["saved"])):
                yield name, _tuned_to(budget), budgets[budget]
            if out_of_fold:
                yield name, _tuned_to(budget) + _OUT_OF_FOLD, out_of_fold[budget]


def _waits(policy: Summary) -> str:
    from tracekit.policy import Policy

    return Policy(**policy).describe().removeprefix("always ").removeprefix("waits ").replace(" ms", "")


def _show_policies(summary: Summary, verbose: bool) -> None:
    if not (policies := list(_policies(summary, verbose))):
        return
    say()
    title = "What each policy costs"
    if any(origin.startswith("tuned") for _, origin, _ in policies):
        title += ". A tuned one is chosen anew for each fold of speakers, "
        title += "so its mean wait can differ from the waits shown."
    rows = [
        [
            _label(name, summary),
            origin,
            _waits(figures["policy"]),
            figures["pauses"],
            percent(figures["cutoff_rate"], 1),
            percent(figures["turn_cutoff_rate"], 1),
            figures["latency_ms"],
        ]
        for name, origin, figures in policies
    ]
    columns = ("detector", "policy", "waits, ms", "pauses", "pauses\ncut off", "turns\ncut off", "mean\nwait,\nms")
    table(title, columns, rows, text_columns=3)
    if any(origin.endswith(_OUT_OF_FOLD) for _, origin, _ in policies):
        say(f"{_OUT_OF_FOLD} Out of fold: includes training turns, scored by models that never met them.")


def _show_percentiles(summary: Summary) -> None:
    rows = [
        [
            _label(name, summary),
            origin,
            each["median_latency_ms"],
            each["p90_latency_ms"],
            percent(each["timeout_share"]),
        ]
        for name, origin, each in _policies(summary, verbose=True)
    ]
    if rows:
        columns = ("detector", "policy", "median, ms", "90th percentile, ms", "timed out")
        table("How the waits are spread", columns, rows, text_columns=2)
        say()


def _cut_off(counts: Summary) -> object:
    return f">={counts['interrupted_at_least']}" if "interrupted_at_least" in counts else counts["interrupted"]


def _count_cells(result: Summary, mode: str) -> list[object]:
    """A fire on the right partial while the person was still speaking has a column of its own."""
    counts, cut = _counts(result, mode), result["right_but_interrupted"][mode]
    is_timed = _cut_off(counts) is not None
    return [counts["right"] - cut, cut if is_timed else None, counts["early"], counts["missed"], _cut_off(counts)]


def _counts(result: Summary, mode: str) -> Summary:
    counts: Summary = result["saved_counts" if mode == "saved" else mode]
    return counts


def _mode_in_silences(result: Summary, summary: Summary) -> str:
    """A detector that has a policy of its own is shown under that, unless the user gave another."""
    return "saved" if result["saved_counts"] and not summary["is_policy_given"] else "gated"


_COUNT_COLUMNS = ("right", "right,\nbut\ncut off", "early", "missed", "cut\noff\nin all")


def _show_counts(summary: Summary) -> None:
    rows = []
    for kind, may_fire in _MAY_FIRE.items():
        for name, result in summary["detectors"].items():
            # A detector that only listens is never asked about a partial.
            if not result[kind] or (kind == "ungated" and result["inputs"] == "audio"):
                continue
            mode = _mode_in_silences(result, summary) if kind == "gated" else kind
            threshold = None if name == "timer" else f"{result['threshold']:.3g}"
            if mode == "saved" or (mode == "gated" and "waits" in result["at_threshold"]["policy"]):
                threshold = "saved" if mode == "saved" else "given"
            cells = _count_cells(result, mode)
            rows.append([_label(name, summary), may_fire, threshold, *cells, _counts(result, mode)["latency_ms"]])
    turns = f"{summary['turns']:,} {'' if summary['split'] == 'all' else summary['split'] + ' '}turns"
    say()
    table(
        f"Which partial each detector fires on, in {turns}",
        ("detector", "may fire", "threshold", *_COUNT_COLUMNS, "mean\nwait,\nms"),
        rows,
        text_columns=2,
    )
    if not summary["is_policy_given"] and not any(each["saved"] for each in _named(summary).values()):
        say(f"The threshold of {defaults.THRESHOLD} is a default, and not tuned. --threshold sets another.")


def _show_slices(name: str, summary: Summary) -> None:
    rows = []
    for value, part in summary["slices"].items():
        result = part["detectors"][name]
        tuned: Summary = next(iter((result["budgets"] or {}).values()), {})
        right, _, *others = _count_cells(result, _mode_in_silences(result, summary) if result["gated"] else "ungated")
        rows.append([value, part["turns"], right, *others, *map(tuned.get, ("pauses", "cutoffs", "latency_ms"))])
    counts = ("right,\nnot\ncut off", *_COUNT_COLUMNS[2:])
    columns = (summary["by"], "turns", *counts, "pauses", "tuned:\npauses\ncut off", "tuned:\nmean\nwait, ms")
    say()
    table(f"{_label(name, summary)} by {summary['by']}", columns, rows)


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
        mine = "" if Path(name) == Path(run) / "detector" else f" --detector {shlex.quote(name)}"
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
    for name in _named(summary) if summary["slices"] else ():
        _show_slices(name, summary)
    say()
    if verbose:
        _show_percentiles(summary)
        for name, result in _named(summary).items():
            _show_diagnostics(name, result)
        say(summary["signature"], "dim")
    say(_next_step(summary, run))
