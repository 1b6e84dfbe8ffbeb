"""Choose the rows of a run's dataset that the text model learns from.

A turn is ended only in a silence, so what a text meant there counts for more than what it meant in passing.
"""

from collections.abc import Sequence
from itertools import pairwise

from tracekit.defaults import DELAY_MS
from tracekit.labelling.clean_text import packaged_turns
from tracekit.storage.dataset import Example
from tracekit.traces import Trace

WEIGHT_IN_PASSING = 0.2


def without_paused_positives(rows: Sequence[Example]) -> list[Example]:
    """Leave out positives such as "I would like a", after which the speaker paused and went on."""
    return [row for row in rows if not (row.label and row.before_pause)]


def with_short_answers(rows: Sequence[Example]) -> list[Example]:
    """Let a packaged turn replace the negatives that it equals.

    A recognizer's first guess at a sentence is often "Yeah." or "Bye.". From those rows alone, a model would learn
    that such words never are a whole turn. A negative that stood in a pause stays if recorded turns also end on its
    text, because the recordings then show how often that text means each.
    """
    packaged = {(turn.whole.transcript, turn.whole.agent): turn.whole for turn in packaged_turns()}
    endings = {row.transcript for row in rows if row.label and row.source == "partial"}
    kept, replacements = [], dict[Example, None]()
    for row in rows:
        stays = row.label or (row.before_pause and row.transcript in endings)
        if not stays and (whole := packaged.get((row.transcript, row.agent))):
            replacements[whole] = None
        else:
            kept.append(row)
    return [*kept, *replacements]


def weighed_by_silence(rows: Sequence[Example], traces: Sequence[Trace]) -> list[Example]:
    """Give less weight to each partial that was replaced while the speaker was still talking."""
    gate_ms = {t.id: t.speech_end_ms + DELAY_MS for t in traces if t.speech_end_ms is not None}
    weighed = list(rows)
    for index, (row, following) in enumerate(pairwise(rows)):
        is_replaced = following.source == "partial" and following.turn_id == row.turn_id
        if is_replaced and not row.before_pause and (following.time_ms or 0) <= gate_ms.get(row.turn_id or "", -1):
            weighed[index] = row._replace(weight=WEIGHT_IN_PASSING)
    return weighed
