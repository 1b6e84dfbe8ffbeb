"""The error that tracekit raises for bad input, and the checks that many arguments share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG = re.compile(r"(?<![^\s(])--[a-z]+(?:-[a-z]+)*(?![\w/-])")
_REPEATABLE_FLAGS = {"--column": "columns", "--option": "options"}  # Python takes all of their values in one dict.


def _python_argument(flag: str) -> str:
    """How a Python caller writes a flag: `--step-ms` is `step_ms`, and `--no-cache` is `cache=False`."""
    name = _REPEATABLE_FLAGS.get(flag, flag.removeprefix("--").replace("-", "_"))
    return f"{name.removeprefix('no_')}=False" if name.startswith("no_") else name


class TracekitError(Exception):
    """A fault in the input or the set-up, described in one line that gives the cause and the way out.

    A message names settings by their flags. `str(error)` adds the Python argument for each flag, and
    `error.message` is the line without that addition, which is what the command line prints.
    """

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        arguments = [f"{flag} is `{_python_argument(flag)}`" for flag in dict.fromkeys(_FLAG.findall(self.message))]
        return f"{self.message} (In Python, {', '.join(arguments)}.)" if arguments else self.message


def message_of(error: BaseException) -> str:
    """What the command line shows for an error."""
    return error.message if isinstance(error, TracekitError) else str(error)


def one_line(error: BaseException) -> str:
    """Describe any error in one line of limited length, for use inside another message."""
    message = " ".join(message_of(error).split())[:600]
    return message if isinstance(error, TracekitError) else f"{type(error).__name__}: {message}"


def missing_extra(feature: str, extra: str) -> TracekitError:
    """The error for a feature whose optional dependencies are not installed."""
    from importlib.metadata import distributions  # Imported late, because it is slow to load.

    is_light = any(installed.version.endswith("+light") for installed in distributions(name="tracekit-eot"))
    project = "./tracekit/light" if is_light else "."
    return TracekitError(
        f'{feature} needs the "{extra}" extra. In a clone of tracekit, run: pip install "{project}[{extra}]"'
    )


@contextmanager
def needs_full_install(feature: str, alternative: str = "") -> Iterator[None]:
    """Turn the import of a package that the light install leaves out into a one-line error.

    Args:
        feature: What needs the package, as the subject of a sentence.
        alternative: A sentence with another way out, if there is one.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "tracekit").partition(".")[0]) == "tracekit":
            raise
        raise TracekitError(
            f"{feature} needs {package}, which the light install leaves out. {alternative and alternative + ' '}"
            "For the full install, run: pip install path/to/clone (or give pip tracekit's git URL)."
        ) from None


def require_choice(flag: str, value: str, choices: tuple[str, ...]) -> None:
    """Raise unless the value of `flag` is one of `choices`."""
    if value not in choices:
        raise TracekitError(f"{flag} takes {', '.join(choices)}; not {value!r}.")


def require_range(flag: str, value: float | None, low: float, high: float = float("inf")) -> None:
    """Raise unless the value of `flag` is None or lies between `low` and `high`, both included."""
    if value is not None and not low <= value <= high:
        allowed = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
        raise TracekitError(f"{flag} must be {allowed}; not {value}.")


def require_version(what: object, found: int, supported: int) -> None:
    """Raise if the file `what` has a newer format than this release can read."""
    if found > supported:
        raise TracekitError(
            f"{what} has format version {found}, and this tracekit reads up to {supported}. Upgrade tracekit."
        )
