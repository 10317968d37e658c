"""A user's model and its refits, as attacks query them."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mia.adapters.base import adapter_of
from mia.adapters.scikit_learn.refitting import Cloning
from mia.arrays import Floats, Ints
from mia.audits.release import ModelFile
from mia.audits.subject import NO_ALTERED, Source, Subject
from mia.data.records import Records
from mia.errors import InputError, first_line
from mia.runtime import progress
from mia.runtime.processes import with_helpers
from mia.tasks.base import Predictions
from mia.training.weights import Opened


class RefitError(InputError):
    remedy = "Give a `train` function that works on any part of the records"

    def __init__(self, cause: str) -> None:
        self.reason = f"refitting the model failed ({cause})"
        super().__init__(f"There can be no shadows, as {self.reason}. {self.remedy}.")


@dataclass(frozen=True, eq=False)
class Answered:
    """It has answered on every record, and is asked again only about records that were altered."""

    subject: Subject
    rows: Ints  # in the subject, by the ids that the attacks see
    answers: Floats
    model: Any = None
    size: float | None = None  # the model's own trace of its number of training records
    file: ModelFile | None = None

    def opened(self) -> AbstractContextManager[Opened]:
        assert self.file
        return self.file.opened()

    def traces(self, records: Records) -> Floats:
        assert self.file
        return self.file.traces(records)

    def outputs(self, records: Records) -> Floats:
        rows, source = self.rows[records.ids], self.subject.source
        if (altered := self.subject.altered(rows, records)) is None:
            return self.answers.take(rows, axis=0)
        if source is None or self.model is None:
            raise InputError(NO_ALTERED)
        return self.subject.aligned(source.predictions(self.model, altered))


@dataclass(frozen=True, eq=False)
class Refit:
    """The user's recipe as a learner."""

    subject: Subject
    rows: Ints
    keeps_models: bool = False  # to ask them about altered records

    def fit(self, records: Records, seed: int) -> Answered:
        return self.fit_each([records], [seed], lambda _: None)[0]

    def fit_each(
        self, datasets: Iterable[Records], seeds: Sequence[int], advance: progress.Advance
    ) -> list[Answered]:
        tasks = [(*self._rows_of(each), seed) for each, seed in zip(datasets, seeds, strict=True)]
        try:
            return self._fit_each(tasks, advance) if tasks else []
        except Exception as error:  # the user's training may raise anything
            raise RefitError(first_line(error.__cause__ or error)) from error

    def _fit_each(self, tasks: list[Any], advance: progress.Advance) -> list[Answered]:
        source = self.subject.source
        assert source
        fit = partial(_refitted, source._replace(model=None), self.keeps_models)
        if isinstance(source.train, Cloning) and source.train.can_share_cores:
            return [
                self._answered(*each) for each in with_helpers(fit, tasks, source.model, advance)
            ]
        models = []
        for task in tasks:
            models.append(self._answered(*fit(task)))  # a fault shows at the first
            advance(1)
        return models

    def _rows_of(self, records: Records) -> tuple[Ints, Ints]:
        """Those of the inputs and those of the labels, so that a shadow has the target's classes.

        A class that it lacks gets one made-up record, with the features of one of its own.
        """
        everyone, is_known = self.subject.records, self.subject.has_known_label
        rows = self.rows[records.ids]
        rows = rows[is_known[rows]]
        lacking = everyone.task.lacking(everyone.labels, everyone.labels[rows])
        lacking = lacking[is_known[lacking]]
        return np.r_[rows, np.resize(rows, len(lacking))], np.r_[rows, lacking]

    def _answered(self, predictions: Predictions, model: Any, size: float | None) -> Answered:
        outputs = self.subject.aligned(predictions)
        if outputs.shape != self.subject.outputs.shape:
            raise InputError("it gave a model with another number of outputs")
        # A model with one answer to all may honestly come out the same again.
        if np.array_equal(outputs, self.subject.outputs) and np.ptp(outputs, axis=0).any():
            raise InputError("it gave the audited model again")
        return Answered(self.subject, self.rows, outputs, model, size)


def _refitted(
    source: Source, keeps: bool, task: tuple[Ints, Ints, int]
) -> tuple[Predictions, Any, float | None]:
    """A new model's answers on all inputs and, for views of images or if asked, the model."""
    assert source.train
    assert source.labels
    rows, label_rows, seed = task
    model = source.train(source.inputs.batch(rows), source.labels.batch(label_rows), seed)
    if model is None:
        raise InputError("`train` returned nothing")
    kept = model if keeps or source.inputs.is_images else None
    return source.predictions(model, source.inputs), kept, adapter_of(model).training_size()
