"""Prints the lowest version that pyproject.toml allows of each dependency, as pip's constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
bounds = (
    re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)[^;]*(;.*)?", requirement).groups("")
    for requirement in [*project["dependencies"], *extras["train"], *extras["formats"]]
)
print("\n".join(sorted({f"{name}=={version}{marker}" for name, version, marker in bounds})))
