"""The examples in the manual run as written."""

import doctest
import importlib
import os
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, loans, mia, run_py

from mia.report.results import Results

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize(
    "page",
    [
        "audit.md",
        "canaries.md",
        "configuration.md",
        "datasets.md",
        "defenses.md",
        "gate.md",
        "harden.md",
        "python.md",
        "shadows.md",
        "sweeps.md",
        "tasks.md",
        "without-the-recipe.md",
    ],
)
@pytest.mark.slow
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
        elif re.search(r"^(?!mia |python run.py (?!-m)| )", code.strip(), re.MULTILINE):
            process = command(code, cwd=tmp_path, program=["bash", "-ec"], env=env)
            assert process.returncode == 0, process.stderr
        else:
            for line in code.replace("\\\n", "").splitlines():
                words = shlex.split(line, comments=True)
                result = mia(*words[1:]) if words[0] == "mia" else run_py(*words[2:])
                assert result.exit_code == 0, result.output
    assert list(tmp_path.glob("outputs/**/results.json"))


@pytest.mark.slow
def test_the_readmes_audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code.replace("8000", "1000").replace("4000", "500"), {"__name__": "__main__"})
    assert "May it ship? No<" in (tmp_path / "audit" / "report.html").read_text()


@pytest.mark.slow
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


def test_the_names_in_the_api_reference_exist():
    names = re.findall(r"`(mia(?:\.\w+)+)", (ROOT / "docs" / "api.md").read_text())
    assert len(names) > 25
    assert all(callable(pkgutil.resolve_name(name)) for name in names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


WITH_EXAMPLES = [file for file in sorted((ROOT / "mia").rglob("*.py")) if ">>>" in file.read_text()]


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: str(file.relative_to(ROOT)))
@pytest.mark.slow
def test_docstrings(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert (failed, tried > 0) == (0, True)
