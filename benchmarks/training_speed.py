"""Our training loop against a well-batched one with PEFT: the same rows, LoRA, batch size and precision.

    python benchmarks/training_speed.py RUN

Both take the rows of the first steps over the run's dataset. The other loop groups them by length, keeps its frozen
weights in bfloat16 where ours does, and computes only the two answers' logits.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from batched import batches_by_length, last_states
from common import parser, timed
from tracekit import Run, defaults
from tracekit.models.causal_lm import CausalLM
from tracekit.models.loading import best_device, load_pretrained
from tracekit.models.text_config import Readout, new_text_config
from tracekit.training import loop
from tracekit.training.checkpoints import Checkpoints
from tracekit.training.examples import from_run
from tracekit.training.fitting import encode_rows
from tracekit.training.recipes import Schedule, make_schedule, make_trainable
from tracekit.util.hub import model_folder


def batched_loop(adapted: Any, readout: Readout, rows: loop.EncodedRows, schedule: Schedule) -> None:
    model, trainable = adapted.get_base_model(), [weight for weight in adapted.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trainable, schedule.learning_rate, fused=True)
    answers = model.lm_head.weight[readout.negative + readout.positive].float()
    is_bfloat16 = loop.has_bfloat16(model.device)
    for weight in model.parameters():
        if is_bfloat16 and not weight.requires_grad:
            weight.data = weight.data.bfloat16()
    for batch in map(rows.take, batches_by_length(rows.prompts, schedule.batch_size)):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=is_bfloat16):
            logits = last_states(model, batch.prompts) @ answers.T
        torch.nn.functional.cross_entropy(logits.float(), torch.as_tensor(batch.labels, device=model.device)).backward()
        torch.nn.utils.clip_grad_norm_(trainable, 1.0)
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("--steps", type=int, default=20)
    options = arguments.parse_args()
    base = model_folder(defaults.LANGUAGE_MODEL)
    config = new_text_config(defaults.LANGUAGE_MODEL, base, "yes-no", None, method="lora")
    readout = config.readout(tokens := config.tokens(base))
    encoded = encode_rows(from_run(Run(options.run)).rows["train"], config, tokens)

    def model() -> Any:
        return make_trainable(load_pretrained(AutoModelForCausalLM, base), config, readout).to(best_device())

    def rows_a_second(steps: int) -> tuple[float, float]:
        schedule = replace(make_schedule("yes-no"), most_steps=steps)
        rows = encoded.take(np.concatenate(loop.batch_rows(encoded.prompts, schedule)).tolist())
        other, network = model(), CausalLM(model(), readout)
        theirs = timed(lambda: batched_loop(other, readout, rows, schedule))[0]
        ours = timed(lambda: loop.fit(network, encoded, encoded.take([]), schedule, Checkpoints(None, "")))[0]
        return len(rows.labels) / theirs, len(rows.labels) / ours

    rows_a_second(1)  # The first step of either loop also loads libraries.
    theirs, ours = rows_a_second(options.steps)
    print(f"Rows a second: the loop {theirs:.1f}, ours {ours:.1f}: {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
