"""A store of folders that many processes can share.

An entry is `<root>/v<format>/<kind>/<key>/`. Its `entry.json` lists the other files with their
SHA-256. It is written beside its place under a lock, then renamed into it. The folder's
modification time is that of its last use.
"""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from mia.errors import InputError, cannot_write
from mia.runtime import sharing

FORMAT = 1
KINDS = (
    "models", "helpers", "backbones", "regressors", "searches", "arrays", "outputs",
    "reduced_outputs", "steady_outputs", "tokens", "paired_tokens", "images",
)  # fmt: skip
# Each run holds a lock of its own. Pruning takes the second, so that no run starts meanwhile.
USERS, DOOR = "user-*.lock", "door.lock"

Key = dict[str, Any]  # JSON data that covers everything that changes the entry
Save = Callable[[Path], object]

MANIFEST, _CHECKPOINT = "entry.json", ".checkpoint"
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


@dataclass(frozen=True)
class Entry:
    folder: Path
    digest: str  # of the content: what is derived from an entry is keyed by this
    seconds: float  # of the computation that gave it, and perhaps others with it
    fresh: bool  # computed just now, not found


def folder_in(root: Path | None) -> Path:
    return (root or platformdirs.user_cache_path("mia-lab")) / f"v{FORMAT}"


class Cache:
    def __init__(self, root: Path | None) -> None:
        self._root = folder_in(root)
        self.seconds_waited = 0.0  # for other processes
        try:
            self._root.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep the cache in {self._root.parent} ({error.strerror}). Choose another "
                "cache_dir."
            ) from error

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is pruned meanwhile."""
        file = self._root / USERS.replace("*", uuid.uuid4().hex)
        with ExitStack() as held:
            # A read-only cache serves a run that finds everything in it.
            with suppress(OSError), sharing.lock_at(self._root / DOOR):
                lock = sharing.lock_at(file).acquire()
                held.callback(file.unlink, missing_ok=True)
                held.enter_context(lock)
            yield

    def get(self, kind: str, key: Key, compute: Callable[[], Save]) -> Entry:
        return self.get_many(kind, [key], lambda: [compute()])[0]

    def checkpoint(self, kind: str, key: Key) -> Path:
        """A file for the progress of an entry's computation, removed once the entry is written."""
        return (self._root / kind / _hash(key)).with_suffix(_CHECKPOINT)

    def get_many(
        self, kind: str, keys: Sequence[Key], compute: Callable[[], Sequence[Save]]
    ) -> list[Entry]:
        """Entries that one computation gives together. It runs if any is missing or damaged."""
        folders = [self._root / kind / _hash(key) for key in keys]
        found = {folder: read_entry(folder) for folder in folders}
        if missing := [folder for folder in folders if found[folder] is None]:
            with ExitStack() as locks:
                for folder in sorted(missing):  # one order for all, so no deadlock
                    with self._writing(OSError):
                        folder.parent.mkdir(_PRIVATE_FOLDER, exist_ok=True)
                        self.seconds_waited += sharing.acquire(folder.with_suffix(".lock"), locks)
                    found[folder] = read_entry(folder)  # the last holder may have written it
                if missing := [folder for folder in missing if found[folder] is None]:
                    start = time.perf_counter()
                    saves = compute()
                    seconds = time.perf_counter() - start
                    for folder, key, save in zip(folders, keys, saves, strict=True):
                        if folder in missing:
                            with self._writing(Exception):  # each library has its own
                                found[folder] = _write(folder, key, save, seconds)
        with suppress(OSError):
            for folder in folders:
                os.utime(folder)
        return [entry for folder in folders if (entry := found[folder])]

    @contextmanager
    def _writing(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            raise cannot_write(self._root.parent, error) from error


def read_entry(folder: Path) -> Entry | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        files = manifest["files"]
        if manifest["format"] == FORMAT and files and files == _checksums(folder, list(files)):
            return Entry(folder, _hash(files), float(manifest["seconds"]), fresh=False)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def _write(folder: Path, key: Key, save: Save, seconds: float) -> Entry:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a writer that was killed
    partial.mkdir(_PRIVATE_FOLDER)
    try:
        save(partial)
        files = _checksums(partial, [file.name for file in partial.iterdir()])
        manifest = {"format": FORMAT, "key": key, "seconds": seconds, "files": files}
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=1, sort_keys=True))
        for file in partial.iterdir():
            file.chmod(_PRIVATE_FILE)
        shutil.rmtree(folder, ignore_errors=True)  # a damaged entry
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    for suffix in (_CHECKPOINT, f"{_CHECKPOINT}.partial"):
        folder.with_suffix(suffix).unlink(missing_ok=True)
    return Entry(folder, _hash(files), seconds, fresh=True)


def _checksums(folder: Path, names: Sequence[str]) -> dict[str, str]:
    return {name: checksum(folder / name) for name in names}


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _hash(data: Key) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]
