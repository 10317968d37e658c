"""A folder that one command holds while it works, and in which it replaces only mia's files."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mia.errors import InputError
from mia.report import previous
from mia.report.own_files import FileSet
from mia.runtime.scratch import cleaned_up
from mia.runtime.sharing import lock_at

# After SIGKILL they stay, until the next command in the folder removes them.
_LOCK, _DRAFTS = ".mia.lock", ".mia-drafts"


@dataclass(frozen=True)
class OutFolder:
    """Write files in `drafts`, then `replace` the older set with them."""

    path: Path
    files: FileSet
    inputs: Sequence[Path]

    @property
    def drafts(self) -> Path:
        return self.path / _DRAFTS

    def check(self) -> None:
        own, drafted = self.files.own(self.path), [d.name for d in self.files.present(self.drafts)]
        for file in self.files.present(self.path):
            if file not in own and file.name in self.files.optional and file.name not in drafted:
                continue
            if previous.is_among(file, self.inputs):
                reason = "is an input of this command"
            elif file not in own:
                reason = "was not written by mia, or is damaged"
            else:
                continue
            raise InputError(
                f"{file} {reason}, and the results would replace it. Move it, or choose another "
                "folder for the results."
            )

    def replace(self) -> None:
        """Remove all of the older set, then move the drafts in."""
        self.check()  # again, as the work may have taken hours
        for file in reversed(self.files.own(self.path)):
            file.unlink()
        (self.path / previous.MARK).unlink(missing_ok=True)  # these results are current
        for draft in self.files.present(self.drafts):
            self.add(draft.name)

    def add(self, name: str) -> None:
        """Move one more draft in, after `replace`."""
        (self.drafts / name).replace(self.path / name)


@contextmanager
def claimed(
    path: Path | None,
    files: FileSet,
    inputs: Sequence[Path] = (),
    *,
    set_aside: bool = False,
    handle_signals: bool = True,
) -> Iterator[OutFolder]:
    """Make, lock and check the folder now, so that a wrong one costs no work.

    With `set_aside`, earlier results move to `previous/`, even if the check then fails. They are
    removed from there once the block has ended without an error.
    """
    path = path or Path("outputs") / f"{datetime.now():%Y-%m-%d/%H-%M-%S.%f}"
    folder = OutFolder(path, files, inputs)
    with ExitStack() as held:
        try:
            held.enter_context(_locked(folder, handle_signals))
            if set_aside:
                previous.set_aside(path, files, inputs)
            shutil.rmtree(folder.drafts, ignore_errors=True)
            folder.drafts.mkdir(0o700)
        except OSError as error:
            raise InputError(
                f"Cannot write to {path} ({error.strerror}). Choose another folder for the results."
            ) from error
        folder.check()
        yield folder
        previous.discard(path, files, inputs)


@contextmanager
def _locked(folder: OutFolder, handle_signals: bool) -> Iterator[None]:
    path = folder.path.absolute()
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = lock_at(path / _LOCK)
    try:
        # The last holder may have removed the file between our opening and locking it.
        while lock.acquire(blocking=False) and not (path / _LOCK).exists():
            lock.release()
    except TimeoutError:
        raise InputError(
            f"Another mia command is writing to {folder.path}. Wait until it ends, or choose "
            "another folder for the results."
        ) from None

    def tidy() -> None:
        shutil.rmtree(path / _DRAFTS, ignore_errors=True)
        with suppress(OSError):
            (path / _LOCK).unlink()
            if is_new:
                path.rmdir()  # only if nothing was written

    with ExitStack() as ending:
        ending.callback(lock.release)
        if handle_signals:
            ending.enter_context(cleaned_up(tidy))
        else:
            ending.callback(tidy)
        yield
