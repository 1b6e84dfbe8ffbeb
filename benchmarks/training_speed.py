"""Our loop against transformers' Trainer with PEFT: the same rows, LoRA, batch size and precision.

    python benchmarks/training_speed.py RUN

Both take the first steps of an epoch over the run's dataset.
"""

import tempfile
from typing import Any
from unittest.mock import patch

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, Trainer, TrainingArguments

from common import parser, timed
from tracekit import Run, defaults
from tracekit.models.causal_lm import CausalLM
from tracekit.models.loading import best_device, load_pretrained
from tracekit.models.text_config import new_text_config
from tracekit.training import loop
from tracekit.training.checkpoints import Checkpoints
from tracekit.training.examples import from_run
from tracekit.training.fitting import encode_rows
from tracekit.training.recipes import make_schedule, make_trainable
from tracekit.util.hub import model_folder


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("--steps", type=int, default=12)
    options = arguments.parse_args()
    base, schedule = model_folder(defaults.LANGUAGE_MODEL), make_schedule("yes-no")
    config = new_text_config(defaults.LANGUAGE_MODEL, base, "yes-no", None, method="lora")
    readout = config.readout(tokens := config.tokens(base))
    encoded = encode_rows(from_run(Run(options.run)).rows["train"], config, tokens)
    steps = loop.batch_rows(encoded.prompts, schedule)[: options.steps]

    def model() -> Any:
        return make_trainable(load_pretrained(AutoModelForCausalLM, base), config, readout).to(best_device())

    network = CausalLM(model(), readout)
    with patch.object(loop, "batch_rows", return_value=steps):
        ours = timed(lambda: loop.fit(network, encoded, encoded.take([]), schedule, Checkpoints(None, "")))[0]

    rows = []
    for index in np.concatenate(steps):
        prompt, answer = (list(encoded.prompts[index]), readout.positive if encoded.labels[index] else readout.negative)
        rows.append({"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer})
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, per_device_train_batch_size=schedule.batch_size, num_train_epochs=1, save_strategy="no",
            bf16=loop.has_bfloat16(network.device), use_cpu=network.device.type == "cpu", disable_tqdm=True,
        )  # fmt: skip
        theirs = timed(
            Trainer(model(), settings, DataCollatorForSeq2Seq(AutoTokenizer.from_pretrained(base)), rows).train
        )[0]
    print(f"Rows a second: Trainer {len(rows) / theirs:.1f}, ours {len(rows) / ours:.1f}: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
