"""All that a detector's combiner and policy have to go by, at each step of the silences."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tracekit.detectors.combiner import Combiner, speech_features, speech_timings
from tracekit.detectors.detector import INPUTS, Detector, Mode
from tracekit.policy import NO_ANSWER
from tracekit.scoring.steps import Endings, Rule, Steps, cut_silences, end_silences
from tracekit.scoring.timeline import Timeline, Track, newest
from tracekit.traces import Span


@dataclass(frozen=True, slots=True)
class Observations:
    """Every array has an entry for each of the `steps`, whose own probabilities are not filled in."""

    detector: Detector
    timeline: Timeline
    steps: Steps
    has_text: np.ndarray
    has_audio: np.ndarray
    answers: Mapping[str, np.ndarray]  # By member.
    timing: Mapping[str, np.ndarray]

    def where(self, chosen: np.ndarray) -> "Observations":
        if chosen.all():
            return self
        answers, timing = (
            {name: values[chosen] for name, values in part.items()} for part in (self.answers, self.timing)
        )
        return Observations(
            self.detector,
            self.timeline,
            self.steps.where(chosen),
            self.has_text[chosen],
            self.has_audio[chosen],
            answers,
            timing,
        )

    def of_turns(self, turns: np.ndarray) -> "Observations":
        return self.where(turns[self.steps.turn])

    def given_only(self, inputs: str) -> "Observations":
        """What an app has that passes on these inputs. If they include audio, turns without any are left out."""
        narrowed = replace(
            self, has_text=self.has_text & ("text" in inputs), has_audio=self.has_audio & ("audio" in inputs)
        )
        return narrowed.where(narrowed.has_audio) if "audio" in inputs else narrowed

    def inputs_in_use(self) -> dict[str, np.ndarray]:
        """For each mode that decides anywhere, a mask of its steps."""
        lookup = np.array(
            [
                [INPUTS.index(self.detector.inputs_in_use(text, audio)) for audio in (False, True)]
                for text in (False, True)
            ]
        )
        in_use = lookup[self.has_text.astype(np.int8), self.has_audio.astype(np.int8)]
        return {inputs: mask for number, inputs in enumerate(INPUTS) if (mask := in_use == number).any()}

    def with_probabilities(self, combiners: Mapping[str, Combiner | None]) -> Steps:
        """The steps with the detector's probability, under a combiner for each set of inputs."""
        probability = np.full(len(self.has_text), NO_ANSWER)
        for inputs, mask in self.inputs_in_use().items():
            found = self.detector.probability(inputs, combiners.get(inputs), self.answers, self.timing)
            probability = np.where(mask, found, probability)
        return replace(self.steps, probability=probability)

    def rules(self, modes: Mapping[str, Mode]) -> list[Rule]:
        """Which policy of the modes holds at which steps."""
        rules: list[Rule] = []
        for inputs, mask in self.inputs_in_use().items():
            if mode := modes.get(inputs):
                rules.append((mask, mode.policy))
                for language, policy in mode.by_language.items():
                    rules.append((mask & (self.timeline.language == language)[self.steps.turn], policy))
        return rules

    def endings(self, modes: Mapping[str, Mode]) -> Endings:
        return end_silences(self.with_probabilities(combiners_of(modes)), self.rules(modes))


def combiners_of(modes: Mapping[str, Mode]) -> dict[str, Combiner | None]:
    return {inputs: mode.combiner for inputs, mode in modes.items()}


def observe(
    detector: Detector, timeline: Timeline, tracks: Mapping[str, Track], turns: np.ndarray, has_audio: np.ndarray
) -> Observations:
    """The observations in the silences of the chosen `turns`, from a track for each member."""
    # A track changes at its turn's first partial, so no step begins without text and ends with it.
    steps = cut_silences(timeline.silences, timeline.silences_of(turns), [track.changes() for track in tracks.values()])
    turn, time_ms = steps.turn, steps.time_ms
    timing = speech_features(_speech_timings(timeline, turns)[steps.silence]) if detector.combines else {}
    answers = {name: track.at(turn, time_ms) for name, track in tracks.items()}
    has_text = timeline.reading_at(turn, time_ms) >= 0
    return Observations(detector, timeline, steps, has_text, has_audio[turn], answers, timing)


def _speech_timings(timeline: Timeline, turns: np.ndarray) -> np.ndarray:
    """A row for each silence of the timeline, filled in for the chosen turns."""
    ends, rows = [(-1, 0)], [(0.0, 0.0, 0, 0.0)]  # For silences that come before any speech.
    for turn in np.flatnonzero(turns).tolist():
        speech: tuple[Span, ...] = timeline.traces[turn].speech or ()
        ends += [(turn, span.end_ms) for span in speech]
        rows += speech_timings(speech)
    end_turn, end_ms = np.array(ends).T
    return np.array(rows)[np.maximum(newest(end_turn, end_ms, timeline.silences.turn, timeline.silences.start_ms), 0)]
