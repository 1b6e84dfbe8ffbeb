"""Does training on real partials help, and which label rule should it use?

    python benchmarks/ablation.py RUN OUT --clean data/text/* [--method lora] [--smart-turn]

Speakers are dealt into folds. Each fold is scored by a detector that was trained on others and validated on the
next, so every turn is held out once. Probes cover the whole grid and LoRA the three sources. Finished fits are
kept in OUT, and `--shard I/N` spreads them over processes.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tracekit.detectors.fusion import Fusion
from tracekit.scoring.statistics import auc, interval, resamples

from tracekit import defaults
from tracekit.cli.output import table
from tracekit.detectors.card import new_card
from tracekit.detectors.registry import find_detector
from tracekit.labelling.building import build_rows
from tracekit.labelling.partials import LabelRule
from tracekit.models.causal_lm import CausalLM
from tracekit.models.loading import load_model
from tracekit.scoring import eot_bench
from tracekit.scoring.fires import policy_figures
from tracekit.scoring.sweep import steps_in
from tracekit.scoring.timeline import NO_ANSWER, Timeline, Track
from tracekit.scoring.tuning import PauseLengths, choose_policies
from tracekit.storage.probability_cache import ProbabilityCache
from tracekit.storage.run import Run
from tracekit.storage.splits import Splits
from tracekit.training.examples import Labelled
from tracekit.training.fitting import encode_rows, fit_model
from tracekit.training.loop import precision
from tracekit.training.probe import frozen_states, probe_weights
from tracekit.training.recipes import make_schedule
from tracekit.util.files import digest
from tracekit.util.hub import model_folder
from tracekit.util.log_odds import sigmoid

FOLDS = 5
BUDGET = 0.05
SOURCES = {"mix": ("clean", "partial"), "clean": ("clean",), "partials": ("partial",)}
RULES = {"within-2": (2, "distance"), "within-0": (0, "distance"), "speech-end": (2, "speech-end")}


class Condition(NamedTuple):
    view: str
    rule: str
    source: str


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.run = options, Run(options.run)
        self.traces = [trace for trace in self.run.traces() if not trace.is_silent]
        speakers = sorted({trace.speaker for trace in self.traces}, key=digest)
        self.speaker = np.array([speakers.index(trace.speaker) for trace in self.traces])
        self.timeline = cache(lambda view: Timeline(self.traces, view))
        self.base = model_folder(defaults.LANGUAGE_MODEL)
        self.card = new_card(defaults.LANGUAGE_MODEL, self.base, "yes-no", None, method=options.method)
        self.tokens = self.card.tokens(self.base)
        self.frozen = cache(
            lambda: CausalLM(load_model(self.base, self.card, self.tokens), self.card.readout(self.tokens))
        )
        self.states: dict[str, np.ndarray] = {}
        self.rows = cache(self._rows)

    def turns(self, fold: int) -> np.ndarray:
        return self.speaker % FOLDS == fold % FOLDS

    def _rows(self, view: str, rule: str, fold: int) -> dict[str, list]:
        sides = np.select([self.turns(fold), self.turns(fold + 1)], ["test", "validation"], "train")
        splits = Splits("speaker", {t.id: side for t, side in zip(self.traces, sides.tolist(), strict=True)}, {})
        return build_rows(self.traces, splits, LabelRule(*RULES[rule], view), self.options.clean, 0.5, 0, Counter())

    def features(self, texts: list[str]) -> np.ndarray:
        if new := sorted(set(texts) - self.states.keys()):
            encoded = encode_rows([Labelled(text, "", 0) for text in new], self.card, self.tokens)
            self.states |= zip(new, frozen_states(self.frozen(), encoded)[0], strict=True)
        return np.array([self.states[text] for text in texts])

    def fit(self, condition: Condition, fold: int) -> np.ndarray:
        """A probability for each reading of the fold's test and validation turns."""
        found, timeline = self.rows(condition.view, condition.rule, fold), self.timeline(condition.view)
        rows = {
            split: [Labelled(row.transcript, "", row.label) for row in found[split] if row.source in sources]
            for split, sources in (("train", SOURCES[condition.source]), ("validation", ("partial",)))
        }
        asked = np.flatnonzero((self.turns(fold) | self.turns(fold + 1))[timeline.reading_turn])
        texts, answers = ([timeline.normalized[index] for index in asked], np.full(len(timeline.raw), NO_ANSWER))
        if self.options.method == "probe":
            samples = [
                (self.features([r.text for r in part]), 0.0, np.array([r.label for r in part]))
                for part in rows.values()
            ]
            answers[asked] = sigmoid(self.features(texts) @ probe_weights(*samples))
        else:
            model = fit_model(self.base, self.card, rows, make_schedule("yes-no", epochs=self.options.epochs))[0]
            network = CausalLM(model, self.card.readout(self.tokens))
            with precision(network):
                answers[asked] = network.probabilities(
                    self.tokens.prompts(self.card.prompt, [(text, "") for text in texts], self.card.max_tokens)
                )
        return answers

    def path(self, condition: Condition, fold: int) -> Path:
        return self.options.out / f"{self.options.method}-{'-'.join(condition)}-{fold}.npy"

    def tracks(self, condition: Condition) -> list[Track]:
        timeline = self.timeline(condition.view)
        return [timeline.track(np.load(self.path(condition, fold))[timeline.reading]) for fold in range(FOLDS)]

    def held_out(self, tracks: list[Track]) -> Track:
        parts = [[column[self.turns(fold)[track.turn]] for column in track] for fold, track in enumerate(tracks)]
        return Track(*map(np.concatenate, zip(*parts, strict=True))).in_order()

    def bench_latency(self, track: Track, is_timer: bool) -> np.ndarray:
        """eot-bench's latency at 5% cut-offs: on all speakers, then tuned anew on each resample of them."""
        totals = []
        for speaker in range(self.speaker.max() + 1):
            spans = eot_bench.find_spans(self.timeline("text"), self.speaker == speaker)
            swept = eot_bench.grid(eot_bench.latched_steps(spans, eot_bench.predict(spans, track)), is_timer)
            totals.append(
                (swept.cutoffs.ravel(), swept.latency_ms.ravel() * spans.is_eot.sum(), swept.pauses, spans.is_eot.sum())
            )
        weights = np.array([np.ones(len(totals)), *resamples(len(totals))])
        cutoffs, latency, pauses, ends = (weights @ np.array(part) for part in zip(*totals, strict=True))
        return np.where(cutoffs <= BUDGET * pauses[:, None], latency, np.inf).min(axis=1) / ends

    def shipped(self, tracks: list[Track]) -> tuple[float, float]:
        """Cut-offs and latency of the policies that `score` would choose on each fold's validation turns."""
        silences, totals = self.timeline("text").timed_silences, np.zeros(4)
        for fold, track in enumerate(tracks):
            others = silences(~self.turns(fold))
            lengths = PauseLengths(others.length_ms[others.is_pause], self.speaker[others.turn[others.is_pause]])
            policy = choose_policies(steps_in(track, silences(self.turns(fold + 1))), lengths, [BUDGET])[BUDGET]
            found = policy_figures(steps_in(track, silences(self.turns(fold))), policy, self.turns(fold))
            totals += found["cutoffs"], found["pauses"], found["latency_ms"] * found["turns"], found["turns"]
        return totals[0] / totals[1], totals[2] / totals[3]


def contenders(study: Study, conditions: list[Condition]) -> Iterator[tuple[str, list[Track]]]:
    timeline, cache = study.timeline("text"), ProbabilityCache(study.run.cache)
    names = ["timer", "word-count", "zero-shot", *(["smart-turn"] if study.options.smart_turn else [])]
    untrained = {name: find_detector(name).track(timeline, cache) for name in names}
    yield from ((name, [track] * FOLDS) for name, track in untrained.items())
    yield from ((" ".join(condition), study.tracks(condition)) for condition in conditions)
    if study.options.smart_turn:
        members = [[track, untrained["smart-turn"]] for track in study.tracks(conditions[0])]
        fused = [Fusion("fusion", []).fuse(timeline, pair, study.turns(fold + 1)) for fold, pair in enumerate(members)]
        yield f"{' '.join(conditions[0])} + smart-turn", fused


def report(study: Study, conditions: list[Condition]) -> None:
    silences = study.timeline("text").silences
    silences = silences.where(silences.is_pause | silences.is_end)
    results = {}
    for name, tracks in contenders(study, conditions):
        track = study.held_out(tracks)
        scores = track.at(silences.turn, silences.start_ms + defaults.DELAY_MS)
        results[name] = (
            auc(scores, silences.is_end),
            study.bench_latency(track, name == "timer"),
            study.shipped(tracks),
        )
    timer, mix = results["timer"][1], results[" ".join(conditions[0])][1]

    def with_interval(draws: np.ndarray, form: str) -> str:
        return "{:{form}} ({:{form}} to {:{form}})".format(draws[0], *interval(draws[1:]), form=form)

    rows = [
        (
            name,
            f"{area:.2f}",
            f"{ms[0]:.0f}",
            with_interval(ms / timer, ".2f"),
            with_interval(ms - mix, "+.0f"),
            f"{cut:.1%}",
            f"{waited:.0f}",
        )
        for name, (area, ms, (cut, waited)) in results.items()
    ]
    title = f"{len(study.traces)} turns, {silences.is_pause.sum()} pauses; 95% intervals over speakers"
    table(title, ("", "AUC", "ms at 5%", "of the timer's", "ms against the mix", "shipped: cut", "ms"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("out", type=Path)
    parser.add_argument("--clean", type=Path, nargs="*", default=[])
    parser.add_argument("--method", choices=("probe", "lora"), default="probe")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--smart-turn", action="store_true")
    parser.add_argument("--shard", default="0/1")
    study = Study(options := parser.parse_args())
    conditions = [Condition(*each) for each in product(("text", "stable"), RULES, SOURCES)]
    conditions = conditions if options.method == "probe" else conditions[: len(SOURCES)]
    jobs, (first, step) = list(product(conditions, range(FOLDS))), map(int, options.shard.split("/"))
    options.out.mkdir(parents=True, exist_ok=True)
    for job in jobs[first::step]:
        if not study.path(*job).exists():
            np.save(study.path(*job), study.fit(*job))
    if all(study.path(*job).exists() for job in jobs):
        report(study, conditions)


if __name__ == "__main__":
    main()
