"""A user's own texts as a dataset."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd

from mia.data.io import columns
from mia.data.io.table_file import TableFile
from mia.data.modalities.texts import Text, Texts
from mia.data.records import Records
from mia.data.text_records import TextColumns
from mia.errors import InputError
from mia.runtime import progress
from mia.settings import Count, Several, settings


@settings
class TextFile(TableFile):
    """JSON Lines, CSV, Parquet, or a .txt file with one text a line."""

    text: str | None = None  # the column of strings or of messages; None: told by its name
    prompt: Several[str] = ()
    answer: str | None = None
    label: str | None = None  # for a classifier
    chunk: Count | None = None  # words; the chunks of one text are then one person

    def load(self, data_dir: Path) -> Records:
        layout = TextColumns(self.text, self.prompt, self.answer)
        table = layout.table(self)
        labels = None
        if self.label:
            [name] = columns.find_columns(table, [self.label], self.path)
            labels = columns.labels_of(table[name], self.decimal_mark(table[[name]]))
        return records_of(layout.texts(table, self.path), table, labels, self.chunk)


def records_of(
    texts: Texts, table: pd.DataFrame, labels: pd.Series | None, chunk: int | None
) -> Records:
    """Without the empty texts. `table` has the columns that `person` and `groups` may name."""
    if chunk and any(text.kind != "plain" for text in texts):
        raise InputError("Only plain texts can be cut into chunks. Leave out dataset.chunk.")
    parts = [_chunks(text, chunk) if text.answer.strip() else [] for text in texts]
    rows = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    if not len(rows):
        raise InputError("All texts are empty. Check which column is read, and set dataset.text.")
    if n_empty := parts.count([]):
        progress.say(f"{n_empty:,} records have no text or no answer, and are left out.")
    kept = Texts.of(
        (each for own in parts for each in own), table.iloc[rows].reset_index(drop=True)
    )
    if labels is None:
        records = Records.from_labels(kept, rows, "next_token")
    else:
        records = Records.from_labels(kept, labels.iloc[rows].reset_index(drop=True))
    return dataclasses.replace(records, person=rows) if chunk else records


def _chunks(text: Text, size: int | None) -> list[Text]:
    if size is None:
        return [text]
    words = re.findall(r"\s*\S+", text.answer)
    return [
        Text.plain("".join(words[at : at + size]).lstrip()) for at in range(0, len(words), size)
    ]
