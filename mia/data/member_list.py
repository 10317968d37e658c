"""The split for a target that is already trained: a file says who its members are."""

import os
import posixpath
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np

from mia.arrays import Ints
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.data.split import MIN_RECORDS_PER_ROLE, Splitter, training_size
from mia.errors import InputError
from mia.settings import UserPath, settings


@settings
class ListedSplit(Splitter):
    """The other records are dealt evenly to the other three roles."""

    members: Literal["train"] | UserPath  # one member a line, or the whole training set
    # The training set is the more like the members. `auto` takes it unless it has too few left.
    nonmembers: Literal["auto", "train", "test"] = "auto"

    def deal(self, records: Records, rng: np.random.Generator) -> list[Ints]:
        n_train = training_size(records)
        members: Ints = np.arange(n_train)
        if self.members != "train":
            members = _people_of(_read(self.members, records), records)
        others = np.setdiff1d(np.arange(len(records.people)), members)
        train, test = others[others < n_train], others[others >= n_train]
        use_test = self.nonmembers == "test" or (
            self.nonmembers == "auto" and len(train) < 3 * MIN_RECORDS_PER_ROLE and len(test) > 0
        )
        rest = rng.permutation(test if use_test else train)
        return [rng.permutation(members), *np.array_split(rest, 3)]

    def remedy(self, role: str) -> str:
        if role == "member":
            return "List more of them in split.members."
        return "Add records that the target was not trained on, or check split.nonmembers."


def _people_of(rows: Ints, records: Records) -> Ints:
    people = np.unique(records.people.of_row[rows])
    if len(left_out := np.setdiff1d(records.people.rows_of(people), rows)):
        raise InputError(
            f"split.members lacks row {left_out[0]:,}, though it lists another of that person. "
            "List all of a member's rows, or remove the others from the table."
        )
    return people


def _read(file: Path, records: Records) -> Ints:
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise InputError(f"Cannot read split.members={file} ({reason}).") from error
    entries = {n: entry for n, line in enumerate(lines, 1) if (entry := line.strip(" \t\"',;"))}
    if isinstance(records.features, ImageFiles):
        rows = _rows_by_name(records.features, list(entries.values()))
        expected = f"the path of an image below {records.features.root}"
    else:
        rows = [_row_by_number(entry, len(records)) for entry in entries.values()]
        expected = f"a row number from 0 to {len(records) - 1:,}"
    # Passing over a line would count a member as a non-member.
    if unknown := [n for n, row in zip(entries, rows, strict=True) if row is None]:
        raise InputError(
            f"Line {unknown[0]} of {file}, '{entries[unknown[0]][:80]}', is not {expected}. "
            f"Correct or remove such lines ({len(unknown):,} in all), a header too."
        )
    return np.unique(np.array(rows, np.int64))


def _row_by_number(entry: str, n_records: int) -> int | None:
    return int(entry) if entry.isdecimal() and int(entry) < n_records else None


def _rows_by_name(images: ImageFiles, entries: list[str]) -> list[int | None]:
    """An entry is a path below the root, that path after any folders, or its unique end."""
    names = [os.fsdecode(name) for name in images.names]
    rows = {name: row for row, name in enumerate(names)}
    paths = [posixpath.normpath(entry.replace("\\", "/")) for entry in entries]
    found = [next((rows[end] for end in _ends(path) if end in rows), None) for path in paths]
    if wanted := {path for path, row in zip(paths, found, strict=True) if row is None}:
        ends = [(end, row) for name, row in rows.items() for end in _ends(name) if end in wanted]
        counts = Counter(end for end, _ in ends)
        unique = {end: row for end, row in ends if counts[end] == 1}
        found = [unique.get(p) if row is None else row for p, row in zip(paths, found, strict=True)]
    return found


def _ends(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
