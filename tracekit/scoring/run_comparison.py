"""How the partials of two runs of one corpus differ."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tracekit.errors import TracekitError
from tracekit.labelling.lag import LagByMoment, summarize_lag
from tracekit.labelling.partials import LabelRule, label_partials
from tracekit.scoring.stability import Stability, ratio, summarize_stability
from tracekit.spoken import count_words, spoken_form, word_errors
from tracekit.storage.run import Run
from tracekit.traces import Trace
from tracekit.trust import TrustCounts, count_checks, describe_checks

COUNTS = ("partials", "same_words", "word_edits", "words_a", "labels_differ", "same_final")


class ComparedRun(Stability):
    """One of the two runs, measured on the turns that both have."""

    run: str
    recognizer: str
    other_turns: int  # Turns that the other run does not have.
    lag: LagByMoment


class Comparison(TrustCounts):
    """What `compare --json` prints. A share is None if there is nothing to divide by."""

    turns: int
    partials: int  # The moments at which either run emitted a partial.
    same_words: float | None  # The share of those moments at which both show the same words.
    word_error: float | None  # The WER of B's partials, with A's as the reference.
    labels_differ: float | None
    same_finals: float
    a: ComparedRun
    b: ComparedRun


def compare_turn(first: Trace, second: Trace, rule: LabelRule) -> Counter[str]:
    """The `COUNTS` of one turn. Whenever either trace has a partial, the newest partials of both are compared."""
    emitted = [{row.partial.time_ms: row for row in label_partials(trace, rule)} for trace in (first, second)]
    language = first.language or second.language
    counts = Counter(same_final=int(not word_errors(*(spoken_form(t.final, language) for t in (second, first)))))
    newest: list[tuple[list[str], int]] = [([], 0), ([], 0)]  # The words and the label of each side.
    for time_ms in sorted(emitted[0].keys() | emitted[1].keys()):
        for side, rows in enumerate(emitted):
            if row := rows.get(time_ms):
                said = spoken_form(row.partial.read(rule.view), language)
                newest[side] = said, row.label if said else 0
        (a, label_a), (b, label_b) = newest
        errors = word_errors(b, a)
        counts.update(
            partials=1,
            same_words=int(not errors),
            word_edits=errors,
            words_a=count_words(a),
            labels_differ=int(label_a != label_b),
        )
    return counts


def _are_different_recordings(first: Trace, second: Trace) -> bool:
    differ = first.speech != second.speech and first.input_digest != second.input_digest
    return bool(first.speech and second.speech) and differ and first.corpus != second.corpus


def _measure(run: Run, traces: Mapping[str, Trace], shared_ids: Sequence[str], common: int) -> ComparedRun:
    shared = [traces[turn_id] for turn_id in shared_ids]
    return {
        "run": str(run.folder),
        "recognizer": run.header()["recognizer"],
        "other_turns": len(traces) - common,
        "lag": summarize_lag(shared)["lag"],
        **summarize_stability(shared),
    }


def compare_runs(run_a: Run, run_b: Run, rule: LabelRule) -> tuple[pa.Table, Comparison]:
    """A row of `COUNTS` for each turn that both runs hold, and their summary. `run_a` is the reference."""
    a, b = ({trace.id: trace for trace in run.traces()} for run in (run_a, run_b))
    both = f"{run_a.folder} and {run_b.folder}"
    if not (ids := [turn_id for turn_id in a if turn_id in b]):
        raise TracekitError(f"{both} have no turn in common. Compare two runs of one corpus.")
    if all(_are_different_recordings(a[turn_id], b[turn_id]) for turn_id in ids):
        raise TracekitError(f"{both} have the same ids for different recordings. Compare two runs of one corpus.")
    # A turn that either run sets aside is left out of both, so that their figures cover the same turns.
    pairs = [(a[turn_id], b[turn_id]) for turn_id in ids]
    checks = count_checks(max(pair, key=lambda trace: (bool(trace.set_aside), bool(trace.blips))) for pair in pairs)
    common, ids = len(ids), [first.id for first, second in pairs if not (first.set_aside or second.set_aside)]
    if not ids:
        raise TracekitError(" ".join([f"{both} have no turn left to compare.", *describe_checks(checks)]))
    turns = [compare_turn(a[turn_id], b[turn_id], rule) for turn_id in ids]
    columns = {name: [counts[name] for counts in turns] for name in COUNTS}
    total = {name: sum(column) for name, column in columns.items()}
    summary = Comparison(
        **checks,
        turns=len(ids),
        partials=total["partials"],
        same_words=ratio(total["same_words"], total["partials"]),
        word_error=ratio(total["word_edits"], total["words_a"]),
        labels_differ=ratio(total["labels_differ"], total["partials"]),
        same_finals=total["same_final"] / len(ids),
        a=_measure(run_a, a, ids, common),
        b=_measure(run_b, b, ids, common),
    )
    return pa.table({"id": ids, **columns}), summary
