"""The `import` command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracekit import defaults
from tracekit.corpus.cutting import Cutting
from tracekit.errors import require_choice
from tracekit.labelling.lag import LagSummary, summarize_lag
from tracekit.logs.importing import FORMATS, ReadSummary, read_logs, store_turns
from tracekit.logs.merging import MergeCounts
from tracekit.storage.run import Run, result_frame
from tracekit.util.files import PathLike, as_paths

if TYPE_CHECKING:
    import pandas as pd


class ImportSummary(LagSummary, ReadSummary, MergeCounts):
    """What `import --json` prints: the lag of the whole run, what the logs held, and how the run changed."""


def import_logs(
    logs: PathLike | Sequence[PathLike],
    *,
    run: PathLike = defaults.RUN,
    format: str = "auto",
    corpus: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    split_at_ms: int | None = None,
    channel: int | None = None,
    one_turn: bool = False,
    append: bool = False,
) -> "pd.DataFrame":
    """Import partial transcripts that were logged elsewhere. If anything is wrong, nothing is stored.

    Args:
        logs: One or more logs, or folders of them.
        run: The run folder.
        format: "events", "recorder" or a service, such as "deepgram". By default it is detected from the content.
        corpus: The audio of the logs, as a recording, a folder or a manifest. It shows when the user spoke.
        columns: Unusual column names, as in {"text": "hypothesis"}. They apply to events or, with a service's logs,
            to the manifest of `corpus`.
        split_at_ms: The shortest silence that ends a turn in a service's log.
        channel: The user's channel, counted from 0, in a log or recording that has both sides.
        one_turn: Take each of a service's logs as one turn. In events, join the segments that share an id.
        append: Keep every turn that the run holds. Without it, a log replaces the turns that it gave before.

    Returns:
        A row for each trace that the run now holds. `attrs["summary"]` is an `ImportSummary`.
    """
    require_choice("--format", format, FORMATS)
    cutting, folder = Cutting(split_at_ms, channel, one_turn=one_turn), Run(run)
    folder.require_ours("traces")
    audio = Path(corpus) if corpus else None
    contents = read_logs(
        as_paths(logs), format, cutting, corpus=audio, columns=columns, speech_cache=folder.speech_cache
    )
    with folder.lock("traces"):
        found, counts = contents.summary, store_turns(folder, contents, append)
        del contents  # Free the traces before the whole run is read back as a table.
        summary: ImportSummary = {**summarize_lag(folder.iter_traces()), **found, **counts}
        return result_frame(folder.table(), summary)
