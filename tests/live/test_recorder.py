"""The Recorder's plain methods: its files, its sound, and faults that must not reach the call."""

import gc
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

import tracekit
from tracekit import Recorder, TracekitError
from tracekit.audio.decoding import load_audio, to_pcm
from tracekit.audio.vad import FRAME_MS, FRESH_AFTER_FRAMES, find_speech
from tracekit.live.recording import call_files, call_log, recorder, writer
from tracekit.logs.recorded_call import read_call
from tracekit.traces import Clip
from ways_in import quiet, speech, traces, wait_until


@pytest.fixture
def clock(monkeypatch):
    """The Recorder's clock, which stands at `now_s` until the test moves it."""
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    for module in (recorder, call_log, writer):
        monkeypatch.setattr(module, "time", clock)
    return clock


def lines(call):
    return [json.loads(line) for line in call.path.read_text().splitlines()]


def finish(call):
    call.close()
    assert call.flush(30)
    return read_call(call.path)


def play(call, clock, samples, rate=16_000, arrival=lambda due_s: due_s):
    """Feed 20 ms at a time. `arrival` gives when each piece comes, or None if it is lost."""
    step = rate // 50
    for index in range(len(samples) // step):
        if (arrived_s := arrival((index + 1) / 50)) is not None:
            clock.now_s = max(clock.now_s, arrived_s)
            call.feed(to_pcm(samples[index * step : (index + 1) * step]), sample_rate=rate)


def python(script, *arguments):
    return [sys.executable, "-c", script, *map(str, arguments)]


def test_a_call_is_written_as_documented_and_only_its_owner_can_read_it(tmp_path, clock):
    umask = os.umask(0)
    try:
        with Recorder(tmp_path / "calls", audio=True).call(speaker=7, language="de") as call:
            call.feed(np.zeros(1600, np.int16))
            clock.now_s = 0.4
            call.speaking(True, ago_ms=200)
            call.partial("grüß")
            call.final("Grüß Gott.", language="de-AT")
            call.turn_ended()
            call.agent_speaking(True)
            call.agent_said("Hallo!")
        assert call.flush()
    finally:
        os.umask(umask)
    header, *events = lines(call)
    assert header.pop("started_at").endswith("+00:00")
    assert f"{header.pop('id')}.call.jsonl" == call.path.name
    assert header == {"format": "tracekit-call", "format_version": 1, "audio": True, "speaker": "7", "language": "de"}
    assert events == [
        {"time_ms": 300, "type": "app_speech", "speaking": True},
        {"time_ms": 500, "type": "partial", "text": "grüß"},
        {"time_ms": 500, "type": "final", "text": "Grüß Gott.", "language": "de-AT"},
        {"time_ms": 500, "type": "turn_ended"},
        {"time_ms": 500, "type": "agent_speech", "speaking": True},
        {"time_ms": 500, "type": "agent_line", "text": "Hallo!"},
        {"time_ms": 500, "type": "end"},
    ]
    assert [stat.S_IMODE(path.stat().st_mode) for path in call.path.parent.iterdir()] == [0o600, 0o600]
    assert stat.S_IMODE(call.path.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("audio", [False, True])
def test_our_voice_detector_finds_the_speech_but_sound_is_kept_only_when_asked(tmp_path, clock, audio):
    samples = np.concatenate([quiet(0.5), speech(30), quiet(1)])
    call = Recorder(tmp_path, audio=audio).call()
    play(call, clock, samples, arrival=lambda due_s: call.flush() and due_s)
    recorded = finish(call)
    heard = np.frombuffer(to_pcm(samples), "<i2")[: len(samples) // 320 * 320]
    assert tuple(recorded.speech) == find_speech(heard / np.float32(32768))
    assert len(recorded.speech) > 1
    assert len(list(tmp_path.iterdir())) == 1 + audio
    if audio:
        assert np.array_equal(soundfile.read(recorded.sound, dtype="int16")[0], heard)


@pytest.mark.parametrize(
    ("rate", "arrival", "start_s"),
    [
        (48_000, lambda due_s: due_s + (due_s * 7919 % 0.05), 0),
        (8000, lambda due_s: 2.3 if 1.5 < due_s < 2.3 else due_s, 0),
        (24_000, lambda due_s: None if 2.9 < due_s < 6.5 else due_s, 0),
        (16_000, lambda due_s: due_s + 600, 600),
        (16_000, lambda due_s: 0, 0),
    ],
    ids=["jitter", "a stall in mid-speech", "a muted microphone", "a late start", "faster than it is spoken"],
)
def test_sound_and_events_stay_on_one_clock(tmp_path, clock, rate, arrival, start_s):
    samples = np.concatenate([quiet(1), speech(1)[:28_800], quiet(4), speech(2)[:16_000], quiet(1.5)])
    call = Recorder(tmp_path, audio=True).call()
    play(call, clock, soxr.resample(samples, 16_000, rate), rate, arrival)
    call.final("Done.")
    recorded = finish(call)
    starts_ms = pytest.approx([span.start_ms for span in find_speech(samples)], abs=100)
    assert [span.start_ms - start_s * 1000 for span in recorded.speech] == starts_ms
    stored = find_speech(load_audio(Clip(str(recorded.sound), start_s * 1000)))
    assert [span.start_ms for span in stored] == starts_ms
    assert recorded.updates[0].time_ms == pytest.approx(9300 + start_s * 1000, abs=60)


def test_each_turn_gets_a_fresh_voice_detector_as_in_replay(tmp_path, clock):
    samples = np.concatenate([speech(4), quiet(2.5), 0.02 * speech(3)]).astype(np.float32)
    call = Recorder(tmp_path).call()
    call.feed(samples)
    first, *later = finish(call).speech
    fresh_ms = first.end_ms + FRESH_AFTER_FRAMES * FRAME_MS
    assert later == [(start + fresh_ms, end + fresh_ms) for start, end in find_speech(samples[16 * fresh_ms :])]
    assert later and later != list(find_speech(samples)[1:])


def test_a_buffer_that_the_app_fills_again_and_two_channels_are_stored_rightly(tmp_path, clock):
    call, buffer = Recorder(tmp_path, audio=True).call(), np.empty(640, np.int16)
    for level in (100, 300):
        buffer[::2], buffer[1::2] = level, 3 * level
        call.feed(memoryview(buffer), channels=2)
    assert soundfile.read(finish(call).sound, dtype="int16")[0].tolist() == [200] * 320 + [600] * 320


@pytest.mark.parametrize(
    "misuse",
    [
        lambda call: call.feed(b"odd"),
        lambda call: call.feed(np.zeros(10), sample_rate=16),
        lambda call: call.feed(None),
        lambda call: call.speaking(True, ago_ms="soon"),
    ],
)
def test_a_bad_argument_stops_the_recording_with_one_warning_and_keeps_what_came_before(tmp_path, caplog, misuse):
    with Recorder(tmp_path).call() as call:
        call.final("My card number.")
        misuse(call)
        misuse(call)
        call.final("Lost.")
    assert not call.flush()
    assert [line["type"] for line in lines(call)[1:]] == ["final"]
    (warning,) = caplog.messages
    assert call.error.rstrip(".") in warning and "card" not in warning


def test_attach_names_what_it_takes(tmp_path):
    with pytest.raises(TracekitError, match=r"not a dict\. In any other app, use Recorder\.call"):
        Recorder(tmp_path).attach({})


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path, caplog):
    (tmp_path / "file").write_text("mine")
    with Recorder(tmp_path / "file" / "calls").call() as call:
        for _ in range(3):
            call.partial("hello")
            assert not call.flush()
    assert len(caplog.messages) == 1 and "Not a directory" in call.error


def test_the_last_of_the_disk_is_left_to_the_app(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**11, free=10**8))
    call = Recorder(tmp_path).call()
    call.partial("hello")
    assert not call.flush()
    assert call.error == "the disk is nearly full" and not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".jsonl", ".wav"])
def test_no_file_is_replaced(tmp_path, suffix):
    call = Recorder(tmp_path, audio=True).call()
    (mine := call.path.with_suffix(suffix)).write_text("mine")
    call.feed(np.zeros(32_000))
    assert not call.flush()
    assert mine.read_text() == "mine"


def test_a_stuck_disk_blocks_no_call_and_memory_is_bounded(tmp_path, monkeypatch, caplog):
    stuck, released, write_all = threading.Event(), threading.Event(), call_files._write_all

    def slowly(file, data):
        stuck.set()
        assert released.wait(60)
        write_all(file, data)

    monkeypatch.setattr(call_files, "_write_all", slowly)
    monkeypatch.setattr(writer, "MAX_WAITING_BYTES", 100_000)
    call = Recorder(tmp_path).call()
    call.partial("0")
    assert stuck.wait(60)
    for number in range(1, 10_000):
        call.partial(str(number))
    assert len(writer.WRITER._waiting) < 250
    released.set()
    wait_until(lambda: not writer.WRITER._waiting_bytes)
    call.partial("after a hole")
    call.close()
    assert not call.flush() and len(caplog.messages) == 1
    texts = [line["text"] for line in lines(call)[1:]]  # There is no hole, and no claim that the call has ended.
    assert texts == list(map(str, range(len(texts)))) and len(texts) > 200
    with Recorder(tmp_path).call() as later:
        later.final("The next call is recorded.")
    assert later.flush()


def test_many_calls_at_once_keep_apart_and_leave_no_file_open(tmp_path):
    shared = Recorder(tmp_path)

    def talk(number):
        call = shared.call()  # It is dropped without being closed.
        for word in range(20):
            call.partial(f"{number} {word}")
        return call.path

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(talk, range(100)))
    gc.collect()
    assert writer.WRITER.flush(30)
    for number, call in enumerate(map(read_call, paths)):
        assert call.is_finished and [item.update.text for item in call.updates] == [f"{number} {n}" for n in range(20)]
    assert not [log for log in writer.WRITER._open if log.path.parent == tmp_path]


FORKING = """
import multiprocessing, sys, numpy, tracekit
recorder = tracekit.Recorder(sys.argv[1], audio=True)
call = recorder.call()
call.feed(numpy.zeros(160_000))
call.final("parent")

def child(name):
    with call:
        call.feed(numpy.zeros(16_000))
        call.final(name)

children = [multiprocessing.get_context("fork").Process(target=child, args=[name]) for name in "abc"]
for process in children:
    process.start()
for process in children:
    process.join()
call.final("still the parent")
assert not {"torch", "transformers", "pandas", "pyarrow", "pipecat", "livekit"} & set(sys.modules)
"""


def test_forked_children_record_into_their_own_files_and_an_exit_loses_nothing(tmp_path):
    subprocess.run(python(FORKING, tmp_path), check=True, timeout=120)
    calls = list(map(read_call, tmp_path.glob("*.jsonl")))
    said = sorted([item.update.text for item in call.updates] for call in calls)
    assert said == [["a"], ["b"], ["c"], ["parent", "still the parent"]]
    assert all(call.is_finished for call in calls)
    assert sorted(call.sound_ms for call in calls) == [1000, 1000, 1000, 10_000]


TALKING = """
import itertools, resource, sys, time, numpy, tracekit
folder, sound, largest_file = sys.argv[1], numpy.load(sys.argv[2]), int(sys.argv[3])
resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
call = tracekit.Recorder(folder, audio=True).call()
for number in range(5):
    call.feed(sound)
    call.final(f"Turn {number}.")
    call.turn_ended()
    call.agent_speaking(True)
    call.feed(numpy.zeros(24_000))
    call.agent_speaking(False)
    if largest_file > 0:
        call.flush()
print(call.error, flush=True)
while largest_file < 0:
    call.partial("and then")
    call.feed(sound[8000:8320])
    time.sleep(0.02)
"""


def talking(tmp_path, largest_file):
    np.save(tmp_path / "sound.npy", np.concatenate([speech(1)[:24_000], quiet(0.5)]))
    return python(TALKING, tmp_path / "calls", tmp_path / "sound.npy", largest_file)


def test_a_killed_call_and_one_that_is_still_going_on_import_with_their_sound(tmp_path):
    folder, run = tmp_path / "calls", tmp_path / "run"
    with subprocess.Popen(talking(tmp_path, -1), stdout=subprocess.PIPE) as app:
        try:
            wait_until(lambda: any("and then" in path.read_text() for path in folder.glob("*.jsonl")), app)
            assert tracekit.import_logs(folder, run=run).attrs["summary"]["added"] == 5
            time.sleep(0.3)
        finally:
            app.send_signal(signal.SIGKILL)
    summary = tracekit.import_logs(folder, run=run).attrs["summary"]
    assert (summary["imported"], summary["added"], summary["recorded"]["unfinished_calls"]) == (5, 0, 1)
    for number, trace in enumerate(traces(run).values()):
        assert trace.final == f"Turn {number}."
        assert find_speech(load_audio(trace.audio))[-1].end_ms == pytest.approx(trace.speech_end_ms, abs=100)


def test_a_disk_that_fills_in_mid_write_leaves_a_call_that_imports(tmp_path):
    app = subprocess.run(talking(tmp_path, 300_001), capture_output=True, text=True, timeout=120, check=True)
    assert app.stdout == "File too large\n" and app.stderr.count("\n") == 1
    frame = tracekit.import_logs(tmp_path / "calls", run=tmp_path / "run")
    assert list(frame["final"]) == ["Turn 0.", "Turn 1."]
    assert frame.attrs["summary"]["recorded"]["turns_with_audio"] == 2
