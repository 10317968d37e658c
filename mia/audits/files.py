"""A subject from a table: of saved predictions, or of data for a model file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mia.adapters.base import adapter_of
from mia.adapters.inputs import Inputs
from mia.adapters.model_files import is_of_hugging_face, load_model, match_inputs
from mia.adapters.predictions import predictions_of
from mia.arrays import Mask
from mia.audits import saved, two_files
from mia.audits.copies import without_copies
from mia.audits.given import PLAIN, OnText
from mia.audits.readings import best_reading, readings
from mia.audits.subject import Source, Subject
from mia.data.groups import groups_of
from mia.data.io import columns
from mia.data.io.array_files import MEMBER_COLUMN
from mia.data.io.table_file import TableFile
from mia.data.text import STRING
from mia.data.text_records import TextColumns
from mia.errors import InputError
from mia.tasks.base import OutputKind, Task
from mia.tasks.choosing import task_named
from mia.tasks.labels import class_name
from mia.tasks.scores import Scores

_YES = ("1", "yes", "y", "t", "train", "training", "member", "in")
_NO = ("0", "no", "n", "f", "test", "testing", "holdout", "nonmember", "non-member", "out")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Which columns hold what. Several may be named by a list or by a pattern such as `p_*`."""

    label: Sequence[str] = ()
    probabilities: Sequence[str] = ()
    logits: Sequence[str] = ()
    predictions: Sequence[str] = ()
    score: str | None = None
    lower_is_member: bool = False
    task: str | None = None
    model: Path | None = None
    run_code: bool = False
    features: Sequence[str] = ()  # by default, all but the label, id, membership and outputs
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    person: str | None = None
    groups: Sequence[str] = ()
    classes: Sequence[str] = ()
    text: str | None = None
    on_text: OnText = PLAIN

    def __post_init__(self) -> None:
        if (
            sum(
                map(
                    bool,
                    [self.probabilities, self.logits, self.predictions, self.score, self.model],
                )
            )
            != 1
        ):
            raise InputError(
                "Give exactly one of --probabilities, --logits, --predictions, --score, --logprobs "
                "and --model."
            )
        if self.score and (self.label or self.task):
            raise InputError(
                "--score needs no --label or --task. To judge each class apart, name it with "
                "--group."
            )
        if self.lower_is_member and not self.score:
            raise InputError("--lower-is-member goes with --score.")
        _ = self._task

    @property
    def _task(self) -> Task | None:
        if self.score:
            return Scores(self.lower_is_member)
        return None if self.task is None else task_named(self.task)

    @property
    def _saved(self) -> Sequence[str]:
        return [self.score] if self.score else self.probabilities or self.logits or self.predictions

    def _read(self, file: TableFile) -> pd.DataFrame:
        return file.read(trim=not self.model, may_lack_header=True)

    def of_members(self, file: TableFile, member: str | None) -> Subject:
        frame = self._read(file)
        if member is None and MEMBER_COLUMN not in frame.columns.str.casefold():
            raise InputError(
                "Say which records the model was trained on: name their column with --member, or "
                "give the others' file with --nonmembers."
            )
        [name] = columns.find_columns(frame, [member or MEMBER_COLUMN], file.path)
        is_member = _membership(frame.pop(name))
        frame = frame.drop(columns=_one_hot_twins(frame, name, is_member))
        return self._subject(file, frame, is_member)

    def of_two_files(self, file: TableFile, nonmembers: TableFile) -> Subject:
        """The first holds the members or, for `infer`, the records of unknown membership."""
        file, frame, n_first = two_files.joined(file, nonmembers, trim=not self.model)
        return self._subject(file, frame, np.arange(len(frame)) < n_first)

    def _subject(self, file: TableFile, written: pd.DataFrame, is_member: Mask) -> Subject:
        if self.model and is_of_hugging_face(self.model):
            return self._of_texts(file, written, is_member, self.model)
        self.on_text.check_unused()
        model, frame = self.model and load_model(self.model, self.run_code), written
        if adapter_of(model).reads_text():
            return self._of_texts(file, written, is_member, model)
        if model is not None and not file.is_typed:
            frame = written.apply(lambda column: column.str.strip())
        parts = self._parts(frame, file.path, model)
        numbers = [name for name in [*parts.inputs, *parts.outputs] if name not in parts.text]
        decimal = file.decimal_mark(frame[numbers + parts.label])

        labels, extras = _labels(frame[parts.label], decimal), self._naming(frame, file.path)
        typed = pd.DataFrame(
            {
                name: columns.as_categories(frame[name])
                if name in parts.text
                else file.typed(frame[name], decimal)
                for name in parts.inputs
            },
            frame.index,
        )
        if model is None:
            kind: OutputKind = (
                "logits" if self.logits else "probabilities" if self.probabilities else "auto"
            )
            predictions = saved.take_predictions(
                frame, parts.outputs, kind, self._task, decimal, labels, is_member, self._saved
            )
        else:
            ways = {"as it is": frame[list(typed)]} if file.is_typed else readings(written, typed)
            ways = {way: each.rename(columns=parts.inputs) for way, each in ways.items()}
            inputs = best_reading(model, ways, labels, self.classes, self._task)
            predictions = predictions_of(model, inputs, labels=labels, task=self._task)
            extras["source"] = Source(
                model, inputs, train=adapter_of(model).trainer(), file=self.model
            )
        features = typed.drop(columns=parts.id + parts.person, errors="ignore")
        return without_copies(
            Subject.of(features, labels, predictions, is_member, classes=self.classes, **extras)
        )

    def _of_texts(
        self, file: TableFile, frame: pd.DataFrame, is_member: Mask, model: Any
    ) -> Subject:
        """For a classifier that takes one column of text."""
        label = frame[columns.select_columns(frame, self.label, file.path)]
        labels = _labels(label, file.decimal_mark(label))
        layout = TextColumns(self.text or next(iter(self.features), None))
        texts = layout.texts(frame.drop(columns=list(label)), file.path)
        if isinstance(model, Path):
            model = self.on_text.classifier(model, labels)
        inputs = Inputs.of(texts.strings)
        predictions = predictions_of(model, inputs, labels=labels, task=self._task)
        source = Source(model, inputs, train=adapter_of(model).trainer(), file=self.model)
        naming = self._naming(frame, file.path)
        return Subject.of(
            texts, labels, predictions, is_member, classes=self.classes, source=source, **naming
        )

    def _naming(self, frame: pd.DataFrame, path: Path) -> dict[str, Any]:
        ids, person, groups = (
            columns.select_columns(frame, list(filter(None, names)), path)
            for names in ([self.id], [self.person], self.groups)
        )
        return {
            "ids": frame[(ids + person)[0]].astype(STRING) if ids or person else None,
            "person": frame[person[0]] if person else None,
            "groups": groups_of(frame[groups]) if groups else None,
        }

    def _parts(self, frame: pd.DataFrame, path: Path, model: Any) -> "_Parts":
        def find(patterns: Sequence[str | None]) -> list[str]:
            return columns.select_columns(frame, list(filter(None, patterns)), path)

        label, ids, person = find(self.label), find([self.id])[:1], find([self.person])[:1]
        dropped, taken = find(self.drop), label + ids + person
        outputs = [name for name in find(self._saved) if name not in taken]
        outputs = [name for name in outputs if name not in dropped] or outputs  # for --drop '*'
        reserved, own = {*taken, *outputs, *dropped}, adapter_of(model).input_names() or []
        # Beside a score, other columns may come from the model too, and would pass for a shift.
        given = find(self.features) or ([] if self.score else frame)
        features = [name for name in given if name not in reserved]
        inputs = dict(zip(features, features, strict=True))
        # A model gets the columns that it names, in its order, even if one is also the id.
        matched = match_inputs(own, list(frame))
        if own and (not self.features or set(matched) <= set(frame)):
            found = columns.find_columns(frame, matched, path)
            inputs = dict(zip(found, own, strict=True))
        if both := [name for name in label if name in inputs]:
            raise InputError(f"The model takes the label '{both[0]}' as an input. Check --label.")
        text = set(adapter_of(model).text_inputs(list(inputs.values())))
        text = {*find(self.categorical), *(name for name in inputs if inputs[name] in text)}
        return _Parts(label, ids, person, outputs, inputs, text)


class _Parts(NamedTuple):
    """The file's columns, by their part in the audit."""

    label: list[str]
    id: list[str]
    person: list[str]
    outputs: list[str]
    inputs: dict[str, str]  # each with the model's name for it
    text: set[str]


def _labels(cells: pd.DataFrame, decimal: columns.DecimalMark) -> Any:
    if cells.shape[1] > 1:
        return columns.numeric_labels(cells, decimal)
    return columns.tidy_labels(cells.iloc[:, 0], decimal) if cells.shape[1] else None


def _one_hot_twins(frame: pd.DataFrame, name: str, is_member: Mask) -> list[str]:
    """An npz file may hold the membership as the two columns m_0 and m_1."""
    twin = re.sub(r"_([01])$", lambda digit: f"_{1 - int(digit[1])}", name)
    return [twin] if twin in frame and (frame[twin] == ~is_member).all() else []


def _membership(column: pd.Series) -> Mask:
    codes, spellings = pd.factorize(column, use_na_sentinel=False)
    words = [
        re.sub(r"^([01]),0+$", r"\1", class_name(each).lower()).replace("_", "-")
        for each in spellings
    ]
    for code, word in enumerate(words):
        if word not in _YES + _NO:
            raise InputError(
                f"'{spellings[code]}' in column '{column.name}', data row "
                f"{np.argmax(codes == code) + 1}, does not say whether the model was trained on "
                "the record. Write 1 or 0, yes or no, true or false, train or test, or remove "
                "the row."
            )
    return np.isin(words, _YES)[codes]
