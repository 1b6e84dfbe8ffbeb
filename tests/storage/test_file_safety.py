"""No command deletes or replaces a file that tracekit did not write."""

import os
import random
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tracekit
from made_up import conversations, write_run
from tracekit import Run, TracekitError
from tracekit.util.files import atomic_file, atomic_folder, previous_versions, require_replaceable
from tracekit.util.ownership import files_in, our_files
from ways_in import LOUDNESS, TESTS, make_corpus


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    return write_run(Path("run"), conversations(30))


@pytest.fixture
def released():
    """A run that release 0.1.0 wrote."""
    return Path(shutil.copytree(TESTS / "formats/v1", "run"))


def put(path, text="the user's"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refused(step, naming):
    """The step raises one line that names the path, and changes no file."""
    before = contents()
    with pytest.raises(TracekitError, match=naming) as error:
        step()
    assert "\n" not in str(error.value) and contents() == before


def write_folder(path, files, kind="detector"):
    with atomic_folder(Path(path), kind) as draft:
        for name, text in files.items():
            put(draft / name, text)


def import_log(**options):
    return tracekit.import_logs("log.csv", **options)


def write_log(word="hello"):
    put("log.csv", f"id,time_ms,text,is_final\na,300,{word},false\na,600,{word} there,true\n")


STEPS = {
    "label": lambda: tracekit.label(run="."),
    "train": lambda: tracekit.train(run=".", base="never-loaded"),
    "score": lambda: tracekit.score("timer", run="."),
    "report": lambda: tracekit.report(run="."),
    "demo": lambda: tracekit.demo(run="."),
}


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("label", "dataset/calls/a.wav"),
        ("label", "dataset/train.parquet"),
        ("label", "dataset/README.md"),
        ("label", "dataset"),
        ("label", "splits.parquet"),
        ("train", "detector/config.json"),
        ("train", "detector/tracekit.json"),
        ("train", "training/notes.txt"),
        ("train", "training/checkpoint.safetensors"),
        ("score", "scores/summary.json"),
        ("score", "cache/0123456789abcdef.parquet"),
        ("report", "report.html"),
        ("demo", "scores/exam.csv"),
        ("demo", "report.html"),
    ],
)
def test_a_users_file_in_the_way_is_refused_before_any_work(tmp_path, step, name):
    write_run(tmp_path, conversations(12))
    put(name)
    refused(STEPS[step], name.partition("/")[0])


@pytest.mark.parametrize("name", ["traces/notes.txt", "traces/part-0.parquet", "traces/old/part-0.parquet", "traces"])
def test_replay_and_import_refuse_a_users_traces_folder(tmp_path, name):
    write_log()
    make_corpus(tmp_path / "calls", 1)
    put(name)
    refused(lambda: import_log(run="."), "traces")
    refused(lambda: tracekit.replay("calls", run=".", recognizer=LOUDNESS, workers=1), "traces")


def test_a_users_copy_of_a_part_is_neither_read_as_traces_nor_rewritten():
    write_log()
    import_log()
    shutil.copyfile(Run("run").store.parts()[0], "run/traces/my selection.parquet")
    write_log("goodbye")
    refused(import_log, "my selection.parquet was not written by tracekit")
    refused(Run("run").traces, "my selection.parquet was not written by tracekit")


def test_a_users_files_inside_our_folders_stay_where_they_are():
    write_log()
    import_log()
    notes = [put(f"run/traces/{name}") for name in ("notes.txt", "old/part-0.parquet", "_mine.parquet", ".a.draft")]
    write_log("goodbye")
    assert list(import_log()["final"]) == ["goodbye there"]
    tracekit.label()
    notes += [put(f"run/dataset/{name}") for name in ("extra.parquet", "a/b/train.parquet", ".DS_Store")]
    Path("run/dataset/empty").mkdir()
    Path("run/dataset/link").symlink_to(put("elsewhere/a.wav").parent.resolve())
    tracekit.label()
    assert all(note.read_text() == "the user's" for note in [*notes, Path("run/dataset/link/a.wav")])
    assert Path("run/dataset/link").is_symlink() and Path("run/dataset/empty").is_dir()
    assert not list(Path("run").glob(".*.old"))


@pytest.mark.parametrize(
    "name", ["dataset/README.md", "dataset/test.parquet", "scores/summary.json", "detector/README.md"]
)
def test_a_file_that_a_user_changed_is_refused_in_folders_of_either_release(released, name):
    kind, _, file = name.partition("/")
    write_folder(kind, {file: "ours"}, kind)
    for folder in (released / kind, Path(kind)):
        with (folder / file).open("a") as opened:
            opened.write("A note of the user's.\n")
        refused(lambda folder=folder: write_folder(folder, {}, kind), file)


def test_everything_that_the_first_release_wrote_is_ours(released):
    for kind in ("traces", "dataset", "detector", "scores"):
        assert our_files(released / kind, kind) == files_in(released / kind)
    note = put(released / "scores/notes.txt")
    tracekit.score("timer")
    assert note.read_text() == "the user's" and "notes.txt" not in our_files(released / "scores", "scores")


def test_one_kind_of_output_never_replaces_another(released):
    (part,) = Run("run").store.parts()
    pq.write_table(pa.table({"id": ["a"], "p_eot": [0.5]}), "theirs.parquet")
    for file in (part, "run/splits.parquet", "run/traces/new.parquet", "theirs.parquet", put("notes.txt"), "run"):
        refused(lambda file=file: tracekit.export_eot_bench(file, "timer"), Path(file).name)
    write_folder("listed", {"a": "ours"}, "dataset")
    for folder in ("run/dataset", "run/detector", "run", ".", "listed", "notes.txt"):
        refused(lambda folder=folder: tracekit.export_onnx(folder), folder)
    for folder in ("run/scores", "run", ".", "listed", "notes.txt/inside"):
        refused(lambda folder=folder: tracekit.train(output=folder, base="never-loaded"), folder)


def test_our_own_predictions_are_replaced(run):
    tracekit.export_eot_bench("p.parquet", "timer", split="test")
    everything = tracekit.export_eot_bench("p.parquet", "timer", split="all")
    assert pq.read_table("p.parquet").num_rows == len(everything)


def test_a_link_is_written_through_and_stays_a_link(run):
    Path("big disk/rows").mkdir(parents=True)
    (run / "dataset").symlink_to(Path("big disk/rows").resolve())
    for _ in range(2):
        tracekit.label()
    assert (run / "dataset").is_symlink() and Path("big disk/rows/train.parquet").exists()

    (run / "scores").symlink_to(put("exams/a.csv").parent.resolve())
    refused(lambda: tracekit.score("timer"), "scores holds other files")
    Path("p.parquet").symlink_to("exams/a.csv")
    refused(lambda: tracekit.export_eot_bench("p.parquet", "timer"), "p.parquet")
    Path("unmounted").symlink_to("gone")
    refused(lambda: write_folder("unmounted", {}), "unmounted is a link")


def test_the_current_folder_is_not_swapped_away():
    refused(lambda: require_replaceable(Path("."), "detector"), "current folder")


@pytest.mark.parametrize("name", [".dataset.old", ".dataset.draft"])
def test_a_users_folder_with_the_name_of_a_leftover_survives(run, name):
    note = put(run / name / "a.wav")
    with pytest.raises(TracekitError, match=name):
        tracekit.label()
    assert note.read_text() == "the user's"


def test_a_file_that_arrives_during_the_work_survives():
    write_folder("out", {"a": "first"})
    with pytest.raises(TracekitError, match="out/b was not written"), atomic_folder(Path("out"), "detector") as draft:
        put(draft / "b", "second")
        put("out/b")
    assert contents("out")[Path("out/b")] == b"the user's" and Path("out/a").read_text() == "first"


@pytest.mark.parametrize("kind", ["detector", "dataset"])
def test_no_order_of_writes_and_interruptions_loses_a_users_file(monkeypatch, kind):
    names, chance = ["a", "b", "audio/a", "audio/members/b", "members", "members/a"], random.Random(0)
    countdown = [0]

    def interrupting(method):
        def call(*arguments, **options):
            countdown[0] -= 1
            if countdown[0] == 0:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return call

    for method in ("rename", "unlink"):
        monkeypatch.setattr(Path, method, interrupting(getattr(Path, method)))
    written = 0
    for trial in range(12):
        folder, theirs = Path(f"{trial}/out"), {}
        write_folder(folder, {"a": "ours"}, kind)
        for step in range(4):
            name = chance.choice([*names, "notes", "audio/notes"])
            if not (folder / name).is_dir() and not (folder / name).parent.is_file() and chance.random() < 0.5:
                theirs[name] = put(folder / name, f"theirs {step}").read_text()
            files = dict.fromkeys(chance.sample(names[:5], 2), f"ours {step}")
            for countdown[0] in (chance.randint(1, 6), 0):
                try:
                    write_folder(folder, files, kind)
                    written += 1
                    assert {name: (folder / name).read_text() for name in files} == files
                except (TracekitError, KeyboardInterrupt):
                    pass
            assert {name: (folder / name).read_text() for name in theirs} == theirs
    assert written > 12


def test_a_kill_after_the_swap_does_not_lose_the_previous_detector():
    write_folder("first", {"audio/weights": "first"})
    write_folder("detector", {"audio/weights": "second"})
    put("first/notes.txt")
    Path("first").rename(".detector.old")
    write_folder("detector", {"audio/weights": "third"})
    kept = [(path / "audio/weights").read_text() for path in previous_versions(Path("detector")).values()]
    assert kept == ["first", "second"] and Path("detector/notes.txt").exists()


def test_train_keeps_the_previous_detector_and_follows_the_umask(released, small_llama):
    first, note = contents("run/detector"), put("run/detector/notes/a.txt")
    umask = os.umask(0o027)
    try:
        summary = tracekit.train(base=small_llama, epochs=1).attrs["summary"]
    finally:
        os.umask(umask)
    assert summary["previous"] == "run/detector-1" and note.read_text() == "the user's"
    assert all(Path("run/detector-1", path.name).read_bytes() == data for path, data in first.items())
    written = our_files(released / "detector", "detector")
    assert "adapter_model.safetensors" in written
    assert {stat.S_IMODE((released / "detector" / name).stat().st_mode) for name in written} == {0o640}

    second = contents("run/detector")
    summary = tracekit.train(base=small_llama, epochs=1, output="models/new").attrs["summary"]
    assert (summary["detector"], summary["previous"]) == ("models/new", None) and contents("run/detector") == second
    scored = tracekit.score(["models/new", "run/detector-1"])
    assert {"models/new", "run/detector-1"} <= set(scored.index) and not (released / "training").exists()


@pytest.mark.parametrize("event", ["os.rename", "shutil.rmtree"], ids=["before-the-rename", "after-it"])
def test_the_next_writer_removes_a_killed_writers_draft_but_not_a_living_ones(event):
    killed = f"""
import os, pathlib, sys, tracekit.util.files
sys.addaudithook(lambda event, _: event == {event!r} and os._exit(9))
tracekit.util.files.write_json(pathlib.Path("page.html"), 0)
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    assert len(list(Path().glob(".page.html.*.draft"))) == 1
    with atomic_file(Path("page.html")) as outer:
        outer.write_text("last")
        with atomic_file(Path("page.html")) as inner:
            inner.write_text("first")
    assert os.listdir() == ["page.html"] and Path("page.html").read_text() == "last"


def test_a_run_that_was_copied_without_its_dotfiles_is_still_ours(trained_run, tmp_path):
    tracekit.score(run=(scored := shutil.copytree(trained_run, tmp_path / "scored")))
    run = shutil.copytree(scored, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    tracekit.score(run=run)
    assert tracekit.tune(run=run, budget=0.1).attrs["summary"]["previous"] == str(run / "detector-1")
    assert (run / "detector-1/held-out/text.parquet").exists()
