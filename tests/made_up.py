"""Model-written turns with scripted timing, and small random models, for tests that need no recording."""

import random
from pathlib import Path

from tracekit import defaults
from tracekit.storage.run import Run
from tracekit.text import normalize
from tracekit.traces import Partial, Span, Trace
from tracekit.util.files import sample_folder
from tracekit.util.hub import model_folder

SENTENCES = (sample_folder() / "sentences.txt").read_text(encoding="utf-8").splitlines()
WHOLE = {normalize(sentence) for sentence in SENTENCES}


def turn(turn_id, partials, final, speech=None, **facts):
    """`partials` is {time_ms: text}, and `speech` is a list of (start_ms, end_ms)."""
    emitted = tuple(Partial(time_ms, text, text) for time_ms, text in partials.items())
    return Trace(turn_id, emitted, final, None if speech is None else tuple(Span(*span) for span in speech), **facts)


def spoken(turn_id, sentence, rng, **facts):
    """A word every 300 ms, a pause after some, and a partial every 300 ms that ends a little after them."""
    said, clock, ends, speech = sentence.split(), 100, [], [[100, 100]]
    for index in range(len(said)):
        speech[-1][1] = clock = clock + 300
        ends.append(clock + rng.randrange(150))
        if index < len(said) - 1 and rng.random() < 0.2:
            clock += 200 + int(rng.expovariate(1 / 300))
            speech.append([clock, clock])
    partials = {t: " ".join(said[: sum(end <= t for end in ends)]) for t in range(300, clock + 1001, 300)}
    return turn(turn_id, partials, sentence, speech, **facts)


def conversations(count, speakers=20, seed=0):
    rng = random.Random(seed)
    return [
        spoken(
            f"t{n:06d}",
            SENTENCES[n % len(SENTENCES)],
            rng,
            language="en",
            speaker=f"s{n % speakers}",
            extra={"room": "ab"[n % 2]},
        )
        for n in range(count)
    ]


def oracle(moments):
    """A good detector for these turns: it knows the sentences, but must wait for their last word to arrive."""
    return [0.9 if moment.text in WHOLE else 0.1 for moment in moments]


def noise(moments):
    return [(moment.time_ms * 7919 + len(moment.text) * 104729) % 1000 / 1000 for moment in moments]


def write_run(folder, traces):
    Path(folder).mkdir(parents=True, exist_ok=True)
    with Run(folder).writer("scripted", {}) as writer:
        writer.add(traces)
    return Path(folder)


def small_config(kind, vocabulary):
    import transformers

    shape = {
        "vocab_size": vocabulary,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    if kind == "lfm2":
        return transformers.Lfm2Config(**shape, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False)
    if kind == "qwen3_5":  # Multimodal, as the published checkpoints are.
        linear = {
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
        }
        text = shape | linear | {"head_dim": 64, "layer_types": ["linear_attention", "full_attention"]}
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
        return transformers.Qwen3_5Config(text_config=text, vision_config=vision)
    return transformers.LlamaConfig(**shape, tie_word_embeddings=True)


def small_model(folder, kind="llama"):
    """A random model of a real architecture, with a small byte-level tokenizer in the chat format."""
    import tokenizers
    import torch
    import transformers

    trained = tokenizers.ByteLevelBPETokenizer()
    texts = [sentence.lower() for sentence in SENTENCES]
    trained.train_from_iterator(
        texts, 2000, show_progress=False, special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(trained.to_str()), eos_token="<|im_end|>"
    )
    torch.manual_seed(0)
    auto = transformers.AutoModelForImageTextToText if kind == "qwen3_5" else transformers.AutoModelForCausalLM
    auto.from_config(small_config(kind, len(tokenizer))).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def real_model():
    return model_folder(defaults.LANGUAGE_MODEL)
