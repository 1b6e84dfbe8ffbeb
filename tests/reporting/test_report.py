import base64
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from made_up import turn, write_run
from report_runs import COUNTS, MARKUP, PLUGIN, embedded, import_untimed, odd_turns, plain_turns, spoken, tone
from tracekit import TracekitError, plots
from tracekit.reporting import embedded_audio
from tracekit.reporting.audio_check import AudioCheck
from tracekit.reporting.display import as_score
from tracekit.reporting.local_paths import without_paths
from tracekit.revisions import mark_revised
from tracekit.text import words
from ways_in import ENVIRONMENT, LOUDNESS, make_corpus, speech, write, write_jsonl


def scored(tmp_path, traces, **settings):
    run = write_run(tmp_path / "run", traces)
    tracekit.score("word-count", run=run, **settings)
    return run


def test_command_survives_a_shell_and_the_page_names_no_folder(tmp_path, cli):
    run = write_run(tmp_path / "it's $(a) run; `x`", plain_turns(12))
    tracekit.score("word-count", run=run)
    summary = cli("report", "--run", run, "--json").json
    page = Path(summary["path"]).read_text("utf-8")
    assert tmp_path.name not in page

    (policy,) = (policy for policy in summary["policies"] if policy["title"] == "As scored")
    shell = f'tracekit() {{ {shlex.quote(sys.executable)} -m tracekit "$@"; }}; {policy["command"]} --json'
    output = subprocess.run(["sh", "-c", shell], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(output)["detectors"]["word-count"]["gated"] == {
        name: policy[name] for name in COUNTS if name in policy
    }


def test_run_in_the_home_folder_does_not_name_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "--run ~/run " in tracekit.report(run=scored(tmp_path, plain_turns(12))).command[0]


def test_local_detectors_get_short_names_that_differ():
    names = ["/home/me/a/detector", "/home/me/b/detector", "/home/me/timer", "timer", "/home/me/a/detector+timer"]
    summary = {
        "detectors": {name: {} for name in names},
        "verdict": f"{names[0]} wins",
        "signature": "model:/home/me/models/mine|view:text",
        "notices": [],
    }
    hidden = without_paths(summary, "/home/me/models/mine")
    assert list(hidden["detectors"]) == ["a/detector", "b/detector", "me/timer", "timer", "a/detector+timer"]
    assert hidden["verdict"] == "a/detector wins" and hidden["signature"] == "model:mine|view:text"


def test_worst_turns_come_first_and_get_the_recordings(tmp_path):
    # The word counter fires above 5 words, in the first pause or at the end.
    clip = tone(tmp_path / "tone.wav")
    lengths = {"a-right": (8, 0), "b-missed": (3, 0), "c-early": (12, 400), "d-loses-more": (16, 400)}
    traces = [
        spoken(name, " ".join(f"w{n}" for n in range(count)), pause_ms, audio=clip)
        for name, (count, pause_ms) in lengths.items()
    ]
    # Both fire on the right partial. The first is cut off long before its end, but most of that time is silence.
    partials = {300: "a b c d e f g h"}
    traces.append(turn("e-late-word", partials, "a b c d e f g h i", [(0, 900), (4000, 4500)], audio=clip))
    traces.append(turn("f-loses-most", partials, "a b c d e f g h i", [(0, 900), (1300, 9000)], audio=clip))
    summary = tracekit.report(run=scored(tmp_path, traces, threshold=0.2), audio_turns=1).attrs["summary"]
    index = [policy["title"] for policy in summary["policies"]].index("As scored")
    shown = embedded(summary["path"], "data")["detectors"][0]["policies"][index]
    assert shown["order"] == [5, 3, 2, 4, 1, 0] and shown["lost_ms"] == [7700, 2400, 1800, 500]
    assert list(embedded(summary["path"], "sounds")) == ["5"]


def test_tradeoff_plot_shows_the_range_around_the_budget(tmp_path):
    run = scored(tmp_path, [*plain_turns(100), spoken("slow", "a b c d", 4000)], budget=0.1)
    axes = plots.tradeoff(run).axes[0]
    at_budget_ms = [np.interp(0.1, *line.get_data()) for line in axes.lines[:3]]
    assert axes.get_xlim()[1] == 0.2 and max(at_budget_ms) < axes.get_ylim()[1] < 2500
    assert [(text.get_text(), text.xy[0]) for text in axes.texts] == [("10% budget", 0.1)]


def test_recordings_are_announced_and_can_be_left_out(tmp_path, cli):
    clips = [tone(tmp_path / f"{n}.wav", seconds=0.5) for n in range(3)]
    run = scored(tmp_path, [replace(trace, audio=clip) for trace, clip in zip(plain_turns(3), clips, strict=True)])
    os.remove(clips[0].path)
    result = cli("report")
    assert "the recordings of 2" in result.stdout and "--no-audio" in result.stderr
    assert "1 turn is shown without sound" in result.stderr
    assert "0.wav" not in (run / "report.html").read_text("utf-8")

    assert "no recordings" in cli("report", "--no-audio", "--output", "mail/page.html").stdout
    assert embedded(tmp_path / "mail/page.html", "sounds") == {}


def sounds_of(tmp_path, traces, lengths_ms):
    check = AudioCheck(tracekit.Run(write_run(tmp_path / "run", traces[:1])))
    return embedded_audio.embed_recordings(traces, lengths_ms, range(len(traces)), len(traces), check)[0]


def count_recordings(run):
    tracekit.score("timer", run=run, split="all")
    summary = tracekit.report(run=run).attrs["summary"]
    return summary["recordings"], summary["unreadable_recordings"]


@pytest.mark.parametrize("language", [None, "en"], ids=["from-the-corpus", "overridden"])
def test_a_recording_that_was_replaced_is_not_embedded(tmp_path, monkeypatch, language):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    corpus, run = make_corpus(tmp_path / "calls", 3), tmp_path / "run"
    rows = [{"file_name": f"turn-0{n}.opus", "language": "de" if n == 1 else None} for n in (1, 2, 3)]
    write_jsonl(corpus / "metadata.jsonl", rows)
    tracekit.replay(corpus, run=run, recognizer=LOUDNESS, workers=1, language=language)
    (corpus / "turn-01.opus").touch()
    (corpus / "turn-03.opus").rename(corpus / "turn-02.opus")  # Older than the traces, so only the digest tells.
    assert count_recordings(run) == (1, 2)
    assert list(embedded(run / "report.html", "sounds")) == ["0"]


def test_each_turn_of_a_two_channel_call_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    call = np.concatenate([np.outer(speech(n), side) for n, side in [(1, [1, 0]), (4, [0, 1]), (14, [1, 0])]])
    run = tmp_path / "run"
    tracekit.replay(write(tmp_path / "call.wav", call), run=run, recognizer=LOUDNESS, workers=1, channel=0)
    assert count_recordings(run) == (2, 0)
    write(tmp_path / "call.wav", call * 0.99)
    assert count_recordings(run) == (0, 2)


@pytest.mark.parametrize("kind", ["events", "deepgram"])
def test_imported_turns_are_checked_by_their_digest(tmp_path, kind):
    recording = write(tmp_path / "calls/call.wav", speech(1))
    alternative = {"transcript": "set a timer", "words": []}
    message = {"type": "Results", "start": 0, "duration": 3.5, "channel": {"alternatives": [alternative]}}
    rows = {"events": {"id": "call", "time_ms": 3500, "text": "set a timer", "language": "en"}, "deepgram": message}
    log = write_jsonl(tmp_path / "call.jsonl", [rows[kind] | {"is_final": final} for final in (False, True)])
    tracekit.import_logs(log, corpus=tmp_path / "calls", run=tmp_path / "run")
    assert count_recordings(tmp_path / "run") == (1, 0)
    os.utime(write(recording, speech(1) * 0.5), (0, 0))
    assert count_recordings(tmp_path / "run") == (0, 1)


def test_without_a_digest_a_recording_newer_than_the_traces_is_not_embedded(tmp_path):
    clips = [tone(tmp_path / f"{n}.wav", seconds=0.5) for n in range(2)]
    run = write_run(tmp_path / "run", [replace(t, audio=clip) for t, clip in zip(plain_turns(2), clips, strict=True)])
    os.utime(clips[0].path, (time.time() + 5,) * 2)
    assert count_recordings(run) == (1, 1)


def test_embedded_sound_is_the_turn_alone_and_in_time(tmp_path):
    clip = tone(tmp_path / "call.wav", seconds=20, from_s=11)._replace(start_ms=10_000)
    found = sounds_of(tmp_path, [spoken("turn", "a b", audio=clip)], [2000])
    with av.open(io.BytesIO(base64.b64decode(found[0].mp3))) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(samples) / 16 == pytest.approx(2000, abs=40)
    assert np.argmax(np.abs(samples) > 0.3) / 16 == pytest.approx(1000, abs=15)
    assert np.argmax(np.array(found[0].peaks) > 30) == embedded_audio.PEAKS // 2


def test_long_recordings_stop_at_the_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_audio, "LEAST_TOTAL_MS", 0)
    traces = [spoken("turn", "a b", audio=tone(tmp_path / "long.wav", seconds=20))] * 3
    assert list(sounds_of(tmp_path, traces, [20_000, 20_000, 3000])) == [0, 2]


def test_missing_or_stale_scores_keep_the_old_page(tmp_path):
    run = write_run(tmp_path / "run", plain_turns(3))
    with pytest.raises(TracekitError, match="no scores yet"):
        tracekit.report(run=run)
    tracekit.score("timer", run=run)
    page = Path(tracekit.report(run=run).attrs["summary"]["path"]).read_bytes()
    write_run(run, plain_turns(4))
    with pytest.raises(TracekitError, match="changed after they were scored"):
        tracekit.report(run=run)
    with pytest.raises(TracekitError, match=r"is an \.html file"):
        tracekit.report(run=run, output=run / "splits.parquet")
    assert (run / "report.html").read_bytes() == page


def test_report_loads_no_model_and_no_plug_in(tmp_path, cli):
    write_run(tmp_path / "run", plain_turns(12))
    (plugin := tmp_path / "gone.py").write_text(PLUGIN)
    cli("score", "--detector", "gone:detect")
    plugin.unlink()
    code = "import sys, tracekit; tracekit.report(); print({'torch', 'transformers', 'gone'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_log_without_speech_times_steps_through_thresholds(tmp_path):
    run = import_untimed(tmp_path / "run", plain_turns(30))
    tracekit.score("word-count", run=run)
    policies = tracekit.report(run=run)
    assert set(policies["mode"]) == {"ungated"} and policies.interrupted.isna().all()
    assert policies.threshold.is_monotonic_decreasing and policies.missed.nunique() > 2
    with pytest.raises(TracekitError, match="takes ungated"):
        plots.thresholds(run, mode="gated")


@pytest.mark.parametrize("speech", [None, [(0, 400)]], ids=["untimed", "no-pause"])
def test_one_turn_without_partials_still_gets_a_page(tmp_path, speech):
    policies = tracekit.report(run=scored(tmp_path, [turn("only", {}, "", speech)]))
    assert set(policies.missed) == {1}
    assert "No turn has words" in Path(policies.attrs["summary"]["path"]).read_text("utf-8")


def test_sample_run_has_every_recording(sample_run, tmp_path):
    run = shutil.copytree(sample_run, tmp_path / "run")
    tracekit.score("punctuation", run=run)
    summary = tracekit.report(run=run).attrs["summary"]
    usable = sum(trace.is_usable for trace in tracekit.Run(run).traces())
    assert summary["recordings"] == summary["turns"] == usable >= 38 and summary["bytes"] < 1_500_000
    assert "its speech is synthetic" in (run / "report.html").read_text("utf-8").split("<h1>")[0]


@pytest.mark.parametrize(
    ("raw", "final", "stretches"),
    [
        ("May I have", "may I have a coffee?", ["May I have"]),
        ("Wear after all in far.", "Were, after all, is far", ["", "Wear", " after all ", "in", " far."]),
        ("OK, in room one four", "Okay, in room 1408.", ["OK, in room one four"]),
        ("🙂 a well-none odd fact", "🙂 a well known fact", ["🙂 a ", "well-none odd", " fact"]),
        ("我想顶一张", "我想订一张票", ["我想", "顶", "一张"]),
        ("Thank you.", "", ["", "Thank you.", ""]),
    ],
)
def test_words_that_the_final_revises_are_marked(raw, final, stretches):
    assert mark_revised(raw, words(final)) == stretches


@given(st.text(), st.text())
def test_marking_changes_no_text(raw, final):
    assert "".join(mark_revised(raw, words(final))) == raw


def test_label_plot_shows_what_label_writes(tmp_path):
    run = write_run(tmp_path / "run", [*plain_turns(20), *odd_turns()])
    during, after = plots.labels(run).axes[0].containers
    for within in range(5):
        rows = tracekit.label(run=run, within=within, clean_share=0)
        total = during[within].get_height() + after[within].get_height()
        assert total == ((rows.label == 1) & (rows.source == "partial")).sum()
        assert during[within].get_height() / total == rows.attrs["summary"]["positives_during_speech"]


def test_lag_and_punctuation_plots_count_by_time():
    # speech  ######......######
    # text      um  a um    a b um  a b c um  a b c d.
    traces = [spoken("turn", "a b c d.", 400)]
    at_end, at_last = plots.lag_counts(traces).axes[0].containers
    assert [at_end[1].get_height(), at_last[0].get_height()] == [1, 1]
    axes = plots.punctuation(traces).axes[0]
    assert [bar.get_height() for bar in axes.containers[0]] == [0, 0, 0.5]
    assert "No turn has words" in plots.lag([])._repr_svg_()


def test_names_stay_text_in_plots_and_in_jupyter(tmp_path, recwarn):
    def detect(moments):
        return [0.5] * len(moments)

    detect.__name__ = r"_$\oops{$ <b>检测"
    score = as_score(tracekit.score(detect, run=write_run(tmp_path / "run", plain_turns(20))))
    assert r"_$\oops{$ &lt;b&gt;检测" in plots.tradeoff(score)._repr_svg_() and not recwarn.list
    score.attrs = {}
    html = score._repr_html_()
    assert "<b>检测" not in html and "cannot tell" in html and "traces:" in html and "gated_right" in html
    assert "cannot tell" not in score[["auc"]]._repr_html_()

    html = odd_turns()[0]._repr_html_()
    assert "<img" not in html and MARKUP not in html and "&lt;/script&gt;" in html and ">um</u>" in html
    assert "no speech" in odd_turns()[-1]._repr_html_()
