"""Importing the Recorder's calls: where turns end, calls that are cut short, and importing again."""

import json
import shutil

import pytest

import tracekit
from tracekit import Message, TracekitError
from tracekit.audio.decoding import load_audio
from tracekit.audio.vad import find_speech
from tracekit.logs.recorded_call import read_call
from ways_in import TESTS, traces, write_jsonl

STORED = TESTS / "formats" / "calls-1"


def event(time_ms, kind, **values):
    return [{"time_ms": time_ms, "type": kind, **values}]


def voice(start_ms, end_ms, kind="speech"):
    return event(start_ms, kind, speaking=True) + event(end_ms, kind, speaking=False)


def says(start_ms, end_ms, text):
    """Speech, a partial in its middle, and a final 200 ms after it."""
    partial = event((start_ms + end_ms) // 2, "partial", text=text.split()[0])
    return voice(start_ms, end_ms) + partial + event(end_ms + 200, "final", text=text)


def agent(start_ms, end_ms, text="Which day?"):
    return voice(start_ms, end_ms, "agent_speech") + event(start_ms, "agent_line", text=text)


def ended(time_ms):
    return event(time_ms, "turn_ended")


def write_call(folder, events, name="call", end_ms=60_000):
    header = {"format": "tracekit-call", "format_version": 1, "id": name}
    events = sorted(events + (event(end_ms, "end") if end_ms else []), key=lambda event: event["time_ms"])
    return write_jsonl(folder / f"{name}.call.jsonl", [header, *events])


def imported(folder, run, **options):
    return tracekit.import_logs(folder, run=run, **options).attrs["summary"]


@pytest.fixture
def turns(tmp_path):
    def of(events, **options):
        of.summary = imported(write_call(tmp_path / "calls", events, **options), tmp_path / "run")
        return list(traces(tmp_path / "run").values())

    return of


ONE, TWO = ["A table for six"], ["A table", "for six"]


@pytest.mark.parametrize(
    ("between", "goes_on_ms", "finals", "cut_off"),
    [
        ([], 2600, ONE, 0),
        (ended(2500), 2900, ONE, 1),
        (ended(2500) + agent(2800, 3600), 3300, ONE, 1),
        (ended(2500) + agent(2800, 9000), 3300, ONE, 1),
        (ended(2500) + agent(2800, 2900), 3300, ONE, 1),
        (ended(2500) + agent(2700, 3100, "Name?"), 3200, TWO, 0),
        (ended(2500) + agent(2800, 4400), 4000, TWO, 0),
        (ended(2500), 5000, TWO, 0),
        (agent(2400, 2800, "Mm-hm.") + ended(20_000), 3000, ONE, 0),
        (ended(20_000), 6000, ONE, 0),
        (ended(20_000), 7000, TWO, 0),
        ([], 4000, TWO, 0),
        (event(2600, "agent_line", text="Which day would suit you?"), 2900, ONE, 0),
        (event(2600, "agent_line", text="Which day?"), 3500, TWO, 0),
    ],
    ids=[
        "a pause",
        "cut off before the agent speaks",
        "cut off by the agent's first words",
        "cut off by an agent that cannot be interrupted",
        "cut off by a click",
        "a quick answer to a short line",
        "an answer that interrupts a line",
        "tired of waiting for a slow agent",
        "the agent's backchannel",
        "a long pause that the app waited out",
        "a silence too long for a pause",
        "dictation has no agent",
        "going on over a line that has no playing times",
        "an answer to a line that has no playing times",
    ],
)
def test_what_the_user_did_next_decides_where_a_turn_ends(turns, between, goes_on_ms, finals, cut_off):
    found = turns(says(1000, 2000, "A table") + between + says(goes_on_ms, goes_on_ms + 800, "for six"))
    assert [turn.final for turn in found] == finals
    assert [end - start for turn in found for start, end in turn.pauses] == [goes_on_ms - 2000] * (finals == ONE)
    assert turns.summary["recorded"]["cut_off_by_app"] == cut_off


def test_a_cut_off_turn_has_all_its_words_and_score_counts_the_cut(turns, tmp_path):
    # user   ....######......####.......####
    # agent  ###          ####      ####
    first, second = turns(
        agent(0, 900, "Hello.") + says(1000, 2000, "A table") + ended(2500) + agent(2700, 3200, "For how")
        + says(2900, 3700, "for six.") + ended(4200) + agent(4400, 5400) + says(5600, 6000, "Friday.")
    )  # fmt: skip
    assert first.speech == ((500, 1500), (2400, 3200)) and json.loads(first.extra["cut_off_at_ms"]) == [2000]
    assert first.partials == (
        (1000, "A", ""),
        (1700, "A table", "A table"),
        (2800, "A table for", "A table"),
        (3400, "A table for six.", "A table for six."),
    )
    assert (first.id, second.id, second.dialogue) == ("call/0001", "call/0002", "call")
    assert second.context == (
        Message("assistant", "Hello."),
        Message("user", "A table for six."),
        Message("assistant", "Which day?"),
    )
    score = tracekit.score("word-count", run=tmp_path / "run", current="timer,timeout_ms=500")
    assert [score.attrs["summary"]["current"][key] for key in ("turns", "pauses", "cutoffs")] == [2, 1, 1]


def test_noise_echo_and_backchannels_make_no_pauses_and_no_turns(turns):
    breath, echo, cough = voice(200, 400), voice(4100, 4600), voice(12_000, 12_300)
    reply = ended(3500) + agent(3900, 11_000) + says(7000, 7300, "Uh-huh.")
    (turn,) = turns(breath + says(2000, 3000, "A table.") + echo + reply + cough)
    assert (turn.final, turn.speech) == ("A table.", ((500, 1500),))
    assert turns.summary["recorded"]["backchannels"] == 1


def test_an_echo_of_the_whole_line_does_not_join_two_turns(turns):
    line, echo = ended(2500) + agent(2800, 5000), voice(2900, 3900) + voice(4100, 5200)
    found = turns(says(1000, 2000, "A table.") + line + echo + says(5500, 6000, "Friday."))
    assert [(turn.final, turn.pauses) for turn in found] == [("A table.", []), ("Friday.", [])]


def test_a_line_that_began_as_the_user_went_on_is_not_the_next_turns_prompt(turns):
    cut = says(1000, 2000, "A table") + says(2700, 3700, "for six.") + ended(2750) + agent(2800, 3000, "For")
    assert turns(cut + ended(4200) + agent(4400, 5400) + says(5600, 6000, "Friday."))[1].context == (
        ("assistant", "Which day?"),
    )


def test_a_late_final_stays_with_its_turn_and_a_stale_partial_takes_no_words_of_the_next(turns):
    late = voice(1000, 2000) + event(1500, "partial", text="a") + event(3500, "final", text="A table.")
    stale = event(4700, "partial", text="uh")
    found = turns(
        late + agent(2500, 3200) + says(3400, 4400, "Friday.") + stale + agent(5000, 7000) + says(7200, 8000, "Yes.")
    )
    assert [turn.final for turn in found] == ["A table.", "Friday.", "Yes."]


def test_the_apps_voice_detector_counts_only_without_ours_and_missed_speech_has_no_times(turns):
    words = event(2200, "final", text="A table.", language="en-GB") + agent(2500, 9000)
    words += event(10_000, "final", text="Yes.")
    heard, missed = turns(voice(1100, 1900, "app_speech") + words)
    assert (heard.speech, heard.language, missed.final, missed.speech) == (((500, 1300),), "en", "Yes.", None)
    assert turns(voice(1100, 1900, "app_speech") + voice(1000, 2000) + words)[0].speech == ((500, 1500),)
    assert [(turn.final, turn.speech) for turn in turns(words)] == [("A table.", None), ("Yes.", None)]


@pytest.mark.parametrize(
    ("last", "end_ms", "count"),
    [
        (says(5000, 6000, "On") + ended(6500), None, 1),
        (says(5000, 6000, "Friday") + ended(6500) + event(8600, "tick"), None, 2),
        (says(5000, 6000, "Friday"), 6300, 2),
        (event(5000, "speech", speaking=True) + event(5600, "final", text="On"), 6300, 1),
    ],
    ids=["killed in what may be a pause", "killed after the turn", "hung up after it", "hung up in mid-speech"],
)
def test_the_last_turn_counts_only_if_it_is_known_to_be_over(turns, last, end_ms, count):
    assert len(turns(says(1000, 2000, "A table.") + agent(2500, 4500) + last, end_ms=end_ms)) == count
    assert turns.summary["recorded"]["unfinished_turns"] == 2 - count


def test_a_call_stored_at_version_1_opens_whole(cli, tmp_path):
    output = cli("import", STORED).stdout
    assert "2 turns imported from recorder" in output and "cut the user off 1 time." in output
    first, second = traces(tmp_path / "run").values()
    assert (first.speaker, first.language, len(first.pauses), len(second.context)) == ("caller-7", "en", 1, 3)
    for trace in (first, second):
        assert find_speech(load_audio(trace.audio))[-1].end_ms == pytest.approx(trace.speech_end_ms, abs=100)


def test_a_log_cut_in_mid_line_gives_a_start_of_the_whole_call(tmp_path):
    (stored,) = STORED.glob("*.jsonl")
    data, log, whole = stored.read_bytes(), tmp_path / stored.name, read_call(stored)
    for length in [*range(0, len(data), 13), *range(len(data) - 40, len(data))]:
        log.write_bytes(data[:length])
        if call := read_call(log):
            assert call.updates == whole.updates[: len(call.updates)]
            assert call.is_finished == (length == len(data) - 1)
        else:
            assert length < data.index(b"\n")


@pytest.mark.parametrize(("kept_bytes", "with_audio"), [(0, 0), (20, 0), (120_001, 1), (None, 0)])
def test_turns_beyond_the_end_of_the_sound_are_imported_without_it(tmp_path, kept_bytes, with_audio):
    (sound,) = shutil.copytree(STORED, tmp_path / "calls").glob("*.wav")
    data = sound.read_bytes()
    sound.unlink()
    if kept_bytes is not None:
        sound.write_bytes((data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])[:kept_bytes])
    (tmp_path / "calls" / "killed-at-once.call.jsonl").touch()
    summary = imported(tmp_path / "calls", tmp_path / "run")
    assert (summary["imported"], summary["recorded"]["turns_with_audio"]) == (2, with_audio)
    assert sum(len(load_audio(t.audio)) > 0 for t in traces(tmp_path / "run").values() if t.audio) == with_audio


@pytest.mark.parametrize("append", [False, True])
def test_importing_again_adds_only_what_is_new(tmp_path, append):
    folder, run = tmp_path / "calls", tmp_path / "run"
    start, more = says(1000, 2000, "A table.") + agent(2500, 4500), says(5000, 6000, "Friday.")

    def changes(folder):
        summary = imported(folder, run, append=append)
        return [summary[key] for key in ("added", "unchanged", "replaced", "removed")]

    write_call(folder, start, "a", end_ms=None)
    assert changes(folder) == [1, 0, 0, 0]
    write_call(folder, start + more, "a")
    write_call(folder, start, "b")
    assert changes(folder) == [2, 1, 0, 0]
    shutil.rmtree(folder)  # The app keeps calls for a week.
    write_call(folder, start, "c")
    assert changes(folder) == [1, 0, 0, 0]
    assert changes(folder.rename(tmp_path / "moved")) == [0, 0, 1, 0]
    assert list(traces(run)) == ["a/0001", "a/0002", "b/0001", "c/0001"]


def test_another_folder_needs_append_which_loses_no_turn(tmp_path):
    events, run = says(1000, 2000, "A table.") + says(5000, 6000, "Friday."), tmp_path / "run"
    imported(first := write_call(tmp_path / "one", events, "a"), run)
    with pytest.raises(TracekitError, match=r"holds the calls of .*one, not .*two\. Add to it with --append"):
        imported(second := write_call(tmp_path / "two", events, "b"), run)
    assert imported(second, run, append=True)["added"] == 2
    assert imported(first, run, split_at_ms=4000, append=True)["turns"] == 4
    assert imported(first, run, split_at_ms=4000)["removed"] == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.replace('version": 1', 'version": 2'), {}, "format version 2.*Upgrade"),
        (lambda log: log.split("\n", 1)[1], {}, "line 1: a recorded call starts with"),
        (lambda log: log + log, {}, "line 7: a second call begins"),
        (lambda log: log.replace("true}", "tr", 1), {}, "line 2: not valid JSON"),
        (lambda log: log.replace("1500", "-1"), {}, "line 3: time_ms must count"),
        (lambda log: log.replace('"partial"', '"interim"'), {}, "line 3: type is 'interim'"),
        (lambda log: log.split("\n")[0], {}, r"finished turn with words yet \(1 recorded, 1 still"),
        (str, {"channel": 1}, "Leave out --corpus"),
    ],
)
def test_a_log_that_cannot_be_right_is_refused(tmp_path, change, options, message):
    log = write_call(tmp_path / "calls", says(1000, 2000, "A table."))
    log.write_text(change(log.read_text()))
    with pytest.raises(TracekitError, match=message):
        imported(log, tmp_path / "run", **options)
