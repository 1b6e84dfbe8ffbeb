"""Messages here are model-written after the services' documentation, except in the tests of real captures."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest

import tracekit
import vendor_messages
from tracekit import TracekitError
from tracekit.audio.channels import speech_by_channel
from tracekit.text import normalize
from vendor_messages import azure, deepgram, in_every_format, soniox, timed
from ways_in import quiet, speech, traces, write


@pytest.fixture
def load(tmp_path):
    def run(messages, **options):
        found, run.summary = vendor_messages.load(tmp_path, messages, **options)
        return found

    return run


ORDER = [
    {"type": "SpeechStarted", "channel": [0, 1], "timestamp": 0.2},
    deepgram("a large", 0.2, 1.0),
    deepgram("a large pizza with", 0.2, 2.0),
    deepgram("A large pizza", 0.2, 1.5, True),  # It covers less than the interim before it.
    deepgram("", 1.5, 2.4),
    deepgram("with olives", 1.5, 3.0),
    deepgram("with olives.", 1.5, 3.5, True, from_finalize=True),
    {"type": "UtteranceEnd", "channel": [0, 1], "last_word_end": 3.5},
]


def test_deepgram_segments_join_and_speech_final_ends_nothing(load):
    (trace,) = load(ORDER)
    assert trace.partials == (
        (1000, "a large", ""),
        (2000, "a large pizza with", ""),
        (2000, "A large pizza", "A large pizza"),
        (3000, "A large pizza with olives", "A large pizza"),
        (3500, "A large pizza with olives.", "A large pizza with olives."),
    )
    assert (trace.id, trace.final, trace.speech, trace.speech_end_ms) == (
        "call",
        "A large pizza with olives.",
        None,
        None,
    )
    assert "leave out the service's delay" in load.summary["times_from"][0]


def test_silence_between_words_ends_a_turn_and_a_new_import_cuts_anew(load):
    messages = [*ORDER, deepgram("thanks", 6.0, 6.5), deepgram("Thanks.", 6.0, 6.5, True), deepgram("oh", 12, 13)]
    first, second = load(messages)
    assert (first.id, second.id, load.summary["without_final"]) == ("call/0001", "call/0002", 1)
    assert second.partials[0] == (1000, "thanks", "") and second.dialogue == "call"
    assert [trace.final for trace in load(messages[:-1], split_at_ms=3000)] == ["A large pizza with olives. Thanks."]


def stamps(unit, zero=0):
    return [zero + unit * seconds for seconds in (0.3, 1.2, 2.25, 2.3, 2.6, 3.2, 3.7, 4.5)]


@pytest.mark.parametrize(
    "key, times, delay_ms",
    [
        ("ts", stamps(1), 200),
        ("ts", stamps(1000), 200),
        ("time_ms", stamps(1000), 200),
        ("timestamp", stamps(1, 1.8e9), 0),
        ("receivedAt", stamps(1000, 1.8e12), 0),
        ("t", stamps(1, 86_000), 0),
        ("time", [datetime.fromtimestamp(s, UTC).isoformat() for s in stamps(1, 1.8e9)], 0),
    ],
)
@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_arrival_times_in_any_clock(load, key, times, delay_ms, encode):
    (trace,) = load([{key: time, "data": encode(message)} for time, message in zip(times, ORDER, strict=True)])
    assert [partial.time_ms - delay_ms for partial in trace.partials] == [1000, 2050, 2100, 3000, 3500]
    assert ("no delay" in load.summary["times_from"][0]) == (delay_ms == 0)


def test_an_array_and_indented_objects_read_like_lines(tmp_path, load):
    expected = load(ORDER)
    for text in (json.dumps(ORDER, indent=1), "\n".join(json.dumps(message, indent=2) for message in ORDER)):
        (tmp_path / "call.jsonl").write_text(text)
        tracekit.import_logs(tmp_path / "call.jsonl", run=tmp_path / "other")
        assert list(traces(tmp_path / "other").values()) == expected


def test_flux_ending_a_turn_at_a_pause_does_not_split_it(load):
    events = [
        ("Update", 0, 0.25, ""),
        ("StartOfTurn", 0, 0.5, "I need"),
        ("EndOfTurn", 0, 1.5, "I need a"),
        ("StartOfTurn", 1, 2.0, "taxi"),
        ("EagerEndOfTurn", 1, 2.5, "taxi."),
        ("EndOfTurn", 1, 3.0, "taxi."),
    ]
    keys = ("event", "turn_index", "audio_window_end", "transcript")
    (trace,) = load([{"type": "Connected"}, *({"type": "TurnInfo", **dict(zip(keys, e, strict=True))} for e in events)])
    assert [p[:2] for p in trace.partials] == [
        (500, "I need"),
        (1500, "I need a"),
        (2000, "I need a taxi"),
        (2500, "I need a taxi."),
        (3000, "I need a taxi."),
    ]


def test_assemblyai_shows_its_newest_word_and_both_of_its_endings(load):
    def turn(seconds, text, final_words, transcript, ended=False):
        words = [
            {"text": word, "start": 300 * n, "end": 300 * n + 250, "word_is_final": n < final_words}
            for n, word in enumerate(text.split())
        ]
        message = {"type": "Turn", "turn_order": 0, "end_of_turn": ended, "transcript": transcript, "words": words}
        return {"ts": 1.8e9 + seconds, "payload": message}

    opening = {"ts": 1.8e9, "payload": {"type": "Begin", "id": "x"}}
    (trace,) = load(
        [
            opening,
            turn(0.6, "lights", 0, ""),
            turn(0.9, "lights off", 1, "lights"),
            turn(1.4, "lights off", 2, "lights off", True),
            turn(1.5, "Lights off.", 2, "Lights off.", True),
        ]
    )
    assert trace.partials == (
        (600, "lights", ""),
        (900, "lights off", "lights"),
        (1400, "lights off", "lights off"),
        (1500, "Lights off.", "Lights off."),
    )
    assert trace.final == "Lights off."


def aws(*results):
    keys = ("ChannelId", "ResultId", "StartTime", "EndTime", "IsPartial")
    rows = [dict(zip(keys, result, strict=False), Alternatives=[{"Transcript": result[-1]}]) for result in results]
    return {"Transcript": {"Results": rows}}


def test_aws_channels_interleave_and_the_other_side_ends_a_turn(load):
    messages = [
        aws(),
        aws(("ch_0", "a", 0, 1, True, "My card"), ("ch_1", "b", 0.9, 1, True, "Which")),
        aws(("ch_0", "a", 0, 1.1, False, "My card.")),
        aws(("ch_1", "b", 1.2, 2, False, "Which one?")),
        aws(("ch_0", "c", 2.2, 2.6, False, "Debit.")),
    ]
    with pytest.raises(TracekitError, match=r"channels 0 and 1. Pick the user's with --channel"):
        load(messages)
    assert [(trace.final, trace.context) for trace in load(messages, channel=0)] == [
        ("My card.", ()),
        ("Debit.", (("assistant", "Which one?"),)),
    ]


def test_openai_replies_become_context(load):
    def item(name, start_ms, *deltas):
        yield {"type": "input_audio_buffer.speech_started", "item_id": name, "audio_start_ms": start_ms}
        yield {"type": "input_audio_buffer.speech_stopped", "item_id": name, "audio_end_ms": start_ms + 900}
        kind = "conversation.item.input_audio_transcription"
        yield from ({"type": f"{kind}.delta", "item_id": name, "delta": delta} for delta in deltas)
        yield {"type": f"{kind}.completed", "item_id": name, "transcript": "".join(deltas)}

    reply = {"type": "response.output_audio_transcript.done", "item_id": "r", "transcript": "When?"}
    first, second = load([*item("a", 0, "Book", " it"), reply, *item("b", 5000, "To", "day")])
    assert [partial.text for partial in first.partials + second.partials] == [
        "Book",
        "Book it",
        "Book it",
        "To",
        "Today",
        "Today",
    ]
    assert second.context == (("assistant", "When?"),)


def test_the_recording_delimits_turns_and_tells_their_pauses(tmp_path, load):
    samples = np.concatenate([speech(1), quiet(3), speech(4)])
    write(tmp_path / "audio/call.wav", samples)
    spans = [(start / 1000, end / 1000) for start, end in speech_by_channel([samples[:, None]]).speech[0]]
    texts = ["Set a timer for", "twelve minutes.", "What's the weather?"]
    messages = [deepgram(text, *span, True) for text, span in zip(texts, spans, strict=True)]
    first, second = load(messages, corpus=tmp_path / "audio", split_at_ms=2000)
    assert (first.final, len(first.pauses), second.pauses) == ("Set a timer for twelve minutes.", 1, [])
    assert second.speech[0].start_ms == 500 and second.partials[-1].time_ms == second.speech_end_ms
    assert second.audio.start_ms == round(spans[2][0] * 1000) - 500

    straddling = [messages[0], deepgram("twelve minutes. What's the weather?", spans[1][0], spans[2][1], True)]
    (trace,) = load(straddling, corpus=tmp_path / "audio", split_at_ms=2000)
    assert len(trace.speech) == 3
    with pytest.raises(TracekitError, match="Is it its audio"):
        load([deepgram("late", 60, 61, True)], corpus=tmp_path / "audio")


@pytest.mark.parametrize(
    "messages, options, message",
    [
        ([deepgram("a", 9, 10, True), deepgram("b", 0, 1, True)], {}, "line 2: the stream starts again"),
        ([ORDER[1], {"channel": {"alternatives": []}}], {}, "line 2: not a whole deepgram message"),
        ([{"ts": 1, "payload": ORDER[1]}, ORDER[2]], {}, "line 2: its arrival time"),
        (ORDER, {"format": "aws"}, "no transcripts from aws"),
        (ORDER, {"format": "other"}, "--format takes"),
        (
            [{"type": "transcript", "text": "hi", "is_final": True}],
            {},
            "unknown format.*deepgram, .*livekit and events",
        ),
        ([{"text": "hi", "time_ms": 300}], {}, "no id"),
    ],
)
def test_a_bad_log_is_named(load, messages, options, message):
    with pytest.raises(TracekitError, match=message):
        load(messages, **options)


def shown(trace):
    return [partial[:2] for partial in trace.partials]


@pytest.mark.parametrize(
    "final_key, end",
    [
        ("isFinal", lambda seconds: {"resultEndTime": f"{seconds}.500s"}),
        ("is_final", lambda seconds: {"result_end_offset": f"{seconds}.5s"}),
        ("isFinal", lambda seconds: {"resultEndTime": {"seconds": str(seconds), "nanos": 500_000_000}}),
    ],
)
def test_google_joins_the_pieces_of_an_interim(load, final_key, end):
    def result(text, seconds, is_final=False):
        return {"alternatives": [{"transcript": text}], **end(seconds)} | ({final_key: True} if is_final else {})

    (trace,) = load(
        [
            {"speechEventType": "SPEECH_ACTIVITY_BEGIN"},
            {"results": [result("call my", 0), result(" sis", 1)]},
            {"results": [result("Call my sister", 1, True), result(" at", 2)]},
            {"results": [result(" at home.", 3, True)]},
        ]
    )
    assert trace.partials == (
        (1500, "call my sis", ""),
        (2500, "Call my sister at", "Call my sister"),
        (3500, "Call my sister at home.", "Call my sister at home."),
    )


@pytest.mark.parametrize("frame", [dict, lambda body: {"data": f"Path:speech.phrase\r\n\r\n{json.dumps(body)}"}])
def test_azure_phrases_simple_detailed_and_unmatched(load, frame):
    detailed = azure("", 1.5, 2, True) | {"NBest": [{"Lexical": "at six", "Display": "At 6."}]}
    messages = [
        {"Offset": 2_000_000},
        azure("wake", 0.2, 0.6),
        azure("Wake me.", 0.2, 1, True),
        detailed,
        azure("hm", 2.2, 2.4),
        azure("", 2.2, 2.5, True) | {"RecognitionStatus": "NoMatch"},
        {"RecognitionStatus": "EndOfDictation"},
    ]
    (trace,) = load(list(map(frame, messages)))
    assert shown(trace)[:3] == [(600, "wake"), (1000, "Wake me."), (2000, "Wake me. At 6.")]
    assert shown(trace)[3:] == [(2400, "Wake me. At 6. hm"), (2500, trace.final)]


def test_soniox_joins_pieces_of_words_and_needs_no_end_token(load):
    translated = {"text": " Abre", "is_final": True, "translation_status": "translation"}
    first, second = load(
        [
            soniox(600, ("Op", 100, 200, True), ("al", 200, 300, False), (" um", 550, 600, False)),
            soniox(900, ("en", 200, 300, True), (" the", 300, 400, False)),
            soniox(950, (" the", 300, 400, False)),
            soniox(1200, (" the", 300, 400, True), (" door", 700, 900, True), (".", 900, 950, True), "<end>"),
            soniox(1300) | {"tokens": [translated]},
            soniox(5600, (" Thanks", 5000, 5400, True)),
            soniox(6000, finished=True),
        ]
    )
    assert first.partials == (
        (600, "Opal um", "Op"),
        (900, "Open the", "Open"),
        (950, "Open the", "Open"),
        (1200, "Open the door.", "Open the door."),
    )
    assert (first.final, second.final, shown(second)[0]) == ("Open the door.", "Thanks", (1100, "Thanks"))


def test_elevenlabs_word_times_do_not_repeat_a_commit(load):
    def commit(seconds, text, start, end):
        words = [{"text": word, "start": a, "end": b, "type": "word"} for word, a, b in timed(text, start, end)]
        yield {"ts": seconds, "message_type": "committed_transcript", "text": text}
        yield {
            "ts": seconds + 0.1,
            "message_type": "committed_transcript_with_timestamps",
            "text": text,
            "words": words,
        }

    partial = {"ts": 0.9, "message_type": "partial_transcript", "text": "read"}
    (trace,) = load([partial, *commit(1.5, "Read me", 0.3, 1), *commit(5, "the news.", 2, 4.5)])
    assert shown(trace) == [(900, "read"), (1500, "Read me"), (5000, "Read me the news.")]
    plain, with_times = commit(1.5, "Read me", 0.3, 1)
    assert load([with_times, plain | {"ts": 1.7}])[0].final == "Read me"


def test_a_wrapper_with_an_id_and_a_time_is_not_taken_for_events(load):
    (trace,) = load(
        [{"id": n, "time": time, "data": m} for n, (time, m) in enumerate(zip(stamps(1), ORDER, strict=True))]
    )
    assert trace.final == "A large pizza with olives."


def test_a_livekit_session_as_its_own_classes_write_it(tmp_path, load):
    agents = pytest.importorskip("livekit.agents")

    def said(seconds, text, is_final=True):
        return agents.UserInputTranscribedEvent(transcript=text, is_final=is_final, created_at=1.8e9 + seconds)

    def speaks(event, seconds):
        return event(old_state="listening", new_state="speaking", created_at=1.8e9 + seconds)

    reply = agents.ChatMessage(role="assistant", content=["For when?"])
    events = [
        speaks(agents.UserStateChangedEvent, 0),
        said(0.6, "I want", False),
        said(1, "I want to"),
        speaks(agents.UserStateChangedEvent, 1.6),
        said(4.5, "book a table."),  # It comes late, but the speech began after a short pause.
        speaks(agents.AgentStateChangedEvent, 5),
        said(6, "Tonight."),
        agents.ConversationItemAddedEvent(item=reply, created_at=1.8e9 + 6.1),
    ]
    records = [event.model_dump(mode="json") for event in events]
    first, second = load(records)
    assert shown(first) == [(600, "I want"), (1000, "I want to"), (4500, "I want to book a table.")]
    assert (second.final, second.context) == ("Tonight.", (("assistant", "For when?"),))
    assert load([{"job_id": "job", "events": records}]) == [first, second]  # A session report.


def test_livekit_speech_events_as_its_own_classes_write_them(load):
    stt = pytest.importorskip("livekit.agents.stt")

    def event(kind, seconds, *data):
        alternatives = [stt.SpeechData("en", *data)] if data else []
        return asdict(stt.SpeechEvent(stt.SpeechEventType(kind), alternatives=alternatives, created_at=1.8e9 + seconds))

    first, second = load(
        [
            event("start_of_speech", 0.3),
            event("interim_transcript", 1, "dim the", 0.2, 1.0),
            event("preflight_transcript", 1.6, "dim the lights", 0.2, 1.5),
            event("final_transcript", 1.9, "Dim the lights.", 0.2, 1.5),
            event("end_of_speech", 2),
            event("final_transcript", 6.2, "More.", 5.5, 6.0),
        ]
    )
    assert shown(first) == [(1000, "dim the"), (1600, "dim the lights"), (1900, "Dim the lights.")]
    assert shown(second) == [(1200, "More.")]


def test_speechmatics_words_that_only_a_final_has_are_shown_once(load):
    final, segment = in_every_format(0, "Yes.", 0, 1, True)["speechmatics"], {"transcript": "Yes."}
    again = {"message": "AddSegment", "segment": segment, "metadata": final["metadata"]}
    (trace,) = load([in_every_format(0, "", 0, 0.5, False)["speechmatics"], final, again])
    assert (shown(trace), trace.final) == ([(1000, "Yes.")], "Yes.")


def test_real_captures(tmp_path, cli, data):
    output = cli("import", data / "logs/aws.jsonl", "--corpus", data / "logs", "--run", "aws").stdout
    assert "A turn ends at the end of the recording" in output and "Times come from audio positions" in output
    (trace,) = traces(tmp_path / "aws").values()
    assert trace.final.startswith("Good day to you transcribe. This is Polly") and len(trace.pauses) == 1

    tracekit.import_logs(data / "logs/speechmatics.jsonl", run=tmp_path / "speechmatics")
    turns = list(traces(tmp_path / "speechmatics").values())
    assert [p[:2] for p in turns[0].partials] == [
        (1310, "Welcome"),
        (1660, "Welcome to"),
        (1660, "Welcome to speech"),
        (2070, "Welcome to speech"),
        (2700, "Welcome to speech."),
    ]
    assert [turn.final for turn in turns[-2:]] == ["Results. Really are pretty amazing.", "Thank you."]
    assert all(p.text.startswith(p.stable_text) for turn in turns for p in turn.partials)
    assert all(normalize(turn.partials[-1].text) == normalize(turn.final) for turn in turns)

    tracekit.import_logs(data / "logs/openai-realtime.jsonl", run=tmp_path / "openai")
    turns = list(traces(tmp_path / "openai").values())
    assert [turn.final for turn in turns] == ["Hello, my name is Alex."] * 3
    assert all(len(turn.partials) == 8 and turn.speech_end_ms is None for turn in turns)
    with pytest.raises(TracekitError, match="too few times"):
        tracekit.import_logs(data / "logs/openai-realtime.jsonl", corpus=data / "logs", run=tmp_path / "openai")
