"""A language model's subject from files of texts or of saved log-probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mia.arrays import Mask
from mia.audits.files import Layout
from mia.audits.language.subject import Reader
from mia.audits.subject import Subject
from mia.data.io.table_file import TableFile
from mia.data.text_records import TextColumns
from mia.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TextLayout(Layout):
    prompt: Sequence[str] = ()
    answer: str | None = None
    logprobs: str | None = None
    base_logprobs: str | None = None

    def __post_init__(self) -> None:
        if self._saved or self.label or (self.logprobs and self.model):
            raise InputError(
                "A language model is audited with --model or with --logprobs, and with no label "
                "or other saved outputs."
            )

    def of_two_files(self, file: TableFile, nonmembers: TableFile) -> Subject:
        first, second = map(self._read, (file, nonmembers))
        is_member = np.arange(len(first) + len(second)) < len(first)
        return self._of(file, {str(file.path): first, "--nonmembers": second}, is_member)

    def _subject(self, file: TableFile, written: pd.DataFrame, is_member: Mask) -> Subject:
        return self._of(file, {str(file.path): written}, is_member)

    def _of(self, file: TableFile, tables: dict[str, pd.DataFrame], is_member: Mask) -> Subject:
        reader = Reader(
            model=self.model,
            companions=self.on_text.companions,
            wording=self.on_text.wording,
            columns=TextColumns(self.text, self.prompt, self.answer),
            logprobs=self.logprobs,
            base_logprobs=self.base_logprobs,
        )
        whole = pd.concat(tables.values(), ignore_index=True)
        return reader.subject(tables, is_member, **self._naming(whole, file.path))

    def _read(self, file: TableFile) -> pd.DataFrame:
        return TextColumns(self.text or self.logprobs).table(file)
