"""What is audited: the records, and the model's answers on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mia.adapters import wide
from mia.adapters.inputs import Inputs
from mia.adapters.precision import at_common_precision
from mia.adapters.predictions import Predictions, answers_of
from mia.adapters.scikit_learn.refitting import Cloning, Train
from mia.arrays import Floats, Mask
from mia.audits.people import persons_of
from mia.data.modalities import modality_of
from mia.data.modalities.base import Features
from mia.data.records import Records
from mia.errors import InputError
from mia.tasks.labels import assumed_classes, class_name, columns_of, label_column
from mia.tasks.logits import OutputKind, with_absent_classes

_FREE_TEXT = 0.9  # distinct values per record
_MAX_UNKNOWN = 0.02  # of the records


class Source(NamedTuple):
    """The model itself, where there is more than its saved predictions."""

    model: Any
    inputs: Inputs
    kind: OutputKind = "auto"
    train: Train | None = None
    labels: Inputs | None = None  # as `train` takes them
    classes: tuple[str, ...] | None = None  # those that the model knows
    varies: bool = False
    renamed: dict[str, str] | None = None  # from the model's own names for those, if they differ

    def answers(self, model: Any, inputs: Inputs) -> Predictions:
        """Of a refit, or of the model on altered records."""
        is_like = model is self.model or isinstance(self.train, Cloning)
        answers = answers_of(
            model, inputs, self.kind, self.classes, None, self.varies or not is_like
        )
        if is_like and self.renamed and answers.classes:
            return answers.named([self.renamed[class_name(name)] for name in answers.classes])
        return answers


@dataclass(frozen=True, eq=False)
class Subject:
    records: Records  # numbered by their rows
    logits: Floats
    is_member: Mask  # or, for `infer`, of unknown membership
    has_labels: bool
    n_known_classes: int  # the first of the records' classes; the model has no output for the rest
    source: Source | None = None
    ids: pd.Series | None = None
    groups: pd.DataFrame | None = None
    n_shared_ids: int = 0

    @classmethod
    def of(
        cls,
        features: Features,
        labels: Any,
        answers: Predictions,
        is_member: Mask,
        *,
        source: Source | None = None,
        ids: pd.Series | None = None,
        groups: pd.DataFrame | None = None,
        person: pd.Series | None = None,
    ) -> "Subject":
        """Without labels, the model's own prediction stands in for each."""
        n_columns = answers.logits.shape[1]
        classes = None if answers.classes is None else list(map(class_name, answers.classes))
        if labels is None:
            codes, names = answers.logits.argmax(axis=1), classes or [*map(str, range(n_columns))]
        else:
            codes, names = label_column(labels)
        classes = classes or assumed_classes(names, n_columns)
        if np.shape(labels)[1:] == (n_columns,):  # one-hot, in the order of the outputs
            names = [classes[int(name)] for name in names]
        places = zip(names, columns_of(names, classes), strict=True)
        every_class = classes + [name for name, column in places if column is None]
        codes = np.array(columns_of(names, every_class))[codes]
        persons, features = persons_of(person, ids, is_member), _for_attacks(features, is_member)
        records = Records(
            features, codes, np.arange(len(codes)), tuple(every_class), person=persons.codes
        )
        if source:
            source = source._replace(classes=tuple(classes), varies=answers.vary)
            own = getattr(source.model, "classes_", None)
            if own is not None and (spelled := list(map(class_name, own))) != classes:
                source = source._replace(renamed=dict(zip(spelled, classes, strict=False)))
            if labels is not None and isinstance(source.train, Cloning) and own is not None:
                # As the model spells them. Rows of other classes are in no shadow.
                source = source._replace(labels=Inputs(np.take(own, codes, mode="clip")))
        logits = _on_classes(Predictions(answers.logits, classes), every_class)
        more = source, ids, groups, persons.n_shared
        return cls(records, logits, is_member, labels is not None, len(classes), *more)

    @property
    def sizes(self) -> tuple[int, int]:
        """The people who are members, and the others."""
        is_member = self.is_member[self.records.people.first_rows]
        return int(is_member.sum()), int((~is_member).sum())

    def check_labels(self, of_members: bool) -> None:
        """Only a few records can have a class that the model never met, and no member can."""
        classes, labels = self.records.classes, self.records.labels
        unknown = labels >= self.n_known_classes
        if unknown.mean() <= _MAX_UNKNOWN:
            unknown &= self.is_member & of_members
        if unknown.any():
            raise InputError(
                f"The label '{classes[labels[unknown.argmax()]]}' of record "
                f"{unknown.argmax() + 1:,} is none of the model's classes, which are "
                f"{', '.join(classes[: self.n_known_classes][:20])}. Give the labels as the model "
                "knows them."
            )

    def on_classes(self, answers: Predictions) -> Floats:
        """A model's logits, in the columns of these records' classes."""
        return _on_classes(answers, list(self.records.classes))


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
    # Free text, or a name, is another category in nearly every row, and tells the attacks nothing.
    text = text[[name for name in text if text[name].nunique() < _FREE_TEXT * len(text)]]
    table = pd.concat([numbers, text], axis=1)
    return table if is_wide else table[[name for name in features if name in table]]


def _on_classes(answers: Predictions, classes: list[str]) -> Floats:
    own = (
        classes[: answers.logits.shape[1]]
        if answers.classes is None
        else list(map(class_name, answers.classes))
    )
    if own == classes:
        return answers.logits
    places = [column for column in columns_of(own, classes) if column is not None]
    if len(places) < len(own):  # as when the model numbers the classes that the user has named
        places = [int(name) for name in own]
    return with_absent_classes(answers.logits[:, -len(own) :], places, len(classes))
