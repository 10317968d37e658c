"""Records as JSON: one a line, or a list of all."""

import io
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mia.errors import InputError

_FILLED = re.compile(r"\S")


def read_json(path: Path, encoding: str) -> pd.DataFrame:
    """A record that is no object, such as a string, goes in the column "text"."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as stream:
            content = stream.read()
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, as in "
            "dataset.encoding=utf-16."
        ) from error
    records = [
        each if isinstance(each, dict) else {"text": each} for each in _values(path, content)
    ]
    return pd.DataFrame(records)


def _values(path: Path, content: str) -> list[Any]:
    values, decoder, at = [], json.JSONDecoder(), 0
    while start := _FILLED.search(content, at):
        try:
            value, at = decoder.raw_decode(content, at := start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            line = getattr(error, "lineno", None) or content.count("\n", 0, at) + 1
            raise InputError(
                f"Line {line:,} of {path} is not JSON. Mend it, or remove it."
            ) from error
        values.append(value)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values
