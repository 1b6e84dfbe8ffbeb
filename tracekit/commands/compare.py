"""The `compare` step: how two runs of one corpus differ."""

from collections import Counter
from typing import TYPE_CHECKING

import pyarrow as pa

from tracekit import defaults
from tracekit.errors import TracekitError
from tracekit.labelling.lag import summarize_lag
from tracekit.labelling.partials import LabelRule, judge
from tracekit.scoring.stability import ratio, summarize_stability
from tracekit.storage.run import Run, result_frame
from tracekit.text import distance, split_words, words
from tracekit.traces import Trace
from tracekit.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

COUNTS = ("partials", "same_words", "word_edits", "words_a", "labels_differ", "same_final")


def compare_turn(first: Trace, second: Trace, rule: LabelRule) -> Counter[str]:
    """At each time when either emitted, what an app would be showing from each."""
    emitted = [{verdict.partial.time_ms: verdict for verdict in judge(trace, rule)} for trace in (first, second)]
    counts, showing = (Counter(same_final=int(words(first.final) == words(second.final))), [(list[str](), 0)] * 2)
    for time_ms in sorted(emitted[0].keys() | emitted[1].keys()):
        for side, verdicts in enumerate(emitted):
            if verdict := verdicts.get(time_ms):
                said = split_words(verdict.transcript)
                showing[side] = said, verdict.label if said else 0
        (a, label_a), (b, label_b) = showing
        counts.update(
            partials=1,
            same_words=int(a == b),
            word_edits=distance(a, b),
            words_a=len(a),
            labels_differ=int(label_a != label_b),
        )
    return counts


def compare(run_a: PathLike, run_b: PathLike, *, within: int = defaults.WITHIN) -> "pd.DataFrame":
    """A row of counts for each turn that both runs hold. Word error takes `run_a` as the reference."""
    runs, rule = (Run(run_a), Run(run_b)), LabelRule(within)
    a, b = ({trace.id: trace for trace in run.traces()} for run in runs)
    if not (ids := [turn_id for turn_id in a if turn_id in b]):
        raise TracekitError(f"{run_a} and {run_b} have no turn in common. Compare two runs of one corpus.")
    if all(
        a[i].speech
        and b[i].speech
        and a[i].speech != b[i].speech
        and a[i].input_digest != b[i].input_digest
        and a[i].corpus != b[i].corpus
        for i in ids
    ):
        raise TracekitError(
            f"{run_a} and {run_b} have the same ids for different recordings. Compare two runs of one corpus."
        )
    turns = [compare_turn(a[turn_id], b[turn_id], rule) for turn_id in ids]
    columns = {name: [counts[name] for counts in turns] for name in COUNTS}
    total = {name: sum(column) for name, column in columns.items()}
    sides = {
        name: {
            "run": str(run.folder),
            "recognizer": run.header()["recognizer"],
            "other_turns": len(traces) - len(ids),
            "lag": summarize_lag(traces[i] for i in ids)["lag"],
            **summarize_stability(traces[i] for i in ids),
        }
        for name, run, traces in zip("ab", runs, (a, b), strict=True)
    }
    summary = {
        "turns": len(ids),
        "partials": total["partials"],
        "same_words": ratio(total["same_words"], total["partials"]),
        "word_error": ratio(total["word_edits"], total["words_a"]),
        "labels_differ": ratio(total["labels_differ"], total["partials"]),
        "same_finals": total["same_final"] / len(ids),
        **sides,
    }
    return result_frame(pa.table({"id": ids, **columns}), summary)
