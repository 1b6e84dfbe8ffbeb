import json
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from peft import PeftModel
from safetensors.torch import load_file

import tracekit
from made_up import SENTENCES, conversations, small_model, write_run
from tracekit import Message, Moment, TracekitError
from tracekit.detectors.registry import CheckpointFormat, find_detector
from tracekit.labelling.clean_text import packaged_turns
from tracekit.models.text_config import Readout, TextConfig
from tracekit.text import normalize
from tracekit.training.recipes import make_trainable
from tracekit.training.row_metrics import equal_cost_threshold
from tracekit.util.files import sample_folder

QUESTIONS = [
    Moment("call my sister please", "call my sister please", (Message("assistant", "Whom?"),)),
    Moment("call my sister and", "call my sister and"),
]


def text_model(folder, **checkpoint):
    return find_detector(str(folder), CheckpointFormat(**checkpoint)).members[0]


@pytest.fixture(scope="module")
def easy(tmp_path_factory):
    """Finished rows end in "please" and unfinished ones in "and": even a random model can learn that."""
    rows = [
        {"Transcript": f"{' '.join(sentence.split()[:3])} {word}", "Label": label, "dialogue": f"d{n}"}
        for n, sentence in enumerate(SENTENCES[:100])
        for word, label in (("please", 1), ("and", 0))
    ]
    pd.DataFrame(rows).to_csv(path := tmp_path_factory.mktemp("easy") / "rows.csv", index=False)
    return path


@pytest.mark.parametrize(
    ("kind", "recipe", "method"),
    [
        *(
            ("llama", recipe, method)
            for recipe in ("yes-no", "decision-tokens", "eos")
            for method in ("lora", "full", "probe")
        ),
        ("lfm2", "yes-no", "lora"),
        ("lfm2", "decision-tokens", "lora"),
        ("qwen3_5", "decision-tokens", "full"),
        ("qwen3_5", "decision-tokens", "lora"),
        ("qwen3_5", "eos", "lora"),
    ],
)
def test_train_save_load_and_score(tmp_path, easy, kind, recipe, method):
    base, run = small_model(tmp_path / "base", kind), write_run(tmp_path / "run", conversations(5))
    held_out = tracekit.train(easy, run=run, base=base, recipe=recipe, method=method, learning_rate=5e-3, epochs=3)
    assert held_out.loc["test", "auc"] > 0.95
    assert held_out.attrs["summary"]["policy"] == {
        "threshold": held_out.attrs["summary"]["row_threshold"],
        "delay_ms": 200,
        "timeout_ms": 1500,
    }
    assert tracekit.score(run=run).attrs["summary"]["split"] == "all"

    # The folder is a standard one: PEFT and transformers alone give the same probabilities.
    folder, member = run / "detector", text_model(run / "detector")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder if method == "full" else base)
    if method != "full":
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model.get_output_embeddings().weight.data[2000:] = 0
        model = PeftModel.from_pretrained(model, folder)
    answers = [tokenizer.encode(answer)[0] for answer in member.config.answers]
    for prompt, probability in zip(member.encode(QUESTIONS), member.ask(QUESTIONS), strict=True):
        logits = model(torch.tensor([prompt])).logits[0, -1].detach()
        expected = logits[answers].softmax(0)[0] if answers else logits.softmax(0)[tokenizer.eos_token_id]
        assert probability == pytest.approx(expected.item(), abs=1e-4)


def test_lora_on_lfm2s_real_shape():
    config = transformers.Lfm2Config(
        vocab_size=65536, hidden_size=1024, intermediate_size=2560, num_hidden_layers=14, num_attention_heads=16,
        num_key_value_heads=8, block_auto_adjust_ff_dim=False, layer_types=["conv"] * 8 + ["full_attention"] * 6,
    )  # fmt: skip
    with torch.device("meta"):
        model = make_trainable(
            transformers.Lfm2ForCausalLM(config), TextConfig("", "yes-no", "{text}", method="lora"), Readout([1], [2])
        )
    assert sum(weight.numel() for weight in model.parameters() if weight.requires_grad) == 3_883_008


def test_a_probe_on_the_real_model_learns_the_packaged_cases(tmp_path):
    rows = [(s, 1) for s in SENTENCES[::5]] + [
        (" ".join(s.split()[: 1 + n % 6]), 0) for n, s in enumerate(SENTENCES[::5]) if len(s.split()) > 6
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_parquet(tmp_path / "rows.parquet")
    tracekit.train(tmp_path / "rows.parquet", run=tmp_path, method="probe")
    sentences = pd.read_csv(sample_folder() / "cases.csv").query("kind in ('complete', 'conjunction', 'article')")
    sentences.to_csv(tmp_path / "cases.csv", index=False)
    cases = tracekit.check(tmp_path / "cases.csv", run=tmp_path)
    summary = cases.attrs["summary"]
    assert summary["auc"] > 0.85
    assert summary["cases"] - summary["correct"] == len(summary["misses"]) == (~cases.correct).sum()
    assert sum(kind["cases"] for kind in summary["kinds"].values()) == summary["cases"] == len(sentences)


def test_no_packaged_case_of_five_words_or_more_is_in_the_training_text():
    cases = {text for text in pd.read_csv(sample_folder() / "cases.csv").text.map(normalize) if text.count(" ") >= 4}
    turns = [turn.whole.transcript.split() for turn in packaged_turns()]
    prefixes = {" ".join(said[:n]) for said in turns for n in range(5, len(said) + 1)}
    assert not cases & prefixes


def test_a_checkpoint_made_elsewhere_is_read_with_its_own_prompt(tmp_path, easy, small_llama):
    prompt = "{context}\nهل انتهى؟ {text}\nالجواب:"
    tracekit.train(
        easy, run=tmp_path, base=small_llama, recipe="decision-tokens", prompt=prompt, epochs=1, learning_rate=1e-3
    )
    ours = text_model(tmp_path / "detector").ask(QUESTIONS)
    (tmp_path / "detector" / "tracekit.json").unlink()
    assert text_model(tmp_path / "detector", prompt=prompt).ask(QUESTIONS) == pytest.approx(ours)


def test_an_adapter_trained_through_the_multimodal_class_loads(tmp_path):
    from peft import LoraConfig, get_peft_model

    base = small_model(tmp_path / "base", "qwen3_5")
    config = LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    model = get_peft_model(transformers.AutoModelForImageTextToText.from_pretrained(base), config).eval()
    model.save_pretrained(tmp_path / "adapter")
    member = text_model(tmp_path / "adapter", recipe="eos")
    expected = model(torch.tensor(member.encode(QUESTIONS[:1]))).logits[0, -1].softmax(0)[2].item()
    assert member.ask(QUESTIONS[:1])[0] == pytest.approx(expected, rel=1e-3)


def test_eos_rows_train_from_the_run_and_from_a_file(tmp_path, small_llama):
    run = write_run(tmp_path / "run", conversations(30))
    rows = tracekit.label(run=run, format="eos", tokenizer=small_llama)
    rows[["prefix", "target_token", "target_id", "label"]].to_json(tmp_path / "eos.jsonl", orient="records", lines=True)
    for files in ((), tmp_path / "eos.jsonl"):
        assert tracekit.train(files, run=run, base=small_llama, recipe="eos", epochs=1).loc["test", "rows"] > 10


def test_the_equal_cost_threshold_has_the_fewest_errors():
    assert equal_cost_threshold(np.array([0.1, 0.6, 0.7, 0.9]), np.array([0, 0, 0, 1])) == pytest.approx(0.8)


def test_bad_training_files_name_the_line(tmp_path):
    (tmp_path / "rows.csv").write_text("transcript,label\nhello,1\nand,maybe\n")
    with pytest.raises(TracekitError, match="line 3: label is 'maybe'"):
        tracekit.train(tmp_path / "rows.csv", run=tmp_path)


def weights(run):
    return load_file(run / "detector" / "adapter_model.safetensors")


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_a_kill_ctrl_c_or_full_disk_spares_the_old_detector_and_the_rerun_is_the_same(
    cli, tmp_path, trained_run, small_llama
):
    run, checkpoint = (write_run(tmp_path / "run", conversations(40)), tmp_path / "run/training/checkpoint.safetensors")
    tracekit.label(run=run)
    whole = shutil.copytree(run, tmp_path / "whole")
    shutil.copytree(trained_run / "detector", run / "detector")
    arguments = ["train", "--base", small_llama, "--seed", "1", "--epochs", "2"]
    often = "import tracekit.training.checkpoints as c, tracekit.cli as cli; c.SAVE_EVERY_S = 0; cli.main()"
    for stop in (signal.SIGINT, signal.SIGKILL):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        with subprocess.Popen(
            [sys.executable, "-c", often, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        ) as process:
            while process.poll() is None and (checkpoint.exists() and checkpoint.stat().st_mtime_ns) == before:
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(TracekitError, match="Another tracekit command"):
                tracekit.train(run=run, base=small_llama)
            process.send_signal(stop)
            process.send_signal(signal.SIGCONT)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode != 0
        assert same(weights(run), weights(trained_run))

    full = cli(*arguments, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert "File too large" in full.stderr.splitlines()[-1]
    assert same(weights(run), weights(trained_run))

    assert "Resuming after step" in cli(*arguments).stderr
    tracekit.train(run=whole, base=small_llama, seed=1, epochs=2)
    assert same(weights(run), weights(whole))
    assert not same(weights(run), weights(trained_run))
    card = json.loads((run / "detector/tracekit.json").read_text())
    assert card["training"]["best_step"] <= card["training"]["steps"]
    assert not (run / "training").exists()
