"""The report as one HTML file that asks the network for nothing."""

import base64
import gzip
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tracekit import plots
from tracekit.policy import Policy
from tracekit.reporting.charts import COLOUR, COLOURS, Chart, inline_svg
from tracekit.reporting.choices import Choice
from tracekit.reporting.corpus_notices import corpus_notices
from tracekit.reporting.naming import without_paths
from tracekit.reporting.results import Results
from tracekit.reporting.templates import ASSETS, render
from tracekit.storage.dataset import dataset_header

PLAIN_DATA_BYTES = 1_000_000  # Up to here a sender can read, in any editor, what the page gives away.


def _embedded(data: Mapping[str, Any]) -> str:
    """JSON, or gzipped JSON in base64. Neither holds a "<", so no text can end the element around it."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    if len(encoded := text.encode()) <= PLAIN_DATA_BYTES:
        return text.replace("<", "\\u003c")
    return base64.b64encode(gzip.compress(encoded, 6, mtime=0)).decode()


def _tradeoff(summary: Mapping[str, Any], choices: Sequence[Choice]) -> Chart:
    """With a ring for each choice, of which the page shows the chosen one."""
    chart = plots.tradeoff(summary)
    axes = chart.axes[0]
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]
    for index, choice in enumerate(choices):
        if choice.figures and choice.figures["pauses"] and choice.figures["latency_ms"] is not None:
            # A policy far from the curves is an arrow at the edge, as making room for it would flatten them.
            rate, latency_ms = choice.figures["cutoff_rate"], choice.figures["latency_ms"]
            marker = "^" if latency_ms > top else ">" if rate > right else "o"
            (ring,) = axes.plot(min(rate, right), min(latency_ms, top), marker, scalex=False, scaley=False)
            ring.set(ms=11, mew=2, mfc="none", color=COLOUR["accent"], clip_on=False, gid=f"ring-{index}")
    return chart


def page_html(
    results: Results,
    choices: Sequence[Choice],
    opening: int,
    command: Callable[[Policy], str],
    data: Mapping[str, Any],
    sounds: Mapping[int, Any],
) -> str:
    made_by, traces, view = results.run.header(), results.all_traces, results.settings["view"]
    summary = without_paths(results.summary, made_by["settings"].get("model"))
    dataset = dataset_header(results.run)
    is_stale = dataset is not None and dataset["traces"] != summary["traces"]
    labelled = {} if dataset is None or is_stale else dataset["settings"]
    pauses = [len(trace.pauses) for trace in traces if trace.speech is not None]
    charts = {
        "tradeoff": _tradeoff(summary, choices),
        **{mode: plots.thresholds(results, mode=mode) for mode in results.modes},
        "lag": plots.lag(traces, view=view),
        "lag_counts": plots.lag_counts(traces, view=view),
        "labels": plots.labels(
            traces,
            withins=sorted({*range(5), labelled.get("within", 0)}),
            view=labelled.get("view", view),
            keep_punctuation=labelled.get("keep_punctuation", False),
        ),
    }
    script = (ASSETS / "explorer.js").read_text(encoding="utf-8")
    return render(
        "page.html",
        name=results.run.folder.resolve().name,
        recognizer=made_by["recognizer"],
        all_turns=len(traces),
        summary=summary,
        detector=next(iter(summary["detectors"])),
        notices=[*summary["notices"], *corpus_notices(traces, sum(pauses) if pauses else None)],
        audit=dataset["audit"] if dataset and labelled else None,
        is_stale=is_stale,
        modes=results.modes,
        choices=choices,
        opening=opening,
        command=command,
        charts={name: inline_svg(chart) for name, chart in charts.items()},
        colours=COLOURS,
        recordings=len(sounds),
        data=_embedded(data),
        sounds=json.dumps(sounds, separators=(",", ":")),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
