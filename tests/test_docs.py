"""The examples in the manual run as written."""

import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, loans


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
