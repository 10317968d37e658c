"""What a lab has done so far."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from mia.lab.cache import Entry
from mia.training.base import Curves


@dataclass
class Ledger:
    models_trained: int = 0  # targets and shadows
    curves: dict[str, Curves] = field(default_factory=dict)  # by the name of the model
    recipes: dict[str, Any] = field(default_factory=dict)  # as chosen by a search
    used: list[tuple[Hashable, float]] = field(default_factory=list)  # with the seconds saved

    def note(self, *entries: Entry) -> None:
        """Entries of one computation. It was saved only if none of them had to be computed."""
        is_fresh = any(entry.fresh for entry in entries)
        self.used.append((entries[0].folder, 0.0 if is_fresh else entries[0].seconds))

    def seconds_saved(self, since: int) -> float:
        """By the things used from position `since` on. Only the first use of each counts."""
        return sum(dict(reversed(self.used[since:])).values())
