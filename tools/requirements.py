"""Print the project's requirements with those of an extra; with --oldest, pinned to their lower bounds."""

import re
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def of_extra(extra: str) -> list[str]:
    found = []
    for requirement in PROJECT["optional-dependencies"][extra]:
        own = re.fullmatch(r"sdrml\[(.*)\]", requirement)
        found += [each for name in own[1].split(",") for each in of_extra(name)] if own else [requirement]
    return found


if __name__ == "__main__":
    text = "\n".join(PROJECT["dependencies"] + of_extra(sys.argv[1]))
    print(text.replace(">=", "==") if "--oldest" in sys.argv else text)
