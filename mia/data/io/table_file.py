"""Read a user's table from delimited text, JSON Lines, Parquet, a workbook or NumPy's files."""

import codecs
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from mia.data.io import columns
from mia.data.io.archives import DAMAGE
from mia.data.io.array_files import read_npy, read_npz, with_lists_spread
from mia.data.io.delimited import read_cells
from mia.data.io.json_lines import read_json
from mia.data.text import frame_of
from mia.errors import InputError, first_line
from mia.settings import UserPath, settings

MAX_BYTES, MAX_WORKBOOK_BYTES = 8 * 10**9, 5 * 10**8  # unpacked

_PARQUET, _ARRAYS = (".parquet", ".pq"), (".npz", ".npy")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_MARKS: dict[str, columns.DecimalMark] = {"point": ".", "comma": ","}
_ROWS_SAMPLED = 1000


@settings
class TableFile:
    path: UserPath
    decimal: Literal["auto", "point", "comma"] = "auto"
    encoding: str = "utf-8-sig"
    sheet: str | None = None  # of a workbook; None: the only one that is not empty

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(
                f"dataset.encoding={self.encoding} is unknown. Try utf-8, cp1252 or utf-16."
            ) from None

    @property
    def is_typed(self) -> bool:
        """Whether the file records its columns' types. If not, `read` gives text."""
        return self.path.suffix.lower() in _PARQUET + _ARRAYS or self._is_json

    @property
    def _is_json(self) -> bool:
        return self.path.name.lower().removesuffix(".gz").endswith(_JSON)

    def read(
        self, trim: bool = True, may_lack_header: bool = False, texts: Sequence[str] = ()
    ) -> pd.DataFrame:
        """`trim` takes the spaces from around a text file's cells.

        With `may_lack_header`, the columns of a plain matrix are named by their numbers.
        `texts` are the names that a file's only column may have. With them, lists stay in one cell.
        """
        if not self.path.exists():
            raise InputError(f"There is no file {self.path.absolute()}. Check the path.")
        try:
            self._check_size()
            frame = self._parse(trim, may_lack_header, texts)
        except (*DAMAGE, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.path} as a table: {first_line(error)}") from error
        if frame.empty:
            raise InputError(f"{self.path} has no rows.")
        frame.columns = names = frame.columns.map(str)
        is_numbered = list(names) == list(map(str, range(len(names))))
        if not self.is_typed and not is_numbered and _header_is_data(frame):
            raise InputError(
                f"{self.path} has no header: its first row reads like the others. Add a row that "
                "names the columns."
            )
        if names.has_duplicates:
            raise InputError(
                f"The header of {self.path} has '{names[names.duplicated()][0]}' twice. The table "
                "must start with a row that gives each column a name of its own."
            )
        return frame

    def decimal_mark(self, frame: pd.DataFrame) -> columns.DecimalMark:
        if self.is_typed:
            return "."
        return columns.decimal_mark(frame) if self.decimal == "auto" else _MARKS[self.decimal]

    def typed(self, column: pd.Series, decimal: columns.DecimalMark) -> pd.Series:
        return columns.from_typed(column) if self.is_typed else columns.from_text(column, decimal)

    def _check_size(self) -> None:
        suffix, size = self.path.suffix.lower(), self.path.stat().st_size
        if suffix in _PARQUET:
            metadata = pyarrow.parquet.read_metadata(self.path) if self.path.is_file() else None
            size = 8 * metadata.num_rows * metadata.num_columns if metadata else size
        elif suffix in _WORKBOOKS + _ARRAYS and zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                size = sum(part.file_size for part in archive.infolist())
        if size > (limit := MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else MAX_BYTES):
            raise InputError(
                f"{self.path} holds {size / 1e9:.2f} GB, and the limit for its format is "
                f"{limit / 1e9:g} GB. Save a random sample of its rows."
            )

    def _parse(self, trim: bool, may_lack_header: bool, texts: Sequence[str]) -> pd.DataFrame:
        suffix = self.path.suffix.lower()
        if suffix in _PARQUET or self._is_json:
            frame = (
                read_json(self.path, self.encoding) if self._is_json else read_parquet(self.path)
            )
            frame = frame.reset_index(drop=True)
            return frame if texts else with_lists_spread(frame)
        if suffix in _ARRAYS:
            return read_npy(self.path) if suffix == ".npy" else read_npz(self.path)
        if suffix not in _WORKBOOKS:
            return read_cells(self.path, self.encoding, None, trim, may_lack_header, texts)
        with tempfile.TemporaryDirectory() as folder:  # as text, to find its header in one way
            self._sheet().to_csv(text := Path(folder) / "sheet.csv", header=False, index=False)
            return read_cells(text, "utf-8", self.path, trim, may_lack_header, texts)

    def _sheet(self) -> pd.DataFrame:
        from python_calamine import CalamineError

        try:
            sheets = pd.read_excel(
                self.path, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
        except CalamineError as error:
            raise InputError(f"Cannot read {self.path} as a workbook: {error}") from error
        names = [name for name, sheet in sheets.items() if not sheet.empty]
        chosen = [name for name in names if (self.sheet or name).casefold() == name.casefold()]
        if len(chosen) != 1:
            raise InputError(
                f"The sheets with content in {self.path} are: {', '.join(names) or 'none'}. "
                "Choose one, as in dataset.sheet=NAME."
            )
        return sheets[chosen[0]]


def read_parquet(path: Path) -> pd.DataFrame:
    table = pyarrow.parquet.read_table(path, page_checksum_verification=True)
    table.validate(full=True)  # or broken text would fail only when it is used
    try:
        return frame_of(table)
    except (LookupError, TypeError, AttributeError, SyntaxError) as error:
        raise ValueError(f"its description of the columns is damaged: {error!r}") from error


def _header_is_data(cells: pd.DataFrame) -> bool:
    """It mixes numbers with text, and most of its names recur in their own columns."""
    is_number = pd.to_numeric(cells.columns, errors="coerce").notna()
    head = cells.head(_ROWS_SAMPLED).map(str.strip)
    recurs = (head.to_numpy() == cells.columns.to_numpy()).any(axis=0)
    return bool(is_number.any() and recurs[~is_number].any() and recurs.mean() > 0.5)
