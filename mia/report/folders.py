"""Finding results again."""

import re
from collections.abc import Sequence
from pathlib import Path

from mia.errors import InputError
from mia.report.previous import is_previous


def folders_with(name: str, roots: Sequence[Path]) -> list[Path]:
    """Each once, at any depth, with job 10 after job 9. `previous/` counts only if named."""
    found: dict[Path, Path] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name a run's or a sweep's, under outputs/.")
        for file in sorted(root.rglob(name), key=_by_number):
            if file.parent != root and is_previous(file.parent):
                continue
            if not any(part.startswith(".") for part in file.relative_to(root).parts):
                found.setdefault(file.parent.resolve(), file.parent)
    return list(found.values())


def _by_number(file: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), str(file))
