"""Run the tests with every dependency at exactly the floor that pyproject.toml declares.

Other arguments go to pytest, and are `-m quick` if there are none.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def package(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]*", requirement)[0]).lower()


def at_floor(requirement: str) -> str:
    """A pin, as a resolver asked for the lowest versions steps over floors that conflict."""
    versions, semicolon, marker = requirement.partition(";")
    return versions.replace(">=", "==") + semicolon + marker


def requirements(overrides: list[str]) -> list[str]:
    """Dev tools without a floor get the newest versions that fit."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = sum(project["optional-dependencies"].values(), project["dependencies"])
    left_out = {package(each) for each in [project["name"], *overrides]}
    return [at_floor(each) for each in declared if package(each) not in left_out] + overrides


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the environment here")
    parser.add_argument(
        "--with",
        dest="overrides",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="in place of that package's floor, as in pandas==2.3.3; may be repeated",
    )
    arguments, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        python = folder / "bin" / "python"
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        run(python, "-m", "pip", "install", "--quiet", "uv")
        install = [python, "-m", "uv", "pip", "install", "--python", python]
        run(*install, *requirements(arguments.overrides))
        # Without its dependencies, so that an override may lie below a floor.
        run(*install, "--no-deps", "--editable", ROOT)
        run(python, "-m", "pytest", *(for_pytest or ["-m", "quick"]))


if __name__ == "__main__":
    main()
