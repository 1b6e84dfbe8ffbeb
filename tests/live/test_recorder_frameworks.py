"""The Recorder inside the real frameworks, with their own voice detectors and timers and a scripted recognizer."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

import tracekit
from framework_calls import PLAYERS
from framework_parity import one_call
from made_up import SENTENCES, turn
from recorder_circle import REPLY, record
from simulated_time import on_loop_time, run_simulated
from spliced import spliced_turns
from tracekit import Endpointer, Policy, Recorder
from tracekit.audio.decoding import load_audio, to_pcm
from tracekit.audio.vad import find_speech
from tracekit.detectors.baselines import WordCount
from tracekit.detectors.detector import Detector, Mode
from tracekit.live.recording.writer import WRITER
from tracekit.logs.recorded_call import read_call
from tracekit.traces import Clip
from ways_in import SAMPLE_AUDIO, traces

TIMER_MS = 500


@pytest.fixture(params=list(PLAYERS))
def framework(request):
    pytest.importorskip({"pipecat": "pipecat", "livekit": "livekit.agents"}[request.param])
    return request.param


def only_call(folder):
    assert WRITER.flush(30)
    (log,) = folder.glob("*.jsonl")
    return read_call(log)


def spoken_turns(folder, turns):
    """Turns with many pauses, in which each stretch of speech adds words to a sentence."""
    sentences = (sentence.split() for sentence in SENTENCES if len(sentence.split()) > 6)
    for trace, said in zip(spliced_turns(folder, turns), sentences, strict=False):
        count = len(trace.speech)
        partials = {end: " ".join(said[: len(said) * n // count]) for n, (_, end) in enumerate(trace.speech, 1)}
        yield turn(trace.id, partials, " ".join(said), trace.speech, audio=trace.audio)


def test_record_import_score_train_and_load(framework, tmp_path, small_llama):
    spoken, run = list(spoken_turns(tmp_path / "audio", 12)), tmp_path / "run"
    made = record(framework, TIMER_MS, [spoken], Recorder(tmp_path / "calls", audio=True))
    counts = tracekit.import_logs(tmp_path / "calls", run=run).attrs["summary"]["recorded"]
    found = list(traces(run).values())

    assert counts["cut_off_by_app"] == made - len(spoken) > 2  # The app split turns, and the import joins them again.
    assert (counts["unfinished_calls"], counts["turns_with_audio"]) == (0, len(spoken))
    for said, heard in zip(spoken, found, strict=True):
        assert heard.final == said.final
        # The voice detector's frames fall differently in the call, so it may find a soft sound more or less.
        spoken_ms = [sum(end - start for start, end in trace.speech) for trace in (said, heard)]
        assert spoken_ms[1] == pytest.approx(spoken_ms[0], rel=0.2)
        assert find_speech(load_audio(heard.audio))[-1].end_ms == pytest.approx(heard.speech_end_ms, abs=130)
    assert {trace.context[-1] for trace in found[1:]} == {("assistant", REPLY)}

    score = tracekit.score("word-count", run=run, split="all", current=f"timer,timeout_ms={TIMER_MS}")
    long_pauses = sum(end - start > TIMER_MS for trace in spoken for start, end in trace.pauses)
    assert score.attrs["summary"]["current"]["cutoffs"] == pytest.approx(long_pauses, abs=2)

    tracekit.label(run=run, within=0)
    tracekit.train(run=run, base=small_llama, epochs=1)
    endpointer = Endpointer.load(run / "detector", wait_ms=60_000)
    assert 0 < endpointer.fork().update(0, found[0].final, speaking=True).probability < 1
    assert endpointer.feed(np.pad(load_audio(found[0].audio), (0, 80_000)), found[0].final).ended


def test_it_records_beside_tracekits_own_adapter(framework, tmp_path):
    said = next(spoken_turns(tmp_path / "audio", 1))
    endpointer = Endpointer(Detector("timer", (WordCount("words"),), modes={"text": Mode(Policy(1, 200, TIMER_MS))}))
    assert record(framework, endpointer, [[said]], Recorder(tmp_path / "calls")) > 1
    frame = tracekit.import_logs(tmp_path / "calls", run=tmp_path / "run")
    assert list(frame["final"]) == [said.final] and frame.attrs["summary"]["recorded"]["pauses"] == len(said.pauses)


def test_a_recorder_that_cannot_write_changes_nothing_in_the_call(framework, tmp_path, caplog):
    (tmp_path / "file").touch()
    said = turn("yes", {700: "Yes."}, "Yes.", [(320, 800)], audio=Clip(str(SAMPLE_AUDIO / "turn-02.opus")))
    turns = []
    for recorder in (None, Recorder(tmp_path / "file" / "calls", audio=True)):
        playback = replace(one_call([said], 350, 1000)[0], recorder=recorder)
        run_simulated(on_loop_time(PLAYERS[framework](TIMER_MS, playback)))
        turns.append([(round(time_ms), text) for time_ms, text in playback.turns])
    assert WRITER.flush(30)
    assert turns[0] == turns[1] and len(turns[0]) == 1
    assert caplog.text.count("its recording in") == 1


def test_the_frameworks_late_reports_of_speech_are_dated_back(framework, tmp_path, monkeypatch):
    monkeypatch.setattr("tracekit.live.recording.recorder.CallRecording.feed", lambda *_, **__: None)
    audio = Clip(str(SAMPLE_AUDIO / "turn-40.opus"))
    speech = find_speech(load_audio(audio))
    record(framework, TIMER_MS, [[turn("t", {}, "", speech, audio=audio)]], Recorder(tmp_path))
    call = only_call(tmp_path)
    assert call.speech_from == "the app's voice detector"
    assert np.abs(np.array(call.speech) - speech).max() < 130


def test_pipecat_copies_of_frames_and_a_second_track_are_not_recorded(tmp_path):
    pytest.importorskip("pipecat")
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.workers.runner import WorkerRunner

    class Shouting(FrameProcessor):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.TranscriptionFrame):
                frame = frames.TranscriptionFrame(frame.text.upper(), "", "")
            await self.push_frame(frame, direction)

    async def call():
        worker = PipelineWorker(Pipeline([Shouting()]), enable_rtvi=False)
        Recorder(tmp_path, audio=True).attach(worker)
        sound = [frames.UserAudioRawFrame(bytes(3200), 16_000, 1, user_id=user) for user in "abab"]
        await worker.queue_frames([*sound, frames.TranscriptionFrame("Yes.", "+15550100", ""), frames.EndFrame()])
        runner = WorkerRunner()
        await runner.add_workers(worker)
        await runner.run()

    run_simulated(on_loop_time(call()))
    recorded = only_call(tmp_path)
    assert [item.update.text for item in recorded.updates] == ["Yes."]
    assert recorded.sound_ms == 200 and recorded.is_finished and "5550100" not in recorded.path.read_text()


def test_livekit_is_joined_in_mid_call_and_followed_to_a_new_input(tmp_path):
    pytest.importorskip("livekit.agents")
    from livekit import agents, rtc
    from livekit.agents.voice.io import AudioInput

    class Microphone(AudioInput):
        def __init__(self, level):
            super().__init__(label="microphone")
            self.frames, self.is_over = self.generate(level), asyncio.Event()

        async def generate(self, level):
            for _ in range(25):
                await asyncio.sleep(0.02)
                yield rtc.AudioFrame(to_pcm(np.full(320, level)), 16_000, 1, 320)
            self.is_over.set()

        async def __anext__(self):
            return await anext(self.frames)

    async def call():
        session = agents.AgentSession(vad=None, turn_handling={"turn_detection": "manual"})
        session.input.audio = first = Microphone(0.25)
        await session.start(agents.Agent(instructions=""))
        await asyncio.sleep(0.11)  # The sixth frame is being awaited.
        Recorder(tmp_path, audio=True).attach(session)
        await asyncio.wait_for(first.is_over.wait(), 5)
        second = Microphone(0.5)
        session.input.audio = AudioInput(label="wrapper", source=second)
        await session.say("Go on.")
        await asyncio.wait_for(second.is_over.wait(), 5)
        await session.aclose()

    run_simulated(on_loop_time(call()))
    samples = load_audio(Clip(str(only_call(tmp_path).sound)))
    assert [(samples == level).sum() // 320 for level in (0.25, 0.5)] == [19, 24]
