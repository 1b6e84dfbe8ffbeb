"""The Jinja templates in `assets/`."""

from pathlib import Path
from typing import Any

from tracekit.util.jinja_templates import render_template

ASSETS = Path(__file__).parent / "assets"


def render(template: str, **values: Any) -> str:
    return render_template(ASSETS / template, **values)
