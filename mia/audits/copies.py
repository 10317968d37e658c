"""Columns that are the model's outputs in another form, and so no features.

The surrogate would predict the outputs from them exactly and find nothing, and the test for shift
would take leakage for a difference in the data.
"""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from mia.adapters.inputs import Inputs
from mia.arrays import Floats, Ints, Labels
from mia.audits.subject import Source, Subject
from mia.runtime import progress
from mia.tasks.base import Task
from mia.tasks.confidence import hinge, is_correct

_ROWS_COMPARED, _ROWS_ASKED, _CLASSES_COMPARED = 2000, 500, 20
_SAME_ORDER = 0.995  # Spearman's correlation; a rounded copy still reaches it
_MAX_BANDS = 200
_RAREST = 10  # rows that differ from a column's commonest value; fewer could follow anything


def without_copies(subject: Subject) -> Subject:
    """A model's real inputs stay, however closely its outputs follow one of them."""
    records, source = subject.records, subject.source
    if not records.has_features or not records.modality.has_columns:
        return subject
    rows = np.arange(0, len(records), max(len(records) // _ROWS_COMPARED, 1))
    table, logits = pd.DataFrame(records.take(rows).features), subject.outputs[rows]
    if source and not source.train and records.task.has_classes and _hands_through(table, logits):
        source = None
    if source and not isinstance(source.inputs.values, pd.DataFrame):
        return subject
    copies = _copies(table, records.task, logits, records.labels[rows])
    if source:
        copies = [name for name in copies if _is_ignored(source, name, rows[:_ROWS_ASKED])]
    if not copies:
        return subject
    progress.say(
        f"These columns repeat the outputs, and are no features: {', '.join(map(str, copies))}"
    )
    features = pd.DataFrame(records.features).drop(columns=copies).rename(columns=str)
    records = dataclasses.replace(records, features=features)
    return dataclasses.replace(subject, records=records, source=source)


def _is_ignored(source: Source, name: object, rows: Ints) -> bool:
    """The model answers the same with that column in reverse."""
    frame = source.inputs.values.iloc[rows]
    if source.varies or name not in frame or type(source.inputs) is not Inputs:
        return False
    altered = frame.assign(**{str(name): frame[name].array[::-1]})
    before, after = (
        source.predictions(source.model, Inputs(each, source.inputs.restore)).outputs
        for each in (frame, altered)
    )
    return before.shape == after.shape and np.allclose(before, after)


def _hands_through(table: pd.DataFrame, logits: Floats) -> bool:
    """The inputs hold the probabilities, or they are the logits."""
    numbers = table.select_dtypes("number").to_numpy()
    last = special.softmax(logits, axis=1)[:, -1:]
    if last.std() > 0.01 and np.isclose(numbers, last, atol=0.011).all(axis=0).any():
        return True
    width = table.shape[1]
    return numbers.shape[1] == width <= logits.shape[1] and np.allclose(
        numbers, logits[:, -width:], rtol=1e-3
    )


def _derived(task: Task, logits: Floats, labels: Labels) -> tuple[Floats, list[np.ndarray]]:
    """The numbers and the decisions that people compute from outputs."""
    if not task.has_classes:
        own, errors = (
            logits[:, :_CLASSES_COMPARED],
            task.pull(logits, labels)[:, :_CLASSES_COMPARED],
        )
        return np.c_[task.summary(logits, labels)[:, 0], own, errors, np.abs(errors)], []
    probabilities, predicted = special.softmax(logits, axis=1), logits.argmax(axis=1)
    top = np.sort(probabilities, axis=1)[:, -2:]
    numbers = np.c_[
        probabilities[np.arange(len(labels)), labels],
        top[:, 1],
        top[:, 1] - top[:, 0],
        special.entr(probabilities).sum(axis=1),
        hinge(logits, labels),
        probabilities[:, :_CLASSES_COMPARED],
        logits[:, :_CLASSES_COMPARED],
    ]
    return numbers, [predicted, is_correct(logits, labels)]


def _copies(table: pd.DataFrame, task: Task, logits: Floats, labels: Labels) -> list[object]:
    numbers, decisions = _derived(task, logits, labels)
    outputs = pd.DataFrame(numbers).round(9)
    ranks, orders = outputs.rank(), np.argsort(outputs.to_numpy(), axis=0)

    def is_copy(column: pd.Series) -> bool:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if len(codes) - np.bincount(codes).max() < _RAREST:
            return False
        if pd.api.types.is_numeric_dtype(column) and _in_one_order(column.rank(), ranks):
            return True
        if len(values) > min(_MAX_BANDS, len(codes) // _RAREST):
            return False
        # Bands of an output, such as a decision at a threshold, change seldom along it.
        changes = (np.diff(codes[orders], axis=0) != 0).sum(axis=0).min()
        return changes < 2 * len(values) or any(_follows(codes, each) for each in decisions)

    return [name for name, column in table.items() if is_copy(column)]


def _in_one_order(own: pd.Series, others: pd.DataFrame) -> bool:
    known = own.notna().to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant correlates with nothing
        correlations = np.corrcoef(own[known], others[known], rowvar=False)[0, 1:]
    return bool((np.abs(correlations) > _SAME_ORDER).any())


def _follows(codes: Ints, decision: np.ndarray) -> bool:
    """But for a few rows, as where tied outputs were decided in another way."""
    counts = np.zeros((decision.max() + 1, codes.max() + 1), np.int64)
    np.add.at(counts, (decision.astype(np.int64), codes), 1)
    return len(codes) - counts.max(axis=1).sum() < 0.05 * (len(codes) - counts.sum(axis=0).max())
