"""Which corpus or log each of a run's turns came from, so that two sources are never mixed by accident."""

from collections.abc import Iterable

from tracekit.errors import TracekitError
from tracekit.storage.run import Run
from tracekit.traces import Trace


def source_of(trace: Trace) -> str:
    """The resolved path of the corpus or log that gave the turn."""
    return trace.corpus or ""


class SourceCheck:
    """Decides whether `replay` or `import` may write to a run. Note every stored turn, then call `require_allowed`.

    Args:
        run: The run to write to.
        given: The resolved paths of the corpus or the logs that are being read.
        noun: What an error calls the contents of a source, such as "the corpus".
    """

    def __init__(self, run: Run, given: Iterable[str], noun: str) -> None:
        self._run, self._given, self._noun = run, set(given), noun
        self._stored: set[str] = set()
        self._earlier_paths: set[str] = set()
        self._collisions: dict[str, str] = {}  # For each source, one id that it uses for a different turn.

    def note_stored(self, trace: Trace) -> None:
        """Record that the run holds this turn."""
        self._stored.add(source_of(trace))

    def note_moved(self, trace: Trace) -> None:
        """Record that the source of this stored turn is a given one, under the path that it had before."""
        self._earlier_paths.add(source_of(trace))

    def note_collision(self, trace: Trace) -> None:
        """Record that a given source has a different turn with the id of this stored one."""
        self._collisions[source_of(trace)] = trace.id

    def has_moved(self, trace: Trace) -> bool:
        """Whether `note_moved` was called for any turn from the same source as this stored one."""
        return source_of(trace) in self._earlier_paths

    def require_allowed(self, *, adds_turns: bool, append: bool) -> None:
        """Raise if writing would mix in a new source without `append`, or would take an id from another source."""
        ours = self._given | self._earlier_paths
        if self._stored and adds_turns and not append and self._stored.isdisjoint(ours):
            raise TracekitError(
                f"{self._run.folder} holds {self._noun} {min(self._stored)}, not {min(self._given)}. "
                "Add to it with --append, or use another --run."
            )
        for source, turn_id in self._collisions.items():
            if source not in ours:
                raise TracekitError(
                    f"The id {turn_id!r} is already in {self._run.folder}, from {source}. "
                    "Rename it, or use another --run."
                )
