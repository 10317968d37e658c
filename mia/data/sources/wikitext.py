"""WikiText (Merity et al. 2016): Wikipedia's good articles, cut into chunks."""

import dataclasses
from pathlib import Path
from typing import Literal

import pandas as pd

from mia.data.io.columns import find_columns
from mia.data.io.download import fetch
from mia.data.io.table_file import TableFile
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.data.sources.text import records_of
from mia.settings import Count, UserPath, settings

_FILES = {2: 1, 103: 2}


@settings
class WikiText:
    size: Literal[2, 103] = 103  # millions of words
    chunk: Count = 100  # words
    # The papers deal chunks, so that a non-member's article has often been trained on.
    split_by: Literal["article", "chunk"] = "article"
    path: UserPath | None = None  # a table with `text` and `article`, in place of the download
    url: str = "https://huggingface.co/datasets/Salesforce/wikitext/resolve/main"

    def load(self, data_dir: Path) -> Records:
        files = [self.path] if self.path else self._downloaded(data_dir / "wikitext")
        table = pd.concat(TableFile(path=file).read(texts=["text"]) for file in files)
        lines = table[find_columns(table, ["text"], files[0])[0]].fillna("").str.strip()
        is_heading = lines.str.fullmatch("=.*=")
        article = table["article"] if "article" in table else _titles(lines).cumsum()
        kept = (~is_heading & (lines != "")).to_numpy()
        articles = lines[kept].groupby(article[kept].to_numpy(), sort=False).agg("\n".join)
        records = records_of(Texts.of(articles), articles.to_frame("text")[[]], None, self.chunk)
        return records if self.split_by == "article" else dataclasses.replace(records, person=None)

    def _downloaded(self, folder: Path) -> list[Path]:
        count = _FILES[self.size]
        names = (
            f"wikitext-{self.size}-raw-v1/train-{n:05}-of-{count:05}.parquet" for n in range(count)
        )
        return [fetch(f"{self.url}/{name}", folder / name) for name in names]


def _titles(lines: pd.Series) -> pd.Series:
    """A title stands between empty lines. Rows of some tables look like one, but do not."""
    is_empty = lines == ""
    apart = is_empty.shift(1, fill_value=True) & is_empty.shift(-1, fill_value=True)
    return lines.str.fullmatch("= [^=].* =") & apart
