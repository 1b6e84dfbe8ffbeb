"""A user's function as a detector."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tracekit.detectors.base import Detector
from tracekit.detectors.moments import Moment, Sounds
from tracekit.errors import TracekitError, one_line
from tracekit.scoring.timeline import Timeline, Track
from tracekit.storage.audio_keys import audio_keys
from tracekit.storage.probability_cache import ProbabilityCache, input_keys
from tracekit.util.files import digest
from tracekit.util.plugins import load_plugin

DetectFunction = Callable[[Sequence[Moment]], Sequence[float]]
BATCH = 1024


class Plugin(Detector):
    """Its answers are cached only if it has a `version` attribute, as nothing else tells when they would change."""

    def __init__(self, source: str | DetectFunction) -> None:
        super().__init__(source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__))
        self._function = load_plugin(source) if isinstance(source, str) else source
        if isinstance(version := getattr(self._function, "version", None), str | int | float):
            self.fingerprint = digest("plug-in", getattr(self._function, "__module__", None), self.name, version)

    def track(self, timeline: Timeline, cache: ProbabilityCache) -> Track:
        traces, sounds = timeline.traces, Sounds()
        columns = timeline.turn.tolist(), timeline.reading.tolist(), timeline.time_ms.tolist()
        # Within one score a recording's place tells it from the others, so it is read only if answers are kept.
        contents = audio_keys(traces, cache.folder) if cache.folder and self.fingerprint else [None] * len(traces)
        of_turn = [
            digest(trace.context, trace.language, content or trace.audio)
            for trace, content in zip(traces, contents, strict=True)
        ]
        keys = input_keys(
            (of_turn[turn], timeline.raw[reading], time_ms) for turn, reading, time_ms in zip(*columns, strict=True)
        )

        def moment(index: int) -> Moment:
            trace, reading, time_ms = traces[columns[0][index]], columns[1][index], columns[2][index]
            sound = partial(sounds.until, trace, time_ms)
            return Moment(
                timeline.normalized[reading], timeline.raw[reading], trace.context, trace.language, time_ms, sound
            )

        def compute(new: Sequence[int]) -> np.ndarray:
            return self.ask([moment(index) for index in new])

        return timeline.track(cache.answers(self, keys, compute, BATCH), timeline.raw)

    def ask(self, moments: Sequence[Moment]) -> np.ndarray:
        try:
            return self.checked(self._function(moments), moments)
        except Exception as error:
            if isinstance(error, TracekitError) and self.name in str(error):
                raise
            raise TracekitError(f"The detector {self.name} failed ({one_line(error)}).") from error
