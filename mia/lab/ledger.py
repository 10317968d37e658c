"""What a lab has done so far."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from mia.lab.cache import Entry
from mia.models.base import Curves


@dataclass
class Ledger:
    models_trained: int = 0  # targets and shadows
    curves: dict[str, Curves] = field(default_factory=dict)  # by the name of the model
    recipes: dict[str, Any] = field(default_factory=dict)  # as chosen by a search
    reused: list[tuple[Hashable, float]] = field(default_factory=list)  # with its first cost

    def note(self, *entries: Entry) -> None:
        """Entries of one computation. It was saved only if none of them had to be computed."""
        if not any(entry.fresh for entry in entries):
            self.reused.append((entries[0].folder, entries[0].seconds))

    def seconds_saved(self, since: int) -> float:
        """What the things reused from position `since` on took when they were computed."""
        return sum(dict(self.reused[since:]).values())
