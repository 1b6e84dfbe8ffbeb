from typing import Annotated

from typer import Exit, Option

import tracekit
from tracekit import defaults
from tracekit.cli import options
from tracekit.cli.output import Summary, percent, present, say, table

COUNTS = ("right", "early", "missed", "interrupted", "latency_ms")


def _interrupted(counts: Summary) -> object:
    return f">={counts['interrupted_at_least']}" if "interrupted_at_least" in counts else counts.get("interrupted")


def _counts(result: Summary, mode: str) -> list[object]:
    counts = result[mode] or {}
    return [_interrupted(counts) if key == "interrupted" else counts.get(key) for key in COUNTS]


def _show_counts(summary: Summary) -> None:
    pauses = "" if summary["pauses"] is None else f", {summary['pauses']} pauses"
    rows = [
        [name, mode, f"{result['threshold']:.3g}", *_counts(result, mode)]
        for mode in ("ungated", "gated")
        for name, result in summary["detectors"].items()
    ]
    title = f"{summary['turns']} turns ({summary['split']}){pauses}. Latency is the mean of turns not interrupted."
    table(title, ("detector", "", "above", *COUNTS[:-1], "latency ms"), rows, text_columns=2)


def _show_budgets(summary: Summary) -> None:
    budgets = {name: result["budgets"] for name, result in summary["detectors"].items()}
    rows = []
    for budget in budgets["timer"]:
        for name, results in budgets.items():
            result, policy = results[budget], results[budget]["policy"]
            fires = f"{policy['threshold']:.2g}/{policy['delay_ms']}/" if policy["threshold"] < 1 else ""
            rows.append([
                name, percent(float(budget)), f"{fires}{policy['timeout_ms']}",
                percent(result["cutoff_rate"], 1), percent(result["turn_cutoff_rate"], 1),
                *(result[f"{kind}latency_ms"] for kind in ("", "median_", "p90_")), percent(result["timeout_share"]),
            ])  # fmt: skip
    title = f"Policies chosen on validation turns, on {result['turns']} test turns with {result['pauses']} pauses"
    table(
        title,
        (
            "detector",
            "budget",
            "above/delay\n/timeout",
            "cut\npauses",
            "cut\nturns",
            "mean\nms",
            "50%\nms",
            "90%\nms",
            "timed\nout",
        ),
        rows,
    )


def _show_details(name: str, result: Summary, is_sweep: bool) -> None:
    facts = []
    if result["auc"] is not None:
        equal = "" if result["auc_equal_words"] is None else f" ({result['auc_equal_words']:.2f} at equal word count)"
        facts.append(f"AUC {result['auc']:.2f}{equal}")
    if is_sweep and (best := result["most_right"]):
        interrupted = "" if _interrupted(best) is None else f", {_interrupted(best)} interrupted"
        facts.append(
            f"most right above {best['threshold']:.3g}: {best['right']} of {best['turns']} test turns{interrupted}"
        )
    if facts:
        say(f"{name}: {'; '.join(facts)}.")
    say(result["verdict"], "bold")


def _show_slices(summary: Summary, asked: list[str]) -> None:
    mode, rows = "ungated" if summary["pauses"] is None else "gated", []
    for value, part in summary["slices"].items():
        for name in asked:
            result = part["detectors"][name]
            tuned: Summary = next(iter((result["budgets"] or {}).values()), {})
            rows.append(
                [
                    value,
                    name,
                    part["turns"],
                    *_counts(result, mode),
                    tuned.get("cutoffs"),
                    tuned.get("pauses"),
                    tuned.get("latency_ms"),
                ]
            )
    columns = (summary["by"], "detector", "turns", "right", "early", "miss", "intr.", "ms", "cut", "of", "ms")
    table(f"By {summary['by']}: {mode} counts, then the 5% policy on test turns", columns, rows, text_columns=2)


def show_score(summary: Summary) -> None:
    asked = [name for name, result in summary["detectors"].items() if "verdict" in result]
    is_sweep = summary["settings"]["threshold"] is None
    _show_counts(summary)
    if is_sweep and summary["detectors"]["timer"]["budgets"]:
        _show_budgets(summary)
    if summary["slices"]:
        _show_slices(summary, asked)
    for name in asked:
        _show_details(name, summary["detectors"][name], is_sweep)
    for line in (*summary["notices"], *summary["gate_failures"]):
        say(line, "yellow")
    say(summary["signature"], "dim")


def command(
    detector: options.Detectors = None,
    run: options.RunFolder = defaults.RUN,
    threshold: Annotated[float | None, Option(help="Count at this threshold. Without it, policies are chosen.")] = None,
    split: options.Split = None,
    view: options.View = None,
    within: Annotated[int, Option(help="Words from the final that count as right.")] = defaults.WITHIN,
    delay_ms: Annotated[int, Option(help="The quiet that the gated counts wait for.")] = defaults.DELAY_MS,
    timeout_ms: Annotated[int, Option(help="The quiet that ends a turn where nothing fired.")] = defaults.TIMEOUT_MS,
    asr_latency_ms: options.AsrLatency = 0,
    poll_ms: options.Poll = 0,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Slice by language, speaker, length or a corpus column.")
    ] = None,
    fail_above_cutoffs: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 above this share of pauses.")
    ] = None,
    fail_above_latency_ms: Annotated[float | None, Option(help="Exit with 1 above this mean latency.")] = None,
    recipe: options.Recipe = None,
    prompt: options.Prompt = None,
    answers: options.Answers = None,
    keep_punctuation: options.KeepPunctuation = False,
    cache: Annotated[bool, Option(help="Reuse probabilities from earlier scores.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Score when detectors would end each turn, beside three trivial baselines."""
    summary = tracekit.score(**options.api_arguments(locals())).attrs["summary"]
    present(summary, as_json, show_score)
    if summary["gate_failures"]:
        raise Exit(1)
