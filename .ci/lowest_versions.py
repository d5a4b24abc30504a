"""Prints the requirements of pyproject.toml at their lowest versions, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        print(re.sub(r"\[\w+\]", "", requirement).replace(">=", "=="))  # constraints take no extras
