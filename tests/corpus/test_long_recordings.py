import logging
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile

import tracekit
from tracekit import TracekitError
from tracekit.corpus.cutting import Cutter, Cutting
from tracekit.corpus.reading import read_corpus
from tracekit.corpus.turn_taking import Stretch, turn_starts
from ways_in import LOUDNESS, quiet, speech, traces, write


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replay(corpus, recognizer=LOUDNESS, **options):
    return tracekit.replay(corpus, recognizer=recognizer, workers=1, **options).attrs["summary"]


def cut(path, columns=None, **options):
    return Cutter(Cutting(**options), path.parent / "cache", columns).cut(read_corpus(path)[0])


def dictation(path, numbers, gap_s=6):
    return write(path, np.concatenate([part for n in numbers for part in (speech(n), quiet(gap_s))]))


def call(path):
    """Left: "Set a timer for ... twelve minutes", then "Yes". Right, in between: "What's the weather"."""
    parts = [np.outer(speech(number), side) for number, side in [(1, [1, 0]), (4, [0, 1]), (14, [1, 0])]]
    write(path, np.concatenate(parts))
    return np.cumsum([len(part) // 16 for part in parts])


def test_the_other_side_ends_a_turn_only_by_filling_a_silence():
    # user   ####..####....####..........####
    # other   ##       .##.
    user = [Stretch(0, 1000), Stretch(1500, 2500), Stretch(3500, 4500), Stretch(9500, 9900)]
    other = [Stretch(200, 700), Stretch(2700, 3200)]
    assert list(turn_starts(user, other, 5000)) == [0, 2, 3]


def test_many_turns_are_not_silently_one(tmp_path):
    path = dictation(tmp_path / "memo.wav", [1, 3, 4])
    assert "--split-at-ms" in replay(path)["failed"]["memo"]
    replay(path, one_turn=True, run="whole")
    assert list(traces("whole")) == ["memo"]

    replay(path, split_at_ms=2500)
    found = traces("run")
    assert [(key, len(trace.pauses)) for key, trace in found.items()] == [
        ("memo/0001", 1),
        ("memo/0002", 1),
        ("memo/0003", 0),
    ]
    assert all(trace.dialogue == "memo" and trace.final for trace in found.values())
    assert replay(path, split_at_ms=2500)["unchanged"] == 3
    with pytest.raises(TracekitError, match=r"--split-at-ms 2500 \(now one turn per recording\)"):
        replay(path)


def test_a_recording_that_changes_leaves_no_turns_of_its_old_self(tmp_path):
    replay(dictation(tmp_path / "memo.wav", [1, 3, 4]), split_at_ms=2500)
    replay(dictation(tmp_path / "memo.wav", [4, 1]), split_at_ms=2500)
    assert [len(trace.pauses) for trace in traces("run").values()] == [0, 1]


def test_shards_and_limits_of_cut_recordings(tmp_path):
    for name in "abc":
        dictation(tmp_path / f"memos/{name}.wav", [1, 4], 3)
    assert replay("memos", split_at_ms=2500, limit=3)["replayed"] == 3
    replay("memos", split_at_ms=2500)
    for index in range(2):
        replay("memos", split_at_ms=2500, shard=(index, 2), run="shards")
    assert len(traces("run")) == 6 and traces("shards") == traces("run")


def test_a_call_needs_a_channel_and_gets_the_other_side_as_context(tmp_path):
    call(tmp_path / "call.wav")
    for options in ({}, {"split_at_ms": 1500}):
        assert "different speakers" in replay("call.wav", **options)["failed"]["call"]
    assert "no 2" in replay("call.wav", channel=2)["failed"]["call"]
    replay("call.wav", "pocketsphinx", channel=0)
    first, second = traces("run").values()
    assert (len(first.pauses), first.context) == (1, ())
    assert "weather" in second.context[0].content and "weather" not in first.final + second.final
    assert replay("call.wav", "pocketsphinx", channel=0)["unchanged"] == 2
    assert traces("run")[second.id] == second


def test_two_microphones_on_one_speaker_are_one_turn(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.003, len(speech(3)))
    write(tmp_path / "a.wav", np.stack([speech(3), 0.3 * np.roll(speech(3), 40) + noise], axis=1))
    assert replay("a.wav")["replayed"] == 1


def test_a_table_gives_turns_references_and_context(tmp_path):
    one, two, three = call(tmp_path / "call.wav") / 1000
    (tmp_path / "who.csv").write_text(
        f"party,from,to,words\nB,{one},{two},Anything else?\nA,0,1.5,set a timer\nA,1.9,{one},for twelve\n"
        f"B,0.2,0.3,[noise]\nA,{two},{three},lights off\n"
    )
    columns = {"role": "party", "start": "from", "end": "to", "text": "words"}
    with pytest.raises(TracekitError, match=r"roles a, b. Name the user's with --user"):
        cut(tmp_path / "call.wav", columns, segments="who.csv")
    for options in ({"user": "A"}, {"channel": 0}):
        turns = cut(tmp_path / "call.wav", columns, segments="who.csv", **options)
        assert [(t.reference, t.audio.channel, t.context) for t in turns] == [
            ("set a timer for twelve", 0, ()),
            ("lights off", 0, (("assistant", "Anything else?"),)),
        ]


def test_on_one_channel_a_turn_holds_nothing_of_the_other_speaker(tmp_path):
    write(tmp_path / "call.wav", quiet(9))
    (tmp_path / "call.segments.csv").write_text(
        "role,start_ms,end_ms\nagent,0,2900\ncaller,3000,5000\nagent,5100,8000\n"
    )
    assert [turn.audio[1:4] for turn in cut(tmp_path / "call.wav")] == [(2900, 5100, None)]


def test_without_roles_each_row_is_a_turn(tmp_path):
    write(tmp_path / "memo.wav", quiet(9))
    (tmp_path / "memo.segments.tsv").write_text("start\tduration\ttext\n1\t2\tone\n3\t2\ttwo\n")
    assert [(t.reference, *t.audio[1:3]) for t in cut(tmp_path / "memo.wav")] == [
        ("one", 700, 3000),
        ("two", 3000, 5300),
    ]


def test_memory_does_not_grow_with_the_recording(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 16_000, 1) as file:
        for _ in range(60):
            file.write(np.concatenate([speech(4), quiet(10)])[:160_000])
    tracemalloc.start()
    turns = cut(tmp_path / "long.wav", split_at_ms=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(turns) == 60 and peak < 10_000_000  # The ten minutes are 38 MB as floats.
    assert cut(tmp_path / "long.wav", split_at_ms=2000) == turns  # Now from the cache.


@pytest.mark.parametrize("with_table", [True, False])
def test_the_real_call_gives_the_callers_turns_with_their_pauses(tmp_path, data, with_table):
    path = data / "long/bank-call.wav"
    replay(path if with_table else shutil.copy(path, tmp_path), channel=None if with_table else 0)
    found = list(traces("run").values())
    assert len(found) == 5 and all(trace.context for trace in found)
    assert len(found[1].pauses) == 1 and 27_000 < found[1].audio.start_ms < 27_820  # "my ... debit card"
    if with_table:
        assert found[1].reference == "my debit card"
        assert found[1].context[-1] == ("assistant", "which card would you like to replace")


def test_a_long_recording_is_named_before_it_is_replayed_whole(tmp_path, caplog):
    caplog.set_level(logging.INFO, "tracekit")
    dictation(tmp_path / "memos/long.wav", [3, 4] * 5, gap_s=0.2)
    dictation(tmp_path / "memos/short.wav", [3], gap_s=0.2)
    replay("memos", step_ms=5000)
    notice, start = caplog.messages[:2]
    assert "'long' is longer than 30 s" in notice and "--split-at-ms" in notice and start.startswith("Replaying")
    caplog.clear()
    replay("memos", step_ms=5000, one_turn=True, run="meant")
    assert "--split-at-ms" not in caplog.text


def test_the_real_dictation_is_one_turn(data, caplog):
    replay(data / "long/dictation.mp3", step_ms=5000)
    assert "--split-at-ms 600" in caplog.text
    assert traces("run")["dictation"].speech_end_ms > 240_000
