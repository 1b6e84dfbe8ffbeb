"""Load a user's plug-in, given as `module:name`."""

import importlib
import os
import sys
from typing import Any

from tracekit.errors import TracekitError, one_line


def load_plugin(spec: str) -> Any:
    """The object `name` of `module:name`. The module may be in the current folder or in an installed package."""
    module, _, name = spec.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        return getattr(importlib.import_module(module.removesuffix(".py")), name)
    except TracekitError:
        raise
    except Exception as error:
        raise TracekitError(
            f"Cannot load {spec} ({one_line(error)}). Give module:name, from this folder or an installed package."
        ) from error
