"""Whatever a file holds, a reader gives back what was written or one line that says what is wrong."""

import csv
import json
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit import Trace, TracekitError
from tracekit.corpus.cutting import Cutting
from tracekit.corpus.reading import read_corpus
from tracekit.corpus.segments_table import COLUMNS, read_segments
from tracekit.corpus.turn_taking import Stretch, turn_starts
from tracekit.logs.events import read_events
from tracekit.logs.messages import detect_format
from tracekit.logs.vendor_turns import read_vendor_log
from tracekit.storage.trace_store import from_table, to_table

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
TURNS = st.dictionaries(
    st.text("ab/\\.é7", min_size=1, max_size=4),
    st.dictionaries(st.integers(100, 9000), TEXT, min_size=1, max_size=4),
    max_size=4,
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
JUNK = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2), max_leaves=3
)
WORD = {"text": "hi", "start": 1, "end": 2, "word_is_final": True, "speaker": 0}
TRANSCRIPTION = "conversation.item.input_audio_transcription"
LOGS = [
    [{"id": "a", "time_ms": 300, "text": "hi", "is_final": True, "context": [{"role": "a", "content": "b"}]}],
    [{"ts": 2.5, "payload": {"start": 0, "duration": 2, "is_final": True, "channel_index": [0, 1],
      "channel": {"alternatives": [{"transcript": "hi", "words": [WORD]}]}}}],
    [{"type": "TurnInfo", "event": "EndOfTurn", "turn_index": 0, "audio_window_end": 1, "transcript": "hi"}],
    [{"turn_order": 0, "end_of_turn": True, "transcript": "hi", "words": [WORD]}],
    [{"Transcript": {"Results": [{"ResultId": "r", "StartTime": 0, "EndTime": 1, "IsPartial": False,
      "ChannelId": "ch_0", "Alternatives": [{"Transcript": "hi"}]}]}}],
    [{"message": "AddTranscript", "metadata": {"start_time": 0, "end_time": 1, "transcript": "hi"},
      "results": [{"start_time": 0, "end_time": 1, "alternatives": [{"speaker": "S1"}]}]}],
    [{"type": "input_audio_buffer.speech_started", "item_id": "i", "audio_start_ms": 5},
     {"type": f"{TRANSCRIPTION}.delta", "item_id": "i", "delta": "hi"},
     {"type": f"{TRANSCRIPTION}.completed", "item_id": "i", "transcript": "hi"}],
]  # fmt: skip
MANIFESTS = [
    [{"audio_filepath": "a.wav", "offset": 1, "duration": 2, "text": "hi", "lang": "en", "context": "Yes?"}],
    [{"id": "c", "start": 0, "duration": 2,
      "supervisions": [{"id": "s", "start": 0, "duration": 1, "channel": 0}],
      "recording": {"sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}}],
]  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@contextmanager
def at_worst_one_line():
    try:
        yield
    except TracekitError as error:
        assert 0 < len(str(error)) < 1000


@st.composite
def spoiled(draw, value):
    """The same JSON with one value, at any depth, replaced."""
    if not isinstance(value, list | dict) or not value or draw(st.integers(0, 5)) == 5:
        return draw(JUNK)
    copy = value.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[key] = draw(spoiled(copy[key]))
    return copy


def save(path, records):
    path.write_text("\n".join(map(json.dumps, records if isinstance(records, list) else [records])))
    return path


@given(TURNS, st.sampled_from([",", ";", "\t", "jsonl"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_events_come_back_as_written(folder, turns, form, encoding):
    rows = [
        {"id": key, "time_ms": time_ms, "text": text, "is_final": time_ms == max(emitted)}
        for key, emitted in turns.items()
        for time_ms, text in emitted.items()
    ]
    path = folder / ("log.jsonl" if form == "jsonl" else "log.csv")
    with path.open("w", encoding=encoding, newline="") as file:
        if form == "jsonl":
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, ["id", "time_ms", "text", "is_final"], delimiter=form)
            writer.writeheader()
            writer.writerows(rows)
    found = list(read_events([path]))
    assert {t.id: {p.time_ms: p.text for p in t.partials} | {max(turns[t.id]): t.final} for t in found} == turns
    assert from_table(to_table(found)) == found


@pytest.mark.parametrize("log", LOGS, ids=range(len(LOGS)))
@given(data=st.data())
def test_a_spoiled_log_never_crashes_a_reader(folder, log, data):
    path = save(folder / "log.jsonl", data.draw(spoiled(log)))
    with at_worst_one_line():
        kind = detect_format(path)
        found = read_events([path]) if kind == "events" else read_vendor_log(path, "log", kind, Cutting(), None, True)
        whole = [trace for trace in found if isinstance(trace, Trace)]
        assert from_table(to_table(whole)) == whole


@pytest.mark.parametrize("manifest", MANIFESTS, ids=["nemo", "lhotse"])
@given(data=st.data())
def test_a_spoiled_manifest_never_crashes_a_reader(folder, manifest, data):
    path = save(folder / "manifest.jsonl", data.draw(spoiled(manifest)))
    with at_worst_one_line():
        assert all(turn.id and turn.audio.start_ms >= 0 for turn in read_corpus(path))


@given(st.binary(max_size=30) | st.text('a1.,;"\t\r\n -|', max_size=30).map(str.encode))
def test_any_bytes_under_a_header_never_crash_a_reader(folder, body):
    (folder / "table.csv").write_bytes(b"file_name,id,start,end,time_ms,text,is_final\n" + body)
    (folder / "wav.scp").write_bytes(body)
    with at_worst_one_line():
        assert read_corpus(folder / "table.csv")
    with at_worst_one_line():
        assert read_corpus(folder / "wav.scp")
    with at_worst_one_line():
        assert all(read_events([folder / "table.csv"]))
    with at_worst_one_line():
        assert all(read_segments(folder / "table.csv", COLUMNS).values())


STRETCHES = st.lists(st.tuples(st.integers(0, 20_000), st.integers(1, 3000)), max_size=8).map(
    lambda pairs: [Stretch(start, start + length) for start, length in sorted(pairs)]
)


@given(STRETCHES, STRETCHES)
def test_turns_start_where_the_definition_says(user, other):
    def ends_turn(index):
        quiet_from, until = max(stretch.end_ms for stretch in user[:index]), user[index].start_ms
        filled = sum(max(0, min(until, s.end_ms) - max(quiet_from, s.start_ms)) for s in other)
        return until - quiet_from >= 2000 or filled >= 250

    assert list(turn_starts(user, other, 2000)) == [i for i in range(len(user)) if not i or ends_turn(i)]
