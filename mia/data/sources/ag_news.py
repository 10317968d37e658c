"""AG News (Zhang, Zhao and LeCun 2015): 120,000 news snippets on four topics."""

from pathlib import Path

from mia.data.io.download import fetch
from mia.data.records import Records
from mia.data.sources.text import TextFile
from mia.settings import UserPath, settings


@settings
class AgNews:
    path: UserPath | None = None  # a table with `text` and `label`, in place of the download
    url: str = "https://huggingface.co/datasets/fancyzhx/ag_news/resolve/main"

    def load(self, data_dir: Path) -> Records:
        name = "train-00000-of-00001.parquet"
        path = self.path or fetch(f"{self.url}/data/{name}", data_dir / "ag_news" / name)
        return TextFile(path=path, text="text", label="label").load(data_dir)
