"""Zero-shot scoring against one transformers call per partial, on a run's real partials.

python benchmarks/scoring_speed.py RUN
"""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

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
    arguments.add_argument("--calls", type=int, default=200, help="plain calls, spread over the partials")
    options = arguments.parse_args()
    traces, (member,) = Run(options.run).traces(), find_detector("zero-shot").members
    timeline = Timeline(traces[:: max(1, len(traces) // options.turns)][: options.turns])
    model = AutoModelForCausalLM.from_pretrained(member.folder, dtype=torch.float32).to(member.network.device)
    chosen = np.linspace(0, len(timeline.reading) - 1, options.calls).astype(int)

    @torch.inference_mode()
    def plain(partial: int) -> float:
        reading = timeline.reading[partial]
        moment = Moment(timeline.normalized[reading], timeline.raw[reading])
        prompt = torch.tensor(member.encode([moment]), device=model.device)
        return model(prompt).logits[0, -1].softmax(0)[member.network.readout.positive].sum().item()

    plain(0)
    theirs, expected = timed(lambda: list(map(plain, chosen)))
    questions = Questions(timeline, ProbabilityCache(None))
    ours, track = timed(lambda: questions.track(member, questions.ask(member, np.ones(len(timeline.traces), bool))))
    theirs, ours = theirs / len(chosen) * 1000, ours / len(timeline.reading) * 1000
    print(f"{len(timeline.reading)} partials: {theirs:.1f} ms a call, {ours:.2f} ms packed: {theirs / ours:.1f}x")
    print(f"largest difference in probability: {np.abs(track.probability[chosen] - expected).max():.1e}")


if __name__ == "__main__":
    main()
