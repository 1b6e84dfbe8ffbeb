"""How policies and their costs are printed, by `score`, `train`, `tune` and `export`."""

from tracekit.cli.output import Summary, percent, say, table
from tracekit.util.wording import counted


def describe(policy: Summary) -> str:
    from tracekit.policy import Policy

    return Policy(**policy).describe()


def say_written(path: str, previous: str | None) -> None:
    say(f"Wrote {path}." + (f" The previous detector is now {previous}." if previous else ""))


def show_tuning(summary: Summary) -> None:
    """The policy for each set of inputs of a detector that was just saved."""
    tuned = {inputs: mode for inputs, mode in summary["modes"].items() if mode["out_of_fold"]}
    if not tuned:
        say(f"The policy {describe(summary['policy'])}.")
        return
    rows = [
        (
            inputs,
            describe(mode["policy"]),
            percent(figures["cutoff_rate"], 1),
            figures["latency_ms"],
            figures["timer_at_equal_cutoffs_ms"],
        )
        for inputs, mode in tuned.items()
        for figures in [mode["out_of_fold"]]
    ]
    rows += [
        (f"{inputs} ({language})", describe(policy), None, None, None)
        for inputs, mode in tuned.items()
        for language, policy in mode["policy_by_language"].items()
    ]
    pauses = tuned[summary["inputs"]]["out_of_fold"]["pauses"]
    budget = f"{summary['budget'] * 100:.3g}%"
    table(
        f"Policies for a budget of {budget}, with out-of-fold figures on {counted(pauses, 'pause')}",
        ("app gives", "policy", "pauses\ncut off", "mean\nwait, ms", "timer with as many\ncut-offs, ms"),
        rows,
        text_columns=2,
    )
