import json
from collections import Counter
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from made_up import conversations, real_model, turn, write_run
from tracekit.labelling.clean_text import read_clean
from tracekit.labelling.partials import LabelRule, label_turn
from tracekit.storage import dataset, trace_store
from tracekit.storage.dataset import read_dataset
from tracekit.storage.splits import split_turns
from tracekit.text import normalize, words
from tracekit.traces import Message

COFFEE = turn(
    "coffee",
    {
        300: "",
        600: "May I",
        900: "May I...",
        1200: "May I have a",
        1500: "May I have a large",
        2100: "My eye has a large tea pot",
    },
    "May I have a large flat white?",
    [(0, 2000)],
)


def labels(trace, **rule):
    tally = Counter()
    return [(row.transcript, row.distance, row.label) for row in label_turn(trace, LabelRule(**rule), tally)], +tally


def test_within_two_words_is_done_and_the_rest_is_counted():
    rows, tally = labels(COFFEE)
    assert rows == [("may i", 5, 0), ("may i have a", 3, 0), ("may i have a large", 2, 1)]
    assert tally == dict.fromkeys(
        ("empty_partial", "repeat", "respelled", "timed_positives", "during_speech", "finished_turns"), 1
    )


def test_partials_that_stood_in_a_pause_are_marked(tmp_path):
    # speech  ##########........######..###.....
    partials = {300: "I", 900: "I would", 1100: "I would like", 1500: "I would like a", 1800: "I would like a."}
    partials |= {2100: "I would like a large", 3000: "I would like a large latte"}
    latte = turn("latte", partials, "I would like a large latte.", [(0, 1000), (1800, 2400), (2550, 2900)])
    rows = tracekit.label(run=write_run(tmp_path, [latte]))
    assert list(rows[rows.before_pause].transcript) == ["i would like", "i would like a"]
    assert list(rows[rows.before_pause].label) == [0, 1]


def test_a_repeat_in_a_pause_marks_the_row_of_its_text():
    wavering = turn("t", {300: "a tea", 600: "a tee", 900: "A tea."}, "a tea please", [(0, 1000), (1500, 2000)])
    rows = label_turn(wavering, LabelRule(), Counter())
    assert [(row.time_ms, row.before_pause) for row in rows] == [(300, True), (600, False)]


def test_labels_by_time():
    assert [label for _, _, label in labels(COFFEE, rule="speech-end")[0]] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("partials", "final"),
    [
        (["Поставь", "Поставь будильник,"], "Поставь будильник на утро."),
        (["اضبط", "اضبط منبه"], "اضبط منبه للساعة الثامنة ؟"),
        (["我们", "我们明天，"], "我们明天下午开会。"),
    ],
)
def test_every_script_is_labelled_alike(partials, final):
    rows, _ = labels(turn("t", dict(zip((300, 600), partials, strict=True)), final))
    assert [row[1:] for row in rows] == [(3, 0), (2, 1)]


@pytest.mark.parametrize(("final", "reason"), [("...", "empty_final"), ("thank you " * 9, "looping_final")])
def test_turns_with_a_useless_final_are_left_out(final, reason):
    assert labels(turn("t", {300: "thank"}, final)) == ([], {reason: 1})


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    traces = conversations(200)
    run = write_run(tmp_path_factory.mktemp("labelled"), traces)
    return run, {trace.id: trace for trace in traces}, tracekit.label(run=run)


def test_clean_text_is_half_of_training_and_contradicts_nothing(labelled):
    _, traces, rows = labelled
    train, held_out = rows[rows.split == "train"], rows[rows.split != "train"]
    clean = train[train.source == "clean"]
    assert len(clean) / len(train) == pytest.approx(0.5, abs=0.002) == rows.attrs["summary"]["clean_share"]
    assert set(held_out.source) == {"partial"}
    assert clean.prompt.is_unique
    assert not set(clean.transcript) & {normalize(traces[i].final) for i in held_out.turn_id}
    for label in (0, 1):
        assert not set(clean[clean.label == label].prompt) & set(train[train.label != label].prompt)
    cuts = clean[(clean.label == 0) & clean.turn_id.notna()]
    assert len(cuts)
    assert all(len(words(traces[r.turn_id].final)) - len(words(r.transcript)) > 2 for r in cuts.itertuples())


def test_the_seed_decides_the_rows(labelled, tmp_path):
    _, traces, rows = labelled
    run = write_run(tmp_path, list(traces.values())[::-1])
    pd.testing.assert_frame_equal(tracekit.label(run=run), rows)
    assert list(tracekit.label(run=run, seed=1).transcript) != list(rows.transcript)


def test_the_folder_loads_in_datasets(labelled, tmp_path):
    datasets = pytest.importorskip("datasets")
    loaded = datasets.load_dataset(str(labelled[0] / "dataset"), cache_dir=str(tmp_path))
    assert set(loaded) == {"train", "validation", "test"}
    row = loaded["train"][0]
    assert f"Speaker: {row['transcript']}" in row["prompt"]
    assert row["completion"] == (" yes" if row["label"] else " no")


def test_a_shortfall_is_reported_and_no_row_is_dropped_or_doubled(labelled, tmp_path):
    run = write_run(tmp_path / "run", labelled[1].values())
    (tmp_path / "clean.txt").write_text("Zebras graze quietly today.\n\nZounds!\n")
    rows = tracekit.label(run=run, clean=tmp_path / "clean.txt")
    assert sorted(rows[rows.source == "clean"].transcript) == [
        "zebras",
        "zebras graze",
        "zebras graze quietly",
        "zebras graze quietly today",
        "zounds",
    ]
    assert (rows.source == "partial").sum() == (labelled[2].source == "partial").sum()
    assert rows.attrs["summary"]["clean_shortfall"] > 500


def test_packaged_sentences_are_only_for_english(tmp_path):
    run = write_run(tmp_path, [turn("ru", {n: "раз " * n for n in range(1, 6)}, "Поставь будильник на семь утра")])
    assert set(tracekit.label(run=run).query("source == 'clean'").turn_id) == {"ru"}


def test_a_code_fence_around_clean_text_is_no_sentence(tmp_path):
    (tmp_path / "a.txt").write_text("```text\nYes, please.\n```\n")
    assert [turn.whole.raw_transcript for turn in read_clean(tmp_path / "a.txt")] == ["Yes, please."]


def test_clean_text_in_every_format(tmp_path):
    record = {"Text": "Yes, please.", "context": [{"role": "assistant", "content": "Milk?"}]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record) + "\n")
    (tmp_path / "a.csv").write_text(
        'My sentences\n\nTEXT;Context\r\n"Yes, please.";Milk?\r\n;\r\n', encoding="utf-8-sig"
    )
    pd.DataFrame([record]).to_parquet(tmp_path / "a.parquet")
    for name in ("a.jsonl", "a.csv", "a.parquet"):
        assert [(s.raw_transcript, s.context) for s, _ in read_clean(tmp_path / name)] == [
            ("Yes, please.", (Message("assistant", "Milk?"),))
        ]


def test_eos_rows_are_exactly_half_complete(labelled, tmp_path):
    from transformers import AutoTokenizer

    rows = tracekit.label(run=write_run(tmp_path, labelled[1].values()), format="eos", tokenizer=str(real_model()))
    assert list(rows.columns[:4]) == ["prefix", "target_token", "target_id", "label"]
    assert all(2 * (part.label == "complete").sum() == len(part) for _, part in rows.groupby("split"))
    assert set(rows[rows.label == "complete"].target_token) == {"<|im_end|>"}
    tokenizer = AutoTokenizer.from_pretrained(real_model())
    for row in rows[rows.label == "incomplete"].head(50).itertuples():
        assert tokenizer.encode(f"{row.prefix} {row.next_word}")[len(tokenizer.encode(row.prefix))] == row.target_id


def test_within_auto_is_the_90th_percentile_of_lag(tmp_path):
    traces = [
        turn(f"t{lag}", {500: " ".join("abcdefghi"[: 9 - lag])}, "a b c d e f g h i", [(0, 600)]) for lag in range(6)
    ]
    assert tracekit.label(run=write_run(tmp_path, traces), within="auto").attrs["summary"]["within"] == 5  # 4.5


people = st.lists(st.tuples(st.integers(0, 40), st.none() | st.integers(0, 300)), min_size=10, max_size=80)


@given(people, st.integers(10, 80))
@settings(max_examples=60)
def test_splits_keep_groups_together_and_stay_put(facts, first):
    turns = [turn(f"t{n}", {}, "", speaker=f"s{s}", dialogue=d and f"d{s}-{d}") for n, (s, d) in enumerate(facts)]
    earlier = split_turns(turns[:first])
    splits = split_turns(turns, earlier)
    assert set(earlier.side.values()) == {"train", "validation", "test"}
    if splits.by == earlier.by:
        assert earlier.side.items() <= splits.side.items()
    if splits.by == "speaker":
        assert len({(t.speaker, splits.side[t.id]) for t in turns}) == len({t.speaker for t in turns})


def test_a_dialogue_ties_its_speakers_together():
    turns = [turn(f"t{n}", {}, "", speaker=f"s{n}", dialogue=f"d{n // 2}") for n in range(2000)]
    side = split_turns(turns).side
    assert all(side[f"t{n}"] == side[f"t{n + 1}"] for n in range(0, 2000, 2))
    assert Counter(side.values())["train"] / 2000 == pytest.approx(0.7, abs=0.04)


def test_few_speakers_split_by_dialogue_then_by_turn():
    turns = [turn(f"t{n}", {}, "", speaker="me", dialogue=f"d{n // 2}") for n in range(30)]
    assert split_turns(turns).by == "dialogue"
    assert split_turns([replace(t, dialogue=None) for t in turns]).by == "turn"
    assert set(split_turns(turns[:9]).side.values()) == {"train"}


@pytest.mark.parametrize("label_format", ["yes-no", "eos"])
def test_stored_rows_read_back_as_examples(tmp_path, small_llama, label_format):
    run = write_run(tmp_path / "run", conversations(20))
    tokenizer = str(small_llama) if label_format == "eos" else None
    rows = tracekit.label(run=run, format=label_format, tokenizer=tokenizer).query("split == 'train'")
    examples = read_dataset(tracekit.Run(run))[0]["train"]
    assert [example.transcript for example in examples] == list(rows["transcript"])
    assert [example.label for example in examples] == [int(label in (1, "complete")) for label in rows["label"]]
    assert [example.agent for example in examples] == [c[-1]["content"] if c else "" for c in rows["context"]]


def test_a_turns_context_is_held_once_and_stored_in_every_row(tmp_path, monkeypatch):
    for module in (dataset, trace_store):
        monkeypatch.setattr(module, "BATCH_BYTES", 20_000)
    traces = [replace(t, context=(Message("assistant", f"{t.id} " * 600),)) for t in conversations(9)]
    run = tracekit.Run(write_run(tmp_path, traces))
    assert run.traces() == traces
    rows, stored = tracekit.label(run=tmp_path, clean_share=0), pq.ParquetFile(tmp_path / "dataset/train.parquet")
    assert stored.num_row_groups > 5
    assert stored.read().to_pylist() == rows.drop(columns="split").astype(object).where(rows.notna(), None).to_dict(
        "records"
    )
    examples = read_dataset(run)[0]["train"]
    assert {row.turn_id: row.context for row in examples} == {trace.id: trace.context for trace in traces}
    assert len(set(map(id, rows.context))) == len({id(row.context) for row in examples}) == 9


def test_the_audit_counts_turns_without_a_positive(cli, tmp_path):
    late = turn("late", {300: "Book", 600: "Book a"}, "Book a table for two.")
    write_run(tmp_path / "run", [COFFEE, late, turn("none", {}, "Yes."), turn("empty", {300: "uh"}, "[MUSIC]")])
    assert "Turns without a positive partial: 2 (66.7%)." in cli("label").stdout
