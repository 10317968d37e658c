"""Columns of text that keep their missing values, in pandas 2 as in pandas 3."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

STRING = pd.StringDtype("pyarrow", na_value=np.nan)  # what pandas 3 calls "str"


def text_columns(frame: pd.DataFrame) -> list[Any]:
    return [
        name
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column) == "string" or column.dtype == STRING
    ]


def frame_of(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper={pa.string(): STRING, pa.large_string(): STRING}.get)
