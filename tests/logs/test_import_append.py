"""What a second import does to the turns that a run holds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracekit import TracekitError
from vendor_messages import deepgram, load
from ways_in import SAMPLE_AUDIO, traces, write_jsonl


def events(*finals, **facts):
    return [{"id": n, "time_ms": 900, "text": final, "is_final": True, **facts} for n, final in enumerate(finals, 1)]


def session(*finals):
    """Each final is a turn, with one interim before it."""
    return [
        message
        for number, final in enumerate(finals)
        for message in (
            deepgram("um", 5 * number + 1, 5 * number + 1.5),
            deepgram(final, 5 * number + 1, 5 * number + 2, True),
        )
    ]


def counts(summary):
    return {key: summary[key] for key in ("added", "renamed", "unchanged", "replaced", "removed") if summary[key]}


def test_new_events_at_the_same_path_are_stored_beside_the_old(tmp_path, cli):
    load(tmp_path, events("one", "two"))
    write_jsonl(tmp_path / "call.jsonl", events("one", "deux", "trois"))
    output = " ".join(cli("import", "call.jsonl", "--append").stdout.split())
    assert "2 are new, 1 was already in the run, and 0 replace" in output and "1 id got a suffix" in output
    finals = {turn_id: trace.final for turn_id, trace in traces(tmp_path / "run").items()}
    assert finals == {"1": "one", "2": "two", "2~2": "deux", "3": "trois"}
    with pytest.raises(TracekitError, match="several logs that were at"):
        load(tmp_path, events("uno"))


def test_the_same_words_from_another_speaker_are_another_turn(tmp_path):
    load(tmp_path, events("yes", speaker="a"))
    assert [trace.speaker for trace in load(tmp_path, events("yes", speaker="b"), append=True)[0]] == ["a", "b"]


def test_a_new_session_at_the_same_path_is_another_dialogue(tmp_path):
    load(tmp_path, session("One."))
    found, summary = load(tmp_path, session("Two.", "Three."), append=True)
    assert [(trace.id, trace.dialogue) for trace in found] == [
        ("call", "call"),
        ("call/0001~2", "call~2"),
        ("call/0002~2", "call~2"),
    ]
    assert counts(summary) == {"added": 2, "renamed": 2}


def test_a_log_that_grew_replaces_only_the_turns_that_it_continues(tmp_path):
    load(tmp_path, session("One."))
    assert counts(load(tmp_path, session("One.", "Two."), append=True)[1]) == {"added": 1, "replaced": 1}
    found, summary = load(tmp_path, [*session("One.", "Two."), deepgram("More.", 7, 8, True)], append=True)
    assert [trace.final for trace in found] == ["One.", "Two. More."]
    assert counts(summary) == {"unchanged": 1, "replaced": 1}
    assert load(tmp_path, session("One.", "Two."), append=True)[0] == found


def test_audio_that_is_given_later_adds_to_the_same_turn(tmp_path):
    load(tmp_path, session("Yes."))
    (trace,), summary = load(tmp_path, session("Yes."), append=True, corpus=SAMPLE_AUDIO / "turn-02.opus")
    assert trace.speech and counts(summary) == {"replaced": 1}
    assert load(tmp_path, session("Yes."), append=True)[0] == [trace]


def test_cutting_a_log_anew_replaces_its_turns_and_counts_them(tmp_path):
    load(tmp_path, session("One.", "Two."))
    with pytest.raises(TracekitError, match="cut into turns in another way"):
        load(tmp_path, session("One.", "Two."), append=True, one_turn=True)
    assert counts(load(tmp_path, session("One.", "Two."), one_turn=True)[1]) == {"added": 1, "removed": 2}
    assert counts(load(tmp_path, session("Other."))[1]) == {"replaced": 1}


def test_a_log_that_moved_is_unchanged(tmp_path):
    load(tmp_path / "before", events("one"))
    (tmp_path / "before").rename(tmp_path / "after")
    (trace,), summary = load(tmp_path / "after", events("one"))
    assert counts(summary) == {"unchanged": 1} and trace.corpus == str(tmp_path / "after/call.jsonl")


@pytest.mark.parametrize("build", [events, session])
@settings(max_examples=10)
@given(logs=st.lists(st.lists(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=3), min_size=2, max_size=4))
def test_appending_loses_no_turn_and_repeats_none(tmp_path_factory, build, logs):
    folder, total = tmp_path_factory.mktemp("append"), 0
    for finals in logs:
        found, summary = load(folder, build(*finals), append=True)
        total += summary["added"]
        assert len(found) == total
    distinct = {turn for finals in logs for turn in enumerate(finals)}
    assert sorted(trace.final for trace in found) == sorted(final for _, final in distinct)
    for finals in logs:
        again, summary = load(folder, build(*finals), append=True)
        assert again == found and counts(summary) == {"unchanged": len(finals)}
