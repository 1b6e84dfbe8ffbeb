import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tracekit
from tracekit import TracekitError
from tracekit.audio.decoding import load_audio
from tracekit.corpus.reading import read_corpus
from tracekit.traces import Message
from ways_in import LOUDNESS, SAMPLE_AUDIO, make_corpus, speech, traces, write, write_jsonl


def read(path, **columns):
    return {turn.id: turn for turn in read_corpus(path, columns)}


def cell(number, name=None):
    return {"bytes": (SAMPLE_AUDIO / f"turn-{number:02d}.opus").read_bytes(), "path": name}


def test_a_folder_has_only_audio_files_and_the_text_beside_them(tmp_path):
    make_corpus(tmp_path / "day.1", 2)
    make_corpus(tmp_path / ".trash", 1)
    (tmp_path / "day.1/turn-01.txt").write_text("Set a timer\nfor twelve minutes.\n", "utf-8-sig")
    (tmp_path / "day.1/._turn-01.opus").touch()
    (tmp_path / "day.1/metadata.json").write_text('{"device": "phone"}')
    (tmp_path / "notes.json").write_text("{not json")
    (tmp_path / "day.1/loop").symlink_to(tmp_path)
    assert {key: turn.reference for key, turn in read(tmp_path).items()} == {
        "day.1/turn-01": "Set a timer for twelve minutes.",
        "day.1/turn-02": None,
    }


def test_colliding_ids_are_refused(tmp_path):
    write(make_corpus(tmp_path, 1) / "turn-01.wav", speech(2))
    with pytest.raises(TracekitError, match="Two recordings have the id 'turn-01'"):
        read(tmp_path)


def test_a_manifest_takes_precedence_and_tells_what_it_knows(tmp_path):
    make_corpus(tmp_path / "train/clips", 3)
    (tmp_path / "train/metadata.csv").write_text(
        "Export of calls\n\nFile name;Text;Speaker ID;Language;Context;Site\n"
        'clips\\turn-01.opus;"Yes; please";007;en-US;Shall I?;north\n;;;;;\n'
    )
    (turn,) = read(tmp_path).values()
    assert (turn.id, turn.reference, turn.speaker) == ("train/clips/turn-01", "Yes; please", "007")
    assert (turn.language, turn.context) == ("en", (Message("assistant", "Shall I?"),))
    assert (turn.extra, turn.audio.path) == ({"Site": "north"}, str(tmp_path / "train/clips/turn-01.opus"))


def test_flags_name_unusual_columns(tmp_path):
    (tmp_path / "calls.csv").write_text("blob,text,said\na.wav,wrong,right\n")
    assert read(tmp_path / "calls.csv", audio="blob", text="said")["a"].reference == "right"
    for columns, message in [
        ({}, "no header with the columns file_name"),
        ({"audio": "blob", "text": "sayd"}, "sayd"),
        ({"sound": "blob"}, "NAME among file_name"),
    ]:
        with pytest.raises(TracekitError, match=message):
            read(tmp_path / "calls.csv", **columns)


def test_a_column_can_be_disowned(tmp_path):
    (tmp_path / "calls.csv").write_text("file_name,start_time\na.wav,2024-03-01 10:00\n")
    with pytest.raises(TracekitError, match="line 2: start_s is"):
        read(tmp_path / "calls.csv")
    assert read(tmp_path / "calls.csv", start="")["a"].extra == {"start_time": "2024-03-01 10:00"}


def test_nemo_offsets_cut_one_file_into_turns(tmp_path):
    rows = [{"audio_filepath": "a.wav", "offset": offset, "duration": 1.5} for offset in (0, 2.25)]
    write_jsonl(tmp_path / "train.json", [*rows, {"audio_filepath": "b.wav", "duration": 9}])
    assert {key: turn.audio[1:3] for key, turn in read(tmp_path).items()} == {
        "a": (0, 1500),
        "a@2250": (2250, 3750),
        "b": (0, None),
    }


def test_common_voice_quotes_are_text(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "validated.tsv").write_text('client_id\tpath\tsentence\nc1\ta.mp3\t"Wait\nc2\tb.mp3\t"No," he said\n')
    turns = read(tmp_path)
    assert [(t.speaker, t.reference) for t in turns.values()] == [("c1", '"Wait'), ("c2", '"No," he said')]
    assert turns["a"].audio.path == str(tmp_path / "clips/a.mp3")


def test_kaldi_segments_and_a_command_that_is_never_run(tmp_path):
    write(tmp_path / "wav/one.wav", speech(3))
    folder = tmp_path / "data/train"
    folder.mkdir(parents=True)
    (folder / "wav.scp").write_text(f"one wav/one.wav\ntwo touch {tmp_path / 'ran'} |\n")
    (folder / "segments").write_text("u1 one 0.00 2.50\nu2 two 0 1\n")
    (folder / "text").write_text("u1 TELL MARIA\n")
    (folder / "utt2spk").write_text("u1 s1\nu2 s2\n")
    summary = tracekit.replay(folder, run=tmp_path / "run", recognizer=LOUDNESS).attrs["summary"]
    assert "wav.scp, line 2: this entry is a command" in summary["failed"]["u2"]
    assert not (tmp_path / "ran").exists()
    trace = traces(tmp_path / "run")["u1"]
    assert (trace.reference, trace.speaker, trace.dialogue, trace.audio.end_ms) == ("TELL MARIA", "s1", "one", 2500)


def test_lhotse_starts_are_relative_to_the_cut(tmp_path):
    def cut(name, kind):
        supervision = {"id": name, "start": 0.5, "duration": 2, "channel": 1, "text": "hello"}
        recording = {"sources": [{"type": kind, "channels": [0, 1], "source": "call.wav"}]}
        return {"id": "c", "start": 10, "duration": 4, "supervisions": [supervision], "recording": recording}

    with gzip.open(tmp_path / "cuts.jsonl.gz", "wt") as file:
        file.writelines(json.dumps(cut(*case)) + "\n" for case in [("a", "file"), ("b", "command"), ("c", "url")])
    turns = read(tmp_path)
    assert turns["a"].audio[:4] == (str(tmp_path / "call.wav"), 10_500, 12_500, 1)
    assert "never run" in turns["b"].problem and "only files" in turns["c"].problem


@pytest.mark.parametrize("named", ["", "manifests/x_recordings_dev.jsonl", "manifests/x_supervisions_dev.jsonl"])
def test_lhotse_supervisions_find_their_recordings(tmp_path, named):
    write(tmp_path / "download/call.wav", speech(3))
    source = {"type": "file", "channels": [0], "source": "download/call.wav"}
    write_jsonl(tmp_path / "manifests/x_recordings_dev.jsonl", [{"id": "r", "sources": [source]}])
    said = {"id": "u", "recording_id": "r", "start": 0.5, "duration": 2, "text": "hej", "speaker": "s"}
    supervisions = write_jsonl(tmp_path / "manifests/x_supervisions_dev.jsonl", [said | {"language": "Swedish"}])
    (turn,) = read(tmp_path / named).values()
    assert (turn.reference, turn.speaker, turn.language, turn.dialogue) == ("hej", "s", "sv", "r")
    assert turn.audio[:3] == (str(tmp_path / "download/call.wav"), 500, 2500)
    write_jsonl(supervisions, [said | {"recording_id": "q"}])
    with pytest.raises(TracekitError, match=r"line 1: x_recordings_dev\.jsonl has no recording 'q'"):
        read(tmp_path / named)


@pytest.mark.parametrize("named", ["", "ss-corpus-en.tsv"])
def test_spontaneous_speech_keeps_speakers_text_and_the_question(tmp_path, named):
    make_corpus(tmp_path / "audios", 2)  # The second is a reported clip, which the main table leaves out.
    (tmp_path / "ss-reported-audios-en.tsv").write_text("client_id\taudio_file\nc2\tturn-02.opus\n")
    (tmp_path / "ss-corpus-en.tsv").write_text(
        "client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tlanguage\tsplit\n"
        'c1\t1\tturn-01.opus\t3100\tWhat do you cook?\t"Soup, mostly\tEnglish\tunassigned\n'
    )
    (turn,) = read(tmp_path / named).values()
    assert (turn.id, turn.speaker, turn.reference, turn.language) == ("turn-01", "c1", '"Soup, mostly', "en")
    assert turn.context == (("assistant", "What do you cook?"),)
    assert turn.audio[:3] == (str(tmp_path / "audios/turn-01.opus"), 0, None)


def test_parquet_with_the_sound_inside_beside_it_or_decoded(tmp_path):
    make_corpus(tmp_path / "elsewhere", 1, first=3)
    sounds = [cell(1, "one.opus"), cell(2), {"bytes": None, "path": "elsewhere/turn-03.opus"}]
    table = pa.table({"file": ["x", "y", "z"], "audio": sounds, "sentence": ["a", "b", "c"]})
    pq.write_table(table, tmp_path / "test.parquet", row_group_size=2)
    decoded = {"array": speech(4).tolist(), "sampling_rate": 16_000}
    pq.write_table(pa.table({"id": [7], "sound": [decoded]}), tmp_path / "more.parquet")
    turns = read(tmp_path)
    for key, number in {"test/one": 1, "test/000001": 2, "test/turn-03": 3, "7": 4}.items():
        assert (load_audio(turns.pop(key).audio) == speech(number)).all()
    assert not turns


def test_eot_bench_rows_keep_their_spans_and_messages(tmp_path):
    # speech  ..#######...####.#####.......
    spans = [{"start": 1.2, "end": 1.85}, {"start": 2.3, "end": 2.41}, {"start": 2.9, "end": 3.4}]
    row = {
        "id": "r1",
        "language": "en",
        "audio": cell(3),
        "silence_spans": [span | {"label": None} for span in spans],
        "words": [{"word": "Tell", "start": 0.25, "end": 0.5}, {"word": " Maria", "start": 0.5, "end": 1.2}],
        "messages": [{"role": "assistant", "content": "Yes?"}],
    }
    holds_only = row | {"id": "r2", "silence_spans": [spans[0] | {"label": "hold"}]}
    two_ends = row | {"id": "r3", "silence_spans": [span | {"label": "eot"} for span in spans]}
    (tmp_path / "data/en").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([row, holds_only, two_ends]), tmp_path / "data/en/validation.parquet")
    summary = tracekit.replay(tmp_path / "data", run=tmp_path / "run", recognizer=LOUDNESS).attrs["summary"]
    assert list(summary["failed"]) == ["en/r3"] and "the last may be an eot" in summary["failed"]["en/r3"]
    trace, unfinished = traces(tmp_path / "run").values()
    assert trace.has_end and not unfinished.has_end
    assert (unfinished.speech, unfinished.audio.end_ms) == (((250, 1200),), 1850) and unfinished.partials
    assert trace.speech == ((250, 1200), (1850, 2300), (2410, 2900))
    assert (trace.reference, trace.context) == ("Tell Maria", (("assistant", "Yes?"),))
    assert json.loads(trace.extra["silence_spans"]) == [
        {"start_ms": 1200, "end_ms": 1850, "label": "hold"},
        {"start_ms": 2300, "end_ms": 2410, "label": "hold"},
        {"start_ms": 2900, "end_ms": 3400, "label": "eot"},
    ]


@pytest.mark.parametrize(
    "place, count, key, language, words",
    [
        ("commonvoice", 80, "zh-CN/common_voice_zh-CN_22108263", "zh", "中共"),
        ("commonvoice/en", 20, "common_voice_en_78545", "en", "Kentucky"),
        ("librispeech/LibriSpeech", 4, "1089-134691-0000", "en", "WAIT NO LONGER"),
        ("librispeech", 4, "LibriSpeech/test-clean/1089/134691/1089-134691-0000", None, "wait no longer"),
        ("lhotse/test/fixtures/ami/cuts.json", 2, "ES2011a.Headset-0-40s-46s-0-4", "en", "ABBIE"),
        ("lhotse", 4, "test/fixtures/ljspeech/LJ002-0020", "en", "THIRTEEN"),
    ],
)
def test_real_layouts(data, place, count, key, language, words):
    turns = read(data / "layouts" / place)
    assert len(turns) == count
    assert turns[key].language == language and words in turns[key].reference
    assert all(len(load_audio(turn.audio)) > 8000 for turn in turns.values())


def lhotse_pair(folder, extension=".jsonl", **changes):
    source = {"type": "file", "channels": [0], "source": "call.wav"}
    write_jsonl(folder / "recordings.jsonl", [{"id": "caf\u00e9", "sources": [source]}])
    said = {"id": "u", "recording_id": "caf\u00e9", "start": 0.5, "duration": 2, "speaker": "s"}
    write_jsonl(folder / f"supervisions{extension}", [said | changes])
    return folder


@pytest.mark.parametrize("extension", [".JSONL", ".json"])
def test_lhotse_manifests_pair_up_whatever_their_extensions_and_accents(tmp_path, extension):
    (turn,) = read(lhotse_pair(tmp_path, extension, recording_id="cafe\u0301")).values()
    assert (turn.speaker, turn.dialogue, turn.audio.selection) == ("s", "caf\u00e9", (500, 2500, None))


@pytest.mark.parametrize("key", ["start", "duration"])
def test_a_lhotse_supervision_without_its_times_is_refused(tmp_path, key):
    with pytest.raises(TracekitError, match="line 1: a start or duration is empty"):
        read(lhotse_pair(tmp_path, **{key: None}))


@pytest.mark.parametrize(("name", "clips"), [("ss-corpus-en.TSV", "audios"), ("validated.TSV", "clips")])
def test_common_voice_saved_again_by_a_spreadsheet(tmp_path, name, clips):
    (tmp_path / clips).mkdir()
    header = "client_id\tpath\tsentence\tlocale\n"
    (tmp_path / name).write_text(header + 'c\ta.mp3\t"Say ""rice"" now"\ten\nc\tb.mp3\t"Rice"\ten\n')
    assert [turn.reference for turn in read(tmp_path).values()] == ['Say "rice" now', '"Rice"']
    (tmp_path / name).write_text(header + 'c\ta.mp3\t"Soup\nand rice"\ten\n')
    with pytest.raises(TracekitError, match="line 2: a quoted cell goes on in the next line"):
        read(tmp_path)
