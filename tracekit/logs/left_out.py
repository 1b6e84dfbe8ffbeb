"""The reasons for which a turn in a log is not imported."""

from dataclasses import dataclass

from tracekit.traces import Trace


@dataclass(frozen=True, slots=True)
class NoFinal:
    """The log has no final transcript for the turn."""

    id: str


@dataclass(frozen=True, slots=True)
class CutShort:
    """The turn's speech goes on after its log has ended, so its final lacks words."""

    cause: str  # A message for the user.


LoggedTurn = Trace | NoFinal | CutShort
