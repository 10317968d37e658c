import contextlib
import gzip
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import loans
from hypothesis import given
from hypothesis import strategies as st

from mia.data.sources.table import Table
from mia.errors import InputError

FRAME = loans(40)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def load(folder, content, name="t.csv", label="default", **options):
    file = Path(folder) / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(path=file, label=label, **options).load(folder)


def with_column(values, separator=","):
    """A table with one feature, x."""
    frame = pd.DataFrame({"x": values * 8, "default": [0, 1] * (4 * len(values))})
    return frame.to_csv(index=False, sep=separator)


def test_a_clean_file(tmp_path):
    records = load(tmp_path, CLEAN)
    assert records.classes == ("no", "yes")
    assert records.labels.tolist() == (FRAME["default"] == "yes").tolist()
    assert list(records.features) == ["age", "income", "city"]
    np.testing.assert_array_equal(records.features["income"], FRAME["income"])
    assert (
        records.features["city"].astype("string").equals(FRAME["city"].astype("string").str.lower())
    )


SAME_TABLE = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Loans, by city\n\n" + CLEAN,
    "padded title": "Loans,,,\nExported,today,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": "\n".join(["", HEADER, *ROWS[:5], "", ",,,", "  ", *ROWS[5:], ",,,"]),
    "upper case": CLEAN.upper(),
    "mixed case labels": CLEAN.replace("yes", "Yes", 3),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row index": FRAME.to_csv(),
    "question marks": FRAME.to_csv(index=False, na_rep="?"),
    "currency": FRAME.assign(income=FRAME["income"].map("${:,}".format, "ignore")).to_csv(
        index=False
    ),
    "label first": FRAME[["default", "age", "income", "city"]].to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_files_as_people_save_them_give_the_same_records(tmp_path, form):
    assert load(tmp_path, SAME_TABLE[form]).fingerprint == load(tmp_path, CLEAN).fingerprint


def test_parquet_gzip_and_other_encodings_give_the_same_records(tmp_path):
    forms = [
        load(tmp_path, CLEAN),
        load(tmp_path, FRAME.set_axis(range(100, 140)).to_parquet(), "t.parquet"),
        load(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz"),
        load(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252"),
        load(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16"),
    ]
    assert len({records.fingerprint for records in forms}) == 1


def test_parquet_types(tmp_path):
    frame = pd.DataFrame(
        {
            "zip": ["01234", "99999"] * 4,
            "day": [date(1970, 1, 2), None] * 4,
            "flag": [True, None] * 4,
            "price": [Decimal("1.5"), None] * 4,
            "count": pd.array([3, None] * 4, "Int64"),
            "default": [True, False] * 4,
        }
    )
    records = load(tmp_path, frame.to_parquet(), "t.parquet")
    assert records.features.iloc[0].tolist() == ["01234", 86400, 1, 1.5, 3]
    assert records.features.iloc[1, 1:].isna().all()
    with pytest.raises(InputError, match="'tags' holds neither"):
        load(tmp_path, frame.assign(tags=[[1], [1, 2]] * 4).to_parquet(), "t.parquet")


def test_drop_and_categorical(tmp_path):
    features = load(tmp_path, CLEAN, drop="City", categorical=["age"]).features
    assert features.dtypes.astype(str).to_dict() == {"age": "category", "income": "float64"}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "2.5"], {}, [1.234, 2.5]),
        (["1.234", "2,5"], {}, [1234, 2.5]),
        (["1,234", "2.5"], {}, [1234, 2.5]),
        (["1,234", "2"], {"decimal": "comma"}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "point"}, [1234, 2]),
        (["1 234,5", "\u22122E3"], {}, [1234.5, -2000]),
        (["5%", "-"], {}, [5, np.nan]),
        (["TRUE", "false"], {}, [1, 0]),
        (["1970-01-02", "1970-01-01 00:01:00"], {}, [86400, 60]),
    ],
)
def test_spellings_of_numbers(tmp_path, cells, options, expected):
    column = load(tmp_path, with_column(cells, ";"), **options).features["x"]
    np.testing.assert_array_equal(column[:2], expected)


def test_labels_that_are_numbers_sort_as_numbers(tmp_path):
    text = "x,default\n" + "1,10\n2,2\n3,2.0\n" * 4
    assert load(tmp_path, text).classes == ("2", "10")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "holds no table"),
        (HEADER, {}, "holds no table"),
        (CLEAN, {"label": "defualt"}, "no column 'defualt'. Its header reads: age, income"),
        (CLEAN, {"drop": ["id"]}, "no column 'id'"),
        (CLEAN, {"drop": ["default"]}, "is the label"),
        (CLEAN, {"drop": ["age", "income", "city"]}, "Add a feature"),
        (CLEAN, {"label": "age", "task": "classification"}, "A classifier needs 2 to"),
        (CLEAN.replace("yes", "no"), {}, "1 distinct"),
        (CLEAN + "50,1.5,Oslo,\n", {}, "missing in 1 rows, first in data row 41"),
        (CLEAN + "50,1.5\n", {}, "Row 42 .* has 2 cells"),
        (CLEAN + "50,#DIV/0!,Oslo,no\n", {}, "'#DIV/0!' in column 'income', data row 41"),
        (CLEAN + "50,inf,Oslo,no\n", {}, "infinite"),
        (CLEAN.replace("income", "age"), {}, "'age' twice"),
        (CLEAN.encode("cp1252"), {}, "dataset.encoding=cp1252"),
        (CLEAN, {"encoding": "klingon"}, "unknown"),
        (CLEAN, {"name": "t.xlsx"}, "as a workbook"),
        (CLEAN, {"name": "t.parquet"}, "Cannot read"),
        (with_column(["1,234", "2"], ";"), {}, "decimal mark is unclear from '1,234'"),
        (with_column(["1,5", "2.5"], ";"), {}, "decimal mark is unclear"),
        (with_column(["01/02/2024", "03/04/2024"]), {}, "YYYY-MM-DD"),
        (with_column(["4 May 2024", "June 3, 2024"]), {}, "YYYY-MM-DD"),
        ("1,2,0\n" + "3,4,1\n5,6,0\n" * 6, {"label": None}, "no header"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_files_get_a_message_that_names_the_cause(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content, **options)


@given(
    st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=6, unique=True), st.sampled_from(",;\t|")
)
def test_numbers_are_read_exactly(numbers, separator):
    with tempfile.TemporaryDirectory() as folder:
        column = load(folder, with_column(numbers, separator)).features["x"]
    assert column[: len(numbers)].tolist() == numbers


@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.text(',;"\n\r\t\0 .-e1a', max_size=8))
def test_a_damaged_file_gives_records_or_a_message(at, removed, inserted):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
        records = load(folder, CLEAN[:at] + inserted + CLEAN[at + removed :])
        assert len(records.features) == len(records.labels) >= len(FRAME) - 4
