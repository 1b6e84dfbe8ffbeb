"""Fill Jinja templates for HTML. Every value is escaped, so users' text stays text."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracekit.util.wording import counted


def _figure(value: float | None, form: str = ",") -> str:
    return "–" if value is None else format(value, form)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "counted": counted}
    return environment


def render_template(template: Path, **values: Any) -> str:
    """Fill the template file with `values`. It may include other templates from its own folder."""
    return _environment(template.parent).get_template(template.name).render(values)
