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
from tracekit.reporting.last_score import LastScore
from tracekit.reporting.local_paths import without_paths
from tracekit.reporting.page_policies import PagePolicy
from tracekit.reporting.score_plots import threshold_chart, tradeoff
from tracekit.reporting.templates import ASSETS, render
from tracekit.storage.dataset import dataset_header

PLAIN_DATA_BYTES = 1_000_000  # Data up to this size is not compressed, so a sender can check it in any editor.


def _embedded(data: Mapping[str, Any]) -> str:
    """JSON, or gzipped JSON in base64. Neither holds a "<", so no text can end the element around it."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    if len(encoded := text.encode()) <= PLAIN_DATA_BYTES:
        return text.replace("<", "\\u003c")
    return base64.b64encode(gzip.compress(encoded, 6, mtime=0)).decode()


def _tradeoff(summary: Mapping[str, Any], policies: Sequence[PagePolicy]) -> Chart:
    """The trade-off plot with a ring for each policy. The page shows only the ring of the chosen one."""
    chart = tradeoff(summary)
    axes = chart.axes[0]
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]
    for index, metrics in enumerate(shown.metrics for shown in policies):
        if metrics and metrics.cutoff_rate is not None and metrics.latency_ms is not None:
            # A policy far from the curves is an arrow at the edge, as making room for it would flatten them.
            rate, latency_ms = metrics.cutoff_rate, metrics.latency_ms
            marker = "^" if latency_ms > top else ">" if rate > right else "o"
            (ring,) = axes.plot(min(rate, right), min(latency_ms, top), marker, scalex=False, scaley=False)
            ring.set(ms=11, mew=2, mfc="none", color=COLOUR["accent"], clip_on=False, gid=f"ring-{index}")
    return chart


def page_html(
    score: LastScore,
    policies: Sequence[PagePolicy],
    opening: int,
    data: Mapping[str, Any],
    recordings: Mapping[int, EmbeddedAudio],
) -> str:
    """The whole page.

    Args:
        score: The score that it shows.
        policies: The policies that the reader can choose from.
        opening: The index of the policy that is chosen at first.
        data: The JSON for the turn explorer.
        recordings: The audio, by the index of its turn.
    """
    made_by, traces, view = score.run.header(), score.all_traces, score.settings["view"]
    summary = without_paths(score.summary, made_by["settings"].get("model"))
    dataset = dataset_header(score.run)
    is_stale = dataset is not None and dataset["traces"] != summary["traces"]
    labelled = {} if dataset is None or is_stale else dataset["settings"]
    pauses = [len(trace.pauses) for trace in traces if trace.speech is not None]
    charts = {
        "tradeoff": _tradeoff(summary, policies),
        **{mode: threshold_chart(score, mode) for mode in score.modes},
        "lag": partial_plots.lag(traces, view=view),
        "lag_counts": partial_plots.lag_counts(traces, view=view),
        "labels": partial_plots.labels(
            traces,
            withins=sorted({*range(5), labelled.get("within", 0)}),
            view=labelled.get("view", view),
            keep_punctuation=labelled.get("keep_punctuation", False),
        ),
    }
    script = (ASSETS / "explorer.js").read_text(encoding="utf-8")
    return render(
        "page.html",
        name=score.run.folder.resolve().name,
        recognizer=made_by["recognizer"],
        all_turns=len(traces),
        summary=summary,
        detector=next(iter(summary["detectors"])),
        notices=[*summary["notices"], *corpus_notices(traces, sum(pauses) if pauses else None)],
        audit=dataset["audit"] if dataset and labelled else None,
        is_stale=is_stale,
        modes=score.modes,
        scored={mode: score.scored_policy(mode) for mode in score.modes},
        tuned_rows=tuned_rows(summary),
        policies=policies,
        has_two_tracks=any("ungated_track" in turn for turn in data["turns"]),
        opening=opening,
        charts={name: inline_svg(chart) for name, chart in charts.items()},
        colours=COLOURS,
        recordings=len(recordings),
        data=_embedded(data),
        sounds=json.dumps({turn: asdict(audio) for turn, audio in recordings.items()}, separators=(",", ":")),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
