"""The trials so far, in a file from which an interrupted search goes on."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

JOURNAL_FILE = ".mia-search.json"


class Trial(BaseModel):
    places: dict[str, float]  # of its settings in their ranges, as Optuna counts them
    utility: float | None = None
    separation: float | None = None  # by the cheap attack
    audited: float | None = None  # the same by a full audit, on the search's non-members
    failure: str | None = None
    seconds: float = 0.0


class Journal(BaseModel):
    search: str  # a digest of the data, the recipes and the options
    trials: list[Trial] = []

    @classmethod
    def opened(cls, file: Path | None, search: str) -> "Journal":
        """Empty, unless the file is of this same search."""
        with suppress(OSError, ValueError):
            if file and (stored := cls.model_validate_json(file.read_bytes())).search == search:
                return stored
        return cls(search=search)

    def save(self, file: Path | None) -> None:
        if file:
            (draft := file.with_name(f"{file.name}.partial")).write_text(self.model_dump_json())
            draft.replace(file)
