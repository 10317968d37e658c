"""Look after a cache: list, verify and prune it."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from filelock import Timeout

from mia.errors import InputError, MiaError
from mia.lab import cache
from mia.runtime import progress
from mia.runtime.sharing import lock_at

UNFINISHED = "unfinished"  # what a stopped run resumes from

# Nothing else is ever touched, whatever the user keeps there.
_NAME = re.compile(r"[0-9a-f]{32}(\.checkpoint)?(\.partial|\.lock)?")


@dataclass(frozen=True)
class Item:
    path: Path
    kind: str
    size: int  # bytes
    used: datetime
    seconds: float | None = None  # that it took to compute
    recipe: str = ""


class Store:
    def __init__(self, root: Path | None) -> None:
        self.folder = cache.folder_in(root)
        if root and not self.folder.is_dir():
            raise InputError(f"{root} holds no cache. Give the cache_dir that the runs used.")

    def items(self, kinds: Sequence[str] = ()) -> list[Item]:
        """Entries and checkpoints, the one used longest ago first."""
        known = [*cache.KINDS, UNFINISHED]
        if unknown := set(kinds) - set(known):
            raise InputError(f"--kind {min(unknown)} is unknown. Choose from {', '.join(known)}.")
        items = []
        for path in self._paths():
            with suppress(FileNotFoundError):  # a run may finish with a checkpoint meanwhile
                items += [_item(path)] if path.suffix in ("", ".checkpoint") else []
        chosen = (item for item in items if not kinds or item.kind in kinds)
        return sorted(chosen, key=lambda item: item.used)

    def damaged(self) -> list[Item]:
        """It reads every file."""
        entries = [item for item in self.items() if item.kind != UNFINISHED]
        found = []
        with progress.task("Verifying the entries", len(entries)) as advance:
            for entry in entries:
                if cache.read_entry(entry.path) is None:
                    found.append(entry)
                advance(1)
        return found

    def unwanted(
        self, kinds: Sequence[str], older_than: timedelta | None, max_size: int | None
    ) -> list[Item]:
        """Among `kinds`, those unused for too long, and the least recently used beyond a size."""
        if older_than is None and max_size is None:
            return self.items(kinds)
        size, chosen = sum(item.size for item in self.items()), []
        for item in self.items(kinds):
            is_old = older_than is not None and datetime.now() - item.used >= older_than
            if is_old or (max_size is not None and size > max_size):
                chosen.append(item)
                size -= item.size
        return chosen

    def remove(self, items: Sequence[Item]) -> None:
        """With what killed writers left behind."""
        if not self.folder.is_dir():
            return
        with self._alone():
            litter = [path for path in self._paths() if path.suffix in (".partial", ".lock")]
            for path in [*(item.path for item in items), *litter]:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with lock_at(self.folder / cache.DOOR):
            for file in self.folder.glob(cache.USERS):
                try:
                    with lock_at(file).acquire(blocking=False):
                        pass
                except Timeout:
                    raise MiaError(
                        "A run is using this cache, so nothing was removed. Prune once it ends."
                    ) from None
                file.unlink(missing_ok=True)
            yield

    def _paths(self) -> list[Path]:
        paths = (path for kind in cache.KINDS for path in (self.folder / kind).glob("*"))
        return [path for path in paths if _NAME.fullmatch(path.name)]


def _item(path: Path) -> Item:
    if path.suffix:
        status = path.stat()
        return Item(path, UNFINISHED, status.st_size, datetime.fromtimestamp(status.st_mtime))
    size = sum(file.stat().st_size for file in path.glob("*"))
    known = path, path.parent.name, size, datetime.fromtimestamp(path.stat().st_mtime)
    try:
        manifest = json.loads((path / cache.MANIFEST).read_text())
        recipe = manifest["key"].get("recipe", {}).get("type", "")
        return Item(*known, float(manifest["seconds"]), str(recipe))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return Item(*known)
