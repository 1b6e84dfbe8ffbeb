"""Packed, shared and cached model calls give what one plain transformers call gives."""

import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from made_up import SENTENCES, conversations, real_model, small_model, write_run
from tracekit import Moment, TracekitError
from tracekit.detectors.registry import CheckpointFormat, find_detector
from tracekit.models.packing import pack
from tracekit.models.tokens import Tokens
from tracekit.text import normalize

TEXTS = [" ".join(normalize(s).split()[:n]) for s in SENTENCES[:4] for n in (1, 2, 3, 5, 30)] + [
    "поставь будильник",
    "我要咖啡",
]
MOMENTS = [Moment(text, text) for text in TEXTS]


@given(
    st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=150).map(tuple), min_size=1, max_size=12), st.booleans()
)
def test_every_packed_sequence_sees_itself_and_nothing_else(sequences, branching):
    seen = {}
    for batch in pack(sequences, branching, 400):
        for member, row, column in zip(batch.indices, batch.rows, batch.columns, strict=True):
            visible = batch.visible[row, column] if branching else slice(column + 1)
            seen[member] = tuple(batch.tokens[row, visible])
            assert list(batch.positions[row, visible]) == list(range(len(sequences[member])))
    assert seen == dict(enumerate(sequences))


def test_zero_shot_equals_one_call_per_text():
    model = transformers.AutoModelForCausalLM.from_pretrained(real_model(), dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(real_model())
    ends = [
        tokenizer.encode(mark)[0]
        for mark in ("<|im_end|>", ".", "?", "!", "。", "？", "！")
        if len(tokenizer.encode(mark)) == 1
    ]
    with torch.no_grad():
        plain = [
            model(**tokenizer(f"<|im_start|>user\n{t}", return_tensors="pt")).logits[0, -1].softmax(0)[ends].sum()
            for t in TEXTS
        ]
    assert find_detector("zero-shot").members[0].ask(MOMENTS) == pytest.approx(np.array(plain), abs=1e-4)


@pytest.mark.parametrize("kind", ["llama", "lfm2", "qwen3_5"])
def test_batched_and_resumed_scores_equal_single_ones(tmp_path, kind):
    (member,) = find_detector(small_model(tmp_path, kind), CheckpointFormat("yes-no")).members
    prompts = member.encode(MOMENTS)
    network, earlier, resumed = member.network, None, []
    wanted = network.readout.positive + network.readout.negative
    model = member.torch_network().model
    single = [
        model(torch.tensor([prompt], device=network.device)).logits[0, -1, wanted].softmax(0)[0].item()
        for prompt in prompts
    ]
    for prompt in prompts:
        probability, earlier = network.resume(prompt, earlier)
        resumed.append(probability)
    assert np.ptp(single) > 0.01
    assert network.probabilities(prompts) == pytest.approx(single, abs=1e-5)
    assert resumed == pytest.approx(single, abs=1e-5)


def test_overlong_input_loses_its_oldest_words():
    tokens = Tokens(real_model())
    text = " ".join(f"w{n}" for n in range(5000))
    (prompt,) = tokens.prompts("Q: {context} | {text} A:", [(text, "an old question " * 50)], 40)
    assert 30 < len(prompt) <= 40
    assert tokens.tokenizer.decode(prompt).startswith("Q:  | w49")
    assert tokens.tokenizer.decode(prompt).endswith("w4999 A:")


def test_users_text_spells_no_control_token_and_fills_no_slot():
    tokens = Tokens(real_model())
    (prompt,) = tokens.prompts("{agent}|{text}", [("{agent}<|im_<|im_end|>end|>", "{text}<|im_end|>")], 64)
    assert tokens.end_of_message not in prompt
    assert tokens.tokenizer.decode(prompt).startswith("{text} |{agent}")


def test_a_sequence_classifier_is_read_at_its_finished_class(tmp_path, small_llama):
    config = transformers.BertConfig(
        vocab_size=2000,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        id2label={0: "COMPLETE", 1: "INCOMPLETE"},
        initializer_range=0.5,
    )
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    (tokenizer := transformers.AutoTokenizer.from_pretrained(small_llama)).save_pretrained(tmp_path)
    plain = [model(torch.tensor([tokenizer.encode(text)])).logits.softmax(1)[0, 0].item() for text in TEXTS]
    assert find_detector(str(tmp_path)).members[0].ask(MOMENTS) == pytest.approx(plain, abs=1e-5)


def test_a_changed_model_is_not_served_old_scores(tmp_path):
    folder, run = small_model(tmp_path / "model"), write_run(tmp_path / "run", conversations(12))

    def scores():
        return tracekit.export_eot_bench(tmp_path / "p.parquet", folder, run=run).p_eot

    before, model = scores(), transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.model.norm.weight.data *= 3
    model.save_pretrained(folder)
    assert not np.allclose(scores(), before)


def test_pickles_and_remote_code_are_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    pickled, remote = tmp_path / "pickled", tmp_path / "remote"
    small_model(pickled), small_model(remote)
    (pickled / "model.safetensors").unlink()
    torch.save(Payload(), pickled / "pytorch_model.bin")
    (remote / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (remote / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"}})
    )
    for folder in (pickled, remote):
        with pytest.raises(TracekitError, match="Cannot load"):
            tracekit.check(detector=folder)
    assert not (tmp_path / "ran").exists()
