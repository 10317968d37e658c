"""What is audited: the records, and the model's answers on them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mia.adapters import wide
from mia.adapters.base import Train, adapter_of
from mia.adapters.inputs import Inputs
from mia.adapters.precision import at_common_precision
from mia.adapters.predictions import predictions_of
from mia.adapters.scikit_learn.refitting import Cloning
from mia.arrays import Floats, Ints, Mask
from mia.audits.people import persons_of
from mia.data.modalities import modality_of
from mia.data.modalities.base import Features
from mia.data.modalities.text import is_prose, word_vectors
from mia.data.records import Records
from mia.data.split import Planting
from mia.errors import InputError
from mia.tasks.base import OutputKind, Predictions, Task
from mia.tasks.labels import class_name

SCRATCH = "scratch"  # as a base: the network started from random weights
_FREE_TEXT = 0.9  # distinct values per record
_WORD_COLUMNS = 64
_MAX_UNKNOWN = 0.02  # of the records
NO_ALTERED = (
    "The attack asked about altered records. Saved predictions answer only for the records as they "
    "are, and so do an audit's shadows on tables, unless the attack's needs name live_queries."
)


class Source(NamedTuple):
    """The model itself, where there is more than its saved predictions."""

    model: Any
    inputs: Inputs
    kind: OutputKind = "auto"
    train: Train | None = None
    labels: Inputs | None = None  # as `train` takes them
    task: Task | None = None
    classes: tuple[str, ...] | None = None  # those that the model knows
    varies: bool = False
    renamed: dict[str, str] | None = None  # from the model's own names for those, if they differ
    base: Any = None  # the weights that a torch module started from, or SCRATCH
    wrap: Callable[[Any], Any] = lambda model: model  # one that `train` gave, as `model` was
    file: Path | None = None

    def predictions(self, model: Any, inputs: Inputs) -> Predictions:
        """Of a refit, or of the model on altered records."""
        is_like = model is self.model or isinstance(self.train, Cloning)
        may_vary = self.varies or not is_like
        found = predictions_of(
            model, inputs, self.kind, task=self.task, names=self.classes, may_vary=may_vary
        )
        if is_like and self.renamed and found.classes:
            return found.named([self.renamed[class_name(name)] for name in found.classes])
        return found

    def settled(self, records: Records, predictions: Predictions, has_labels: bool) -> "Source":
        """With what the model's first answers have shown."""
        classes = records.classes[: _n_known(predictions)]
        source = self._replace(task=records.task, classes=classes, varies=predictions.vary)
        if not records.task.has_classes:
            values = records.labels[:, 0] if len(classes) == 1 else records.labels
            # `train` gets them as they were given. Few estimators take sparse ones.
            is_usable = self.labels and not (
                isinstance(self.train, Cloning) and sparse.issparse(self.labels.values)
            )
            return (
                source._replace(labels=Inputs(values)) if has_labels and not is_usable else source
            )
        if (own := adapter_of(self.model).classes()) is None:
            return source
        if (spelled := tuple(map(class_name, own))) != classes:
            source = source._replace(renamed=dict(zip(spelled, classes, strict=False)))
        if has_labels and isinstance(self.train, Cloning):
            # As the model spells them. Rows of other classes are in no shadow.
            source = source._replace(labels=Inputs(np.take(own, records.labels, mode="clip")))
        return source


@dataclass(frozen=True, eq=False)
class Subject:
    records: Records  # numbered by their rows
    outputs: Floats
    is_member: Mask  # or, for `infer`, of unknown membership
    has_labels: bool
    n_known_classes: int  # the first of the records' classes; the model has no output for the rest
    source: Source | None = None
    ids: pd.Series | None = None
    groups: pd.DataFrame | None = None
    n_shared_ids: int = 0
    is_coarse: bool = False
    seconds: float = 0.0  # that the model took to answer
    rows: Ints | None = None  # among those that the user gave, if these are only some
    planted: tuple[Ints, Planting] | None = None  # for canaries, with each one's role

    @classmethod
    def of(
        cls,
        features: Features,
        labels: Any,
        predictions: Predictions,
        is_member: Mask,
        *,
        classes: Sequence[Any] | None = None,
        source: Source | None = None,
        ids: pd.Series | None = None,
        groups: pd.DataFrame | None = None,
        person: pd.Series | None = None,
    ) -> "Subject":
        """Without labels, a classifier's own prediction stands in for each."""
        if classes is not None and len(classes):
            if not predictions.task.has_classes:
                raise InputError(
                    f"Only classes are named, and the task is {predictions.task.name}. Leave the "
                    "names out."
                )
            predictions = predictions.named(classes)
        values, names, task = predictions.task.matched(labels, predictions)
        persons, features = persons_of(person, ids, is_member), _for_attacks(features, is_member)
        records = Records(
            features, values, np.arange(len(values)), names, person=persons.codes, task=task
        )
        return cls(
            records,
            task.aligned(predictions, names),
            is_member,
            has_labels=labels is not None,
            n_known_classes=_n_known(predictions),
            source=source and source.settled(records, predictions, labels is not None),
            ids=ids,
            groups=groups,
            n_shared_ids=persons.n_shared,
            is_coarse=predictions.are_coarse,
            seconds=predictions.seconds,
        )

    @property
    def signals(self) -> Floats:
        return self.records.task.signal(self.outputs, self.records.labels)

    @cached_property
    def has_known_label(self) -> Mask:
        if self.n_known_classes == len(self.records.classes):
            return np.ones(len(self.records), bool)
        return self.records.labels < self.n_known_classes

    @property
    def sizes(self) -> tuple[int, int]:
        """The people who are members, and the others."""
        is_member = self.is_member[self.records.people.first_rows]
        return int(is_member.sum()), int((~is_member).sum())

    def check_labels(self, of_members: bool) -> None:
        """Only a few records can have a class that the model never met, and no member can."""
        classes, labels = self.records.classes, self.records.labels
        unknown = ~self.has_known_label
        if unknown.mean() <= _MAX_UNKNOWN:
            unknown &= self.is_member & of_members
        if unknown.any():
            raise InputError(
                f"The label '{classes[labels[unknown.argmax()]]}' of record "
                f"{unknown.argmax() + 1:,} is none of the model's classes, which are "
                f"{', '.join(classes[: self.n_known_classes][:20])}. Give the labels as the model "
                "knows them."
            )

    def take(self, rows: Ints) -> "Subject":
        source, (ids, groups) = (
            self.source,
            (
                None if each is None else each.iloc[rows].reset_index(drop=True)
                for each in (self.ids, self.groups)
            ),
        )
        return dataclasses.replace(
            self,
            records=dataclasses.replace(self.records.take(rows), ids=np.arange(len(rows))),
            outputs=self.outputs[rows],
            is_member=self.is_member[rows],
            source=source
            and source._replace(
                inputs=source.inputs.take(rows), labels=source.labels and source.labels.take(rows)
            ),
            ids=ids,
            groups=groups,
            rows=rows if self.rows is None else self.rows[rows],
        )

    def with_model(self, model: Any, train: Train) -> "Subject":
        """Another one, for the same records."""
        assert self.source
        source = self.source._replace(model=model, train=train, file=None)
        own = source.predictions(model, source.inputs)
        return dataclasses.replace(
            self, outputs=self.aligned(own), source=source, is_coarse=own.are_coarse
        )

    def altered(self, rows: Ints, records: Records) -> Inputs | None:
        """The model's inputs for an attack's copies of these rows, unless they are unchanged."""
        stored = self.records.take(rows).features
        if records.modality.are_equal(records.features, stored):
            return None
        if not self.source:
            raise InputError(NO_ALTERED)
        return self.source.inputs.altered(rows, stored, records.features)

    def aligned(self, predictions: Predictions) -> Floats:
        """Another model's outputs, in the columns of these records' classes."""
        return self.records.task.aligned(predictions, self.records.classes)


def _n_known(predictions: Predictions) -> int:
    return len(predictions.classes) if predictions.classes else predictions.outputs.shape[1]


def _for_attacks(features: Features, is_member: Mask) -> Features:
    """In one precision on both sides, and in no more columns than the attacks can afford."""
    if not modality_of(features).has_columns:
        return features
    if not isinstance(features, pd.DataFrame):
        features = at_common_precision(np.asarray(features, np.float32), is_member)
        return wide.narrowed(features) if wide.is_wide(features) else features
    numbers = features.select_dtypes("number").astype(np.float32).reset_index(drop=True)
    numbers[:] = at_common_precision(numbers.to_numpy(), is_member)
    if is_wide := wide.is_wide(numbers):
        numbers = wide.narrowed(numbers.to_numpy(), numbers.columns)
    text = features.select_dtypes(exclude="number").reset_index(drop=True)
    # Free text, or a name, is another category in nearly every row. Only its words can tell.
    free = [name for name in text if text[name].nunique() >= _FREE_TEXT * len(text)]
    words = [
        pd.DataFrame(
            word_vectors(text[name].astype(object).fillna("").map(str).tolist(), _WORD_COLUMNS)
        ).add_prefix(f"{name}, wording ")
        for name in free
        if is_prose(text[name].to_numpy())
    ]
    table = pd.concat([numbers, text.drop(columns=free)], axis=1)
    table = table if is_wide else table[[name for name in features if name in table]]
    return pd.concat([table, *words], axis=1)
