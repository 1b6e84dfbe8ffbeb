"""The report as one HTML file that asks the network for nothing."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tracekit.reporting import partial_plots
from tracekit.reporting.charts import COLOUR, COLOURS, Chart, inline_svg
from tracekit.reporting.comparison import tuned_rows
from tracekit.reporting.corpus_notices import corpus_notices
from tracekit.reporting.embedded_audio import EmbeddedAudio
from tracekit.reporting.explorer import page_data
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.page_policies import PageDetector
from tracekit.reporting.recommendation import Recommendation
from tracekit.reporting.score_plots import threshold_chart, tradeoff
from tracekit.reporting.templates import ASSETS, render
from tracekit.storage.dataset import dataset_header

SCRIPTS = ("turn.js", "player.js", "explorer.js")
PLAIN_DATA_BYTES = 1_000_000  # Data up to this size is not compressed, so a sender can check it in any editor.


def _embedded(data: Mapping[str, Any]) -> str:
    """JSON, or gzipped JSON in base64. Neither holds a "<", so no text can end the element around it."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    if len(encoded := text.encode()) <= PLAIN_DATA_BYTES:
        return text.replace("<", "\\u003c")
    return base64.b64encode(gzip.compress(encoded, 6, mtime=0)).decode()


def _tradeoff(score: LastScore, detectors: Sequence[PageDetector]) -> Chart:
    """The trade-off plot with a ring for each policy. The page shows only the ring of the chosen one."""
    chart = tradeoff(score.shareable)
    axes = chart.axes[0]
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]
    for number, detector in enumerate(detectors):
        for index, metrics in enumerate(shown.metrics for shown in detector.policies):
            if metrics and metrics.cutoff_rate is not None and metrics.latency_ms is not None:
                # A policy far from the budget is an arrow at the edge, as making room for it would flatten the curves.
                rate, latency_ms = metrics.cutoff_rate, metrics.latency_ms
                marker = "^" if latency_ms > top else ">" if rate > right else "o"
                (ring,) = axes.plot(min(rate, right), min(latency_ms, top), marker, scalex=False, scaley=False)
                ring.set(ms=11, mew=2, mfc="none", color=COLOUR["accent"], clip_on=False, gid=f"ring-{number}-{index}")
    return chart


def _partial_charts(score: LastScore, labelled: Mapping[str, Any]) -> dict[str, Chart]:
    """The plots of the whole run. `labelled` has the settings of its dataset, if it has one."""
    traces, view = score.all_traces, score.summary["settings"]["view"]
    return {
        "lag": partial_plots.lag(traces, view=view),
        "lag_counts": partial_plots.lag_counts(traces, view=view),
        "labels": partial_plots.labels(
            traces,
            withins=sorted({*range(5), labelled.get("within", 0)}),
            view=labelled.get("view", view),
            keep_punctuation=labelled.get("keep_punctuation", False),
        ),
    }


def page_html(
    score: LastScore,
    answer: Recommendation,
    detectors: Sequence[PageDetector],
    opening: PageDetector,
    recordings: Mapping[int, EmbeddedAudio],
) -> str:
    """The whole page.

    Args:
        score: The score that it shows.
        answer: What it says first.
        detectors: The detectors that the reader can choose from.
        opening: The one that is chosen at first.
        recordings: The audio, by the index of its turn.
    """
    traces, summary, dataset = score.all_traces, score.shareable, dataset_header(score.run)
    is_stale = dataset is not None and dataset["traces"] != summary["traces"]
    labelled = {} if dataset is None or is_stale else dataset["settings"]
    trusted = [trace for trace in traces if not trace.set_aside]
    pauses = [len(trace.pauses) for trace in trusted if trace.speech is not None]
    charts = {"tradeoff": _tradeoff(score, detectors), **_partial_charts(score, labelled)}
    for number, detector in enumerate(detectors):
        for mode in detector.scored.modes if detector.has_probabilities else ():
            charts[f"{mode}-{number}"] = threshold_chart(detector.scored, mode)
    script = "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    return render(
        "page.html",
        name=score.run.folder.resolve().name,
        recognizer=score.run.header()["recognizer"],
        all_turns=len(traces),
        set_aside=len(traces) - len(trusted),
        speakers=len({trace.speaker for trace in traces} - {None}),
        listed_turns=len(score.traces),
        summary=summary,
        answer=answer,
        notices=[*summary["notices"], *corpus_notices(trusted, sum(pauses) if pauses else None)],
        audit=dataset["audit"] if dataset and labelled else None,
        is_stale=is_stale,
        tuned_rows=tuned_rows(summary),
        detectors=detectors,
        opening=opening,
        charts={name: inline_svg(chart) for name, chart in charts.items()},
        colours=COLOURS,
        recordings=len(recordings),
        data=_embedded(page_data(score, detectors, opening)),
        sounds=json.dumps({turn: asdict(audio) for turn, audio in recordings.items()}, separators=(",", ":")),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
