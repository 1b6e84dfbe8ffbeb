"""A segments table: who spoke when in a long recording, and perhaps what they said."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from tracekit.audio.decoding import load_channels
from tracekit.corpus.layouts import manifest
from tracekit.corpus.turn_taking import Stretch
from tracekit.errors import TracekitError
from tracekit.tables import TABLE_SUFFIXES, Columns, read_rows, table_suffix
from tracekit.tables.times import UnitCheck, time_columns
from tracekit.traces import Clip

COLUMNS: Columns = {
    "file_name": (*manifest.COLUMNS["file_name"], "recording", "recording_id"),
    "role": ("speaker_role", "speaker", "speaker_id"),
    "reference": manifest.COLUMNS["reference"],
    **manifest.TIMES,
}
USER_ROLES = ("user", "caller", "customer", "client", "human")
SAMPLED_SEGMENTS = 20
_TAG = re.compile(r"\[[^\]]*\]|<[^>]*>")  # Such as [noise] and <unk>.

Segments = dict[str | None, list[Stretch]]  # By recording. The key is None for rows that name no recording.


def tables_in(folder: str) -> dict[str, Path]:
    """The segments tables in a folder, by the name of their recording: `call` for `call.segments.tsv`."""
    tables = sorted(path for path in Path(folder).glob("*.segments.*") if table_suffix(path) in TABLE_SUFFIXES)
    return {path.name.rpartition(".segments.")[0]: path for path in tables}


def read_segments(path: Path, columns: Columns) -> Segments:
    """Read a segments table. Tags such as [noise] are removed, and so are segments that hold nothing else."""
    found: Segments = defaultdict(list)
    units = UnitCheck()
    for row in read_rows(path, columns, ["|".join(time_columns("start"))]):
        if (times := manifest.read_times(row, units)) is None or times[1] is None:
            raise row.error("a segment needs a start, and an end or a duration.")
        text = " ".join(_TAG.sub(" ", row.text("reference")).split())
        if text or not row.name("reference"):
            name, role = row.name("file_name"), row.label("role")
            recording = name and str(PurePosixPath(name.replace("\\", "/")))
            found[recording].append(Stretch(times[0], times[1], text, role and role.casefold()))
    units.require_milliseconds()
    return {recording: sorted(stretches, key=lambda s: s[:2]) for recording, stretches in found.items()}


def _channel_shares(audio: Clip, stretches: Sequence[Stretch], role: str | None) -> np.ndarray:
    """How a role's energy is spread over the channels."""
    spoken = [s for s in stretches if s.speaker == role and s.end_ms > s.start_ms][:SAMPLED_SEGMENTS]
    clips = (audio._replace(start_ms=s.start_ms, end_ms=s.end_ms, channel=None) for s in spoken)
    energy = np.atleast_1d(sum(np.square(load_channels(clip)).sum(axis=0) for clip in clips)) + 1e-9
    return energy / energy.sum()


def find_user(audio: Clip, stretches: Sequence[Stretch], user: str | None) -> tuple[str | None, int | None]:
    """The user's role in the table and channel in the audio.

    Either can be worked out from the other. If neither is given, a role such as `caller` is taken for the user's.
    """
    roles = sorted({stretch.speaker for stretch in stretches}, key=str)
    listed = ", ".join(map(str, roles))
    if user and user.casefold() not in roles:
        raise TracekitError(f"its segments have no role {user!r}, only {listed}.")
    if len(roles) == 1:
        return roles[0], audio.channel
    if None in roles:
        raise TracekitError("some of its segments have a role and some have none. Fill them in.")
    shares = {role: _channel_shares(audio, stretches, role) for role in roles}
    own_channel = {role: int(s.argmax()) for role, s in shares.items() if len(s) > 1 and s.max() > 0.8}
    named = [role for role in roles if role in ((user.casefold(),) if user else USER_ROLES)]
    if not user and len(heard := [role for role in roles if own_channel.get(role, -1) == audio.channel]) == 1:
        named = heard
    if len(named) != 1:
        raise TracekitError(f"its segments have the roles {listed}. Name the user's with --user.")
    return named[0], own_channel.get(named[0]) if audio.channel is None else audio.channel
