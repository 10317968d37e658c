"""A classification task from OpenML, kept as a Parquet file once it is fetched."""

import os
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

import pandas as pd

from mia.data.records import Records
from mia.data.sources.table import Table
from mia.errors import InputError
from mia.runtime import progress
from mia.settings import Count, Positive, UserPath, settings

_SKIP_PARQUET = "OPENML_SKIP_PARQUET"


@settings
class OpenML:
    task_id: Count = 361057
    path: UserPath | None = None  # a prepared table with the label last; replaces the task
    url: str = "https://www.openml.org/api/v1/xml"
    timeout: Positive = 600.0  # seconds for the whole download

    def load(self, data_dir: Path) -> Records:
        file = self.path or data_dir / "openml" / f"{self.task_id}.parquet"
        if self.path is None and not file.exists():
            self._download(file)
        return Table(path=file).load(data_dir)

    def _download(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=file.parent, ignore_cleanup_errors=True) as scratch,
            progress.task(f"Downloading OpenML task {self.task_id}"),
        ):
            partial = Path(scratch) / file.name
            finished: Future[None] = Future()

            def request() -> None:
                try:
                    self._request(scratch).to_parquet(partial)
                    finished.set_result(None)
                except Exception as error:
                    finished.set_exception(error)

            # The client prefers a Parquet copy, on which it checks no MD5.
            before, os.environ[_SKIP_PARQUET] = os.environ.get(_SKIP_PARQUET, "false"), "true"
            # It has no timeouts, and only a daemon thread can be abandoned.
            threading.Thread(target=request, daemon=True).start()
            try:
                finished.result(self.timeout)
            except InputError:
                raise
            except Exception as error:
                reason = getattr(error, "message", None) or type(error).__name__
                raise InputError(
                    f"Could not download OpenML task {self.task_id} ({reason}). Save its table, "
                    f"with the label last, as {file.absolute()}, or name a CSV in dataset.path."
                ) from error
            finally:
                os.environ[_SKIP_PARQUET] = before
            partial.replace(file)

    def _request(self, scratch: str) -> pd.DataFrame:
        import openml

        openml.config.server = self.url
        openml.config.set_retry_policy("human", n_retries=1)
        # The client deletes cache entries on failure: keep it away from the user's own cache.
        openml.config.set_root_cache_directory(scratch)
        task = openml.tasks.get_task(self.task_id, download_splits=False)
        if not isinstance(task, openml.tasks.OpenMLClassificationTask):
            raise InputError(
                f"OpenML task {self.task_id} is '{task.task_type}'. Choose a classification task."
            )
        features, labels, _, _ = task.get_dataset().get_data(
            target=task.target_name, dataset_format="dataframe"
        )
        return pd.concat([features, labels], axis=1)
