"""A subject from a table: of saved predictions, or of data for a model file."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia import progress
from mia.arrays import Mask
from mia.audits import saved
from mia.audits.subject import Source, Subject
from mia.data import columns
from mia.data.given import Inputs
from mia.data.groups import groups_of
from mia.data.labels import class_name, columns_of, label_column
from mia.data.table_file import TableFile
from mia.errors import InputError
from mia.models.foreign import Answers, answers_of, trainer_of
from mia.models.model_files import input_names, load_model
from mia.models.outputs import Kind

_YES = ("1", "yes", "y", "t", "train", "training", "member", "in")
_NO = ("0", "no", "n", "f", "test", "testing", "holdout", "nonmember", "non-member", "out")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Which columns hold what. Several may be named by a list or by a pattern such as `p_*`."""

    label: str | None = None
    probabilities: Sequence[str] = ()
    logits: Sequence[str] = ()
    model: Path | None = None
    run_code: bool = False
    features: Sequence[str] = ()  # by default, all columns that have no other part
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    groups: Sequence[str] = ()
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, [self.probabilities, self.logits, self.model])) != 1:
            raise InputError("Give exactly one of --probabilities, --logits and --model.")

    def of_members(self, file: TableFile, member: str) -> Subject:
        frame = file.read()
        [name] = columns.find_columns(frame, [member], file.path)
        is_member = _membership(frame.pop(name))
        return self._subject(file, frame, is_member)

    def of_unknown(self, file: TableFile, nonmembers: TableFile) -> Subject:
        if file.is_typed != nonmembers.is_typed:
            raise InputError(f"Save {file.path} and {nonmembers.path} in the same format.")
        first, second = (Inputs(each.read()) for each in (file, nonmembers))
        frame = first.joined(second, "records").values.reset_index(drop=True)
        return self._subject(file, frame, np.arange(len(frame)) < len(first))

    def _subject(self, file: TableFile, frame: pd.DataFrame, is_member: Mask) -> Subject:
        def find(patterns: Sequence[str | None]) -> list[str]:
            return _select(frame, list(filter(None, patterns)), file.path)

        label, ids, groups = find([self.label]), find([self.id])[:1], find(self.groups)
        outputs = [
            name for name in find(self.probabilities or self.logits) if name not in label + ids
        ]
        model = self.model and load_model(self.model, self.run_code)
        reserved = {*label, *ids, *outputs, *find(self.drop)}
        wanted = find(self.features) or find(input_names(model) or [])
        features = [name for name in wanted or frame if name not in reserved]
        categorical = find(self.categorical)
        decimal = file.decimal_mark(
            frame[[name for name in features + outputs if name not in categorical]]
        )

        labels: Any = None
        if len(label) > 1:
            labels = np.column_stack([file.typed(frame[name], decimal) for name in label])
        elif label:
            labels = columns.tidy_labels(frame[label[0]], decimal)
        extras = {
            "ids": frame[ids[0]].astype("str") if ids else None,
            "groups": groups_of(frame[groups]) if groups else None,
        }
        typed = pd.DataFrame(
            {
                name: columns.as_categories(frame[name])
                if name in categorical
                else file.typed(frame[name], decimal)
                for name in features
            },
            frame.index,
        )
        if model is None:
            kind: Kind = "logits" if self.logits else "probabilities"
            answers = saved.take_answers(frame, outputs, kind, decimal, labels)
        else:
            inputs = _as_written(model, frame[features], typed, file.is_typed)
            answers = answers_of(model, inputs)
            answers = answers._replace(classes=answers.classes or getattr(model, "classes_", None))
            known = _as_known(labels, answers)
            extras["source"] = Source(model, inputs, train=trainer_of(model), labels=known)
        if self.classes:
            answers = answers.named(self.classes)
        subject = Subject.of(typed, labels, answers, is_member, **extras)
        if (
            model is None
            and features
            and (copies := saved.copies_of_outputs(subject.records, subject.logits))
        ):
            progress.say(
                f"These columns repeat the outputs, and are no features: {', '.join(copies)}"
            )
            return Subject.of(typed.drop(columns=copies), labels, answers, is_member, **extras)
        return subject


def _as_written(model: Any, cells: pd.DataFrame, typed: pd.DataFrame, is_typed: bool) -> Inputs:
    """A model knows text as it was written, not in the one case that the attacks use."""
    text = list(typed.select_dtypes("category"))
    if not is_typed:
        cells = typed.assign(**{name: cells[name].mask(cells[name] == "") for name in text})
    takes_frames = input_names(model) or text or callable(model)
    return Inputs(cells) if takes_frames else Inputs(cells, np.asarray)


def _select(frame: pd.DataFrame, patterns: list[str], path: Path) -> list[str]:
    """By name, by pattern, as a list with commas, or by the name of a matrix in an npz file."""
    found: list[str] = []
    for pattern in patterns:
        folded = {str(name): str(name).casefold() for name in frame}
        if pattern.strip().casefold() in folded.values():
            found += columns.find_columns(frame, [pattern], path)
        elif "," in pattern:
            found += _select(frame, list(filter(None, pattern.split(","))), path)
        else:
            rule = re.compile(
                f"{fnmatch.translate(pattern.casefold())}|{re.escape(pattern.casefold())}_\\d+$"
            )
            matches = [name for name, text in folded.items() if rule.match(text)]
            found += matches or columns.find_columns(frame, [pattern], path)
    return list(dict.fromkeys(found))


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


def _as_known(labels: Any, answers: Answers) -> Inputs | None:
    """The labels as the model spells them, to refit it."""
    if labels is None or answers.classes is None:
        return None
    codes, names = label_column(labels)
    places = columns_of(names, list(map(class_name, answers.classes)))
    return None if None in places else Inputs(np.array(answers.classes)[np.array(places)][codes])
