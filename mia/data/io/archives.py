"""What the standard library raises for a damaged archive or compressed file."""

import lzma
import tarfile
import zipfile
import zlib

# A changed flag in a zip gives a RuntimeError: an unknown method, or a password.
DAMAGE = (
    tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError,
    ValueError, RuntimeError,
)  # fmt: skip
