"""The state of a training between two epochs."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from mia.errors import cannot_write


def write(file: Path, state: dict[str, Any]) -> None:
    partial = file.with_name(f"{file.name}.partial")
    try:
        partial.touch(0o600)
        with partial.open("wb") as stream:
            torch.save(state, stream)
    except (OSError, RuntimeError) as error:  # torch turns a failed write into the second
        partial.unlink(missing_ok=True)
        raise cannot_write(file.parent, error.__context__ or error) from error
    partial.replace(file)


def read(file: Path) -> dict[str, Any] | None:
    """None if there is none, or if it is damaged."""
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():  # torch does not verify the checksums
                return None
        return torch.load(file, "cpu", weights_only=True)
    except Exception:  # whatever is wrong with it, the training starts over
        return None
