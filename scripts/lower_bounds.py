"""Prints the oldest version that pyproject.toml allows of each dependency, as pip constraints.

python scripts/lower_bounds.py [EXTRA ...]
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = (line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra])
for requirement in (*project["dependencies"], *extras):
    bound = re.match(r"([\w.-]+)[^;]*?[>=~]=([\w.]+)", requirement)
    if bound is None:
        sys.exit(f"{requirement} has no lower bound")
    print(f"{bound[1]}=={bound[2]}")
