"""The tables of a stored score: how each turn ended, and the probabilities behind that."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracekit.policy import NO_ANSWER
from tracekit.scoring.fires import OUTCOMES, Fires, gated
from tracekit.scoring.metrics import CountedTurns
from tracekit.scoring.scoreboard import Scoreboard
from tracekit.scoring.timeline import Track
from tracekit.storage.scores import NO_MEMBERS, ScoreTables


def score_tables(board: Scoreboard, within: int) -> ScoreTables:
    timeline = board.evaluation.timeline
    ids, outcomes = pa.array([trace.id for trace in timeline.traces]), []
    for name, counted in board.counted.items():
        for mode, fires in counted.fires.items():
            outcomes.append(
                _outcomes(ids, name, mode, fires, board.turns if mode == "ungated" else counted.given.turns)
            )
        for budget in board.budgets_for(name) if name in board.tuned else ():
            tuned = board.tuned[name].at(budget, out_of_fold=False)
            outcomes.append(_outcomes(ids, name, str(budget), gated(timeline, tuned.endings, within), tuned.turns))
    if board.current and (current := board.measured_current):
        fires = gated(timeline, current.endings, within)
        outcomes.append(_outcomes(ids, board.current.detector, "current", fires, current.turns))
    tracks = (
        [_answers(ids, name, getattr(board.counted[name], which), board.turns) for name in board.named]
        for which in ("track", "ungated_track")
    )
    probabilities, ungated = map(pa.concat_tables, tracks)
    members = [table for name in board.named for table in _member_answers(ids, name, board.counted[name])]
    return ScoreTables(pa.concat_tables(outcomes), probabilities, ungated, pa.concat_tables([NO_MEMBERS, *members]))


def _member_answers(ids: pa.Array, name: str, counted: CountedTurns) -> Iterator[pa.Table]:
    """For each member of a combined detector, what it said at each step of the silences."""
    if counted.on_run.detector.combines:
        turn, time_ms = counted.steps.turn, counted.steps.time_ms
        for member, track in counted.on_run.tracks(counted.given.turns).items():
            table = _answers(ids, name, Track(turn, time_ms, track.at(turn, time_ms)), counted.turns)
            yield table.append_column("member", pa.repeat(member, len(table)))


def _outcomes(ids: pa.Array, name: str, mode: str, fires: Fires, turns: np.ndarray) -> pa.Table:
    return pa.table(
        {
            "id": ids.filter(turns),
            "detector": pa.repeat(name, turns.sum()),
            "mode": pa.repeat(mode, turns.sum()),
            "outcome": pa.array(OUTCOMES).take(pa.array(fires.outcome[turns], mask=~fires.timeline.has_end[turns])),
            "time_ms": pa.array(fires.time_ms[turns], from_pandas=True).cast(pa.int64()),
            "latency_ms": pa.array(fires.latency_ms[turns], from_pandas=True).cast(pa.int64()),
        }
    )


def _answers(ids: pa.Array, name: str, track: Track, turns: np.ndarray) -> pa.Table:
    turn, time_ms, probability = (column[turns[track.turn]] for column in track)
    return pa.table(
        {
            "id": ids.take(turn),
            "detector": pa.repeat(name, len(turn)),
            "time_ms": time_ms,
            "probability": pa.array(probability, mask=probability < 0),
        }
    )


def stored_track(answers: pa.Table, detector: str, ids: Sequence[str]) -> Track:
    """A detector's track from a stored table of probabilities, with turns numbered as in `ids`."""
    table = answers.filter((pc.field("detector") == detector) & pc.field("id").isin(ids))
    turn = pc.index_in(table["id"], pa.array(ids)).to_numpy().astype(np.int64)
    return Track.joined(Track(turn, table["time_ms"].to_numpy(), table["probability"].fill_null(NO_ANSWER).to_numpy()))
