"""Fill in the light install's metadata from the full project's, so that no version is written twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class LightMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads((Path(self.root).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        requirements = {Requirement(line).name: line for line in full["dependencies"]}
        metadata |= {key: full[key] for key in ("description", "requires-python", "scripts")}
        metadata["version"] = f"{full['version']}+light"
        metadata["dependencies"] = [requirements[name] for name in self.config["dependencies"]]
        metadata["optional-dependencies"] = {
            name: full["optional-dependencies"][name] for name in self.config["extras"]
        }
