"""The examples in the manual run as written."""

import doctest
import importlib
import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, loans

from mia.report.results import Results


@pytest.mark.parametrize(
    "page",
    [
        "audit.md",
        "configuration.md",
        "datasets.md",
        "defenses.md",
        "gate.md",
        "python.md",
        "sweeps.md",
        "tasks.md",
    ],
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.py").symlink_to(ROOT / "run.py")
    loans(400).to_csv(tmp_path / "loans.csv", index=False)
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    for language, code in blocks:
        if named := re.match(r"# (\S+\.\w+)\n", code):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(code)
        elif language == "python":  # here, as a new process would spend most of its time on imports
            exec(code, {"__name__": "__main__"})
        else:
            process = command(code, cwd=tmp_path, program=["bash", "-ec"], env=env)
            assert process.returncode == 0, process.stderr
    assert list(tmp_path.glob("outputs/**/results.json"))


def test_the_readmes_audit(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    process = command(code, cwd=tmp_path, program=[sys.executable, "-c"])
    assert process.returncode == 0, process.stderr
    assert "Leakage found" in (tmp_path / "audit" / "report.html").read_text()


def test_the_examples_for_contributors(tmp_path):
    """In a process of its own, as they add an attack, a task and an adapter."""
    *files, program = re.findall(
        r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL
    )
    for code in files:
        (tmp_path / code.split()[1]).write_text(code)
    process = command(program, cwd=tmp_path, program=[sys.executable, "-c"])
    assert process.returncode == 0, process.stderr
    assert Results.load(tmp_path / "outputs" / "example").summary["models_trained"] == 2


WITH_EXAMPLES = [file for file in sorted((ROOT / "mia").rglob("*.py")) if ">>>" in file.read_text()]


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: str(file.relative_to(ROOT)))
def test_docstrings(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert (failed, tried > 0) == (0, True)
