"""Downloads that leave either the whole, verified file or nothing."""

from contextlib import ExitStack
from pathlib import Path

from mia.errors import InputError
from mia.runtime import progress

_TIMEOUT_SECONDS = 30


def fetch(url: str, file: Path, sha256: str | None = None) -> Path:
    """Return `file`, downloaded first if it is absent. A file that is there is never replaced."""
    import pooch

    if file.exists() and sha256 and pooch.file_hash(file) != sha256:
        raise InputError(
            f"{file} is damaged or is another file: its SHA-256 should be {sha256}. Delete it "
            "to download it again, or name it in dataset.path to use it as it is."
        )
    return download(url, file, sha256)


def download(url: str, file: Path, checksum: str | None) -> Path:
    """As `fetch`, but a file that is there is taken as it is: mirrors compress theirs anew."""
    if file.exists():
        return file
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        with _Bar(f"Downloading {file.name} (bytes)") as bar:
            downloader = pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(url, checksum, fname=file.name, path=file.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = _cause(error)
        raise InputError(
            f"Could not download {url} ({cause}). Get that file and save it as {file.absolute()}."
        ) from error
    return file


def _cause(error: Exception) -> str:
    if not isinstance(error, OSError):
        return "its checksum is wrong"
    response = getattr(error, "response", None)
    return type(error).__name__ if response is None else f"HTTP status {response.status_code}"


class _Bar(ExitStack):
    """Our progress bar behind the interface that pooch drives."""

    def __init__(self, description: str) -> None:
        super().__init__()
        self.total = 0
        self._description = description
        self._advance: progress.Advance | None = None

    def update(self, n_bytes: int) -> None:
        if self._advance is None:  # pooch has set `total` by now
            self._advance = self.enter_context(progress.task(self._description, self.total or None))
        self._advance(n_bytes)

    def reset(self) -> None:
        """Called once at the end, when the bar is about to go."""
