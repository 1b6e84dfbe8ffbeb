"""A user's function as a member."""

from collections.abc import Callable, Sequence
from typing import Any

from tracekit.detectors.member import Member
from tracekit.detectors.moment import Moment
from tracekit.errors import TracekitError, one_line, require_choice
from tracekit.util.files import digest
from tracekit.util.plugins import load_plugin

DetectFunction = Callable[[Sequence[Moment]], Sequence[float]]


class Plugin(Member):
    """The function may have two attributes.

    With a `version`, its answers are cached; nothing else tells when they would change. With `inputs = "audio"`, it
    is asked once in each silence and not at each partial.
    """

    kind, is_asked_at_every_partial = "plug-in", True

    def __init__(self, source: str | DetectFunction) -> None:
        super().__init__(source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__))
        self._function = load_plugin(source) if isinstance(source, str) else source
        self.input = getattr(self._function, "inputs", "text")
        require_choice(f"The inputs attribute of {self.name}", self.input, ("text", "audio"))
        if isinstance(version := getattr(self._function, "version", None), str | int | float):
            module = getattr(self._function, "__module__", None)
            self.fingerprint = digest("plug-in", module, self.name, version, self.input)

    def predict(self, moments: Sequence[Moment]) -> Any:
        try:
            answers = self._function(moments)
            return list(answers) if hasattr(answers, "__next__") else answers
        except Exception as error:
            raise TracekitError(f"The detector {self.name} failed ({one_line(error)}).") from error
