"""Zero-shot scoring of a run's real partials, against a well-batched transformers loop.

    python benchmarks/scoring_speed.py RUN

The loop drops repeated texts, sorts the rest by length into batches of 32, and computes only the last token's logits.
"""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from batched import batches_by_length, last_states
from common import parser, timed
from tracekit import Run
from tracekit.detectors.moment import Moment
from tracekit.detectors.registry import find_detector
from tracekit.scoring.questions import Questions
from tracekit.scoring.timeline import Timeline
from tracekit.storage.probability_cache import ProbabilityCache


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("run")
    arguments.add_argument("--turns", type=int, default=150)
    options = arguments.parse_args()
    traces, (member,) = Run(options.run).traces(), find_detector("zero-shot").members
    timeline = Timeline(traces[:: max(1, len(traces) // options.turns)][: options.turns])
    model = AutoModelForCausalLM.from_pretrained(member.folder, dtype=torch.float32).to(member.network.device)
    texts = [timeline.normalized[reading] for reading in timeline.reading]

    @torch.inference_mode()
    def batched_loop(texts: list[str]) -> list[float]:
        distinct, answers = list(dict.fromkeys(texts)), {}
        prompts = member.encode([Moment(text, text) for text in distinct])
        for batch in batches_by_length(prompts, 32):
            logits = model.lm_head(last_states(model, [prompts[index] for index in batch]))
            probabilities = logits.softmax(1)[:, member.network.readout.positive].sum(1).tolist()
            answers |= zip((distinct[index] for index in batch), probabilities, strict=True)
        return [answers[text] for text in texts]

    batched_loop(texts[:1])
    theirs, expected = timed(lambda: batched_loop(texts))
    questions = Questions(timeline, ProbabilityCache(None))
    ours, track = timed(lambda: questions.track(member, questions.ask(member, np.ones(len(timeline.traces), bool))))
    theirs, ours = (seconds / len(texts) * 1000 for seconds in (theirs, ours))
    print(f"{len(texts)} partials, in ms each: the loop {theirs:.2f}, ours {ours:.2f}: {theirs / ours:.1f}x")
    print(f"largest difference in probability: {np.abs(track.probability - expected).max():.1e}")


if __name__ == "__main__":
    main()
