"""Which outputs of an ONNX graph are its label, its scores and its classes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mia.arrays import Floats
from mia.errors import InputError

Outputs = dict[str, Any]

# The likeliest names first.
_LABELS = (r"^(output_)?labels?$", r"label|class|pred")
_SCORES = (r"^(output_)?(logits?|prob[a-z]*)$", r"logit|prob|softmax", r"score|^out(put)?s?$")
_NOT_SCORES = r"embed|hidden|feature|latent|pool|attention|loss"


@dataclass(frozen=True)
class Roles:
    label: str | None
    scores: list[str]  # one output, one per class, or none
    classes: list[Any] | None

    def scores_in(self, outputs: Outputs) -> Floats:
        first = outputs[self.scores[0]]
        if isinstance(first, list):
            keys = self.classes or []
            return np.array([[row[key] for key in keys] for row in first], np.float64)
        return np.hstack([_matrix(outputs[name]) for name in self.scores])


def roles_of(outputs: Outputs, n_records: int) -> Roles:
    listed = outputs.get("class_labels")
    classes = None if listed is None else np.ravel(listed).tolist()
    arrays = {
        name: value
        for name, value in outputs.items()
        if isinstance(value, np.ndarray) and value.shape[:1] == (n_records,) and value is not listed
    }
    labels = _likeliest(
        [
            name
            for name, value in arrays.items()
            if value.size == n_records and (value.dtype.kind != "f" or re.match(_LABELS[0], name))
        ],
        _LABELS,
    )
    maps = [
        name
        for name, value in outputs.items()
        if isinstance(value, list) and len(value) == n_records and isinstance(value[0], dict)
    ]
    if len(labels) > 1 or len(maps) > 1:
        raise unclear(outputs)
    label = labels[0] if labels else None
    if maps:
        return Roles(label, maps, classes or list(outputs[maps[0]][0]))
    floats = [name for name, value in arrays.items() if value.dtype.kind == "f" and name != label]
    if label and len(floats) > 1 and all(_is_column(name, arrays[name]) for name in floats):
        return Roles(label, floats, classes or _classes_in(floats))
    scores = [
        name
        for name in floats
        if re.search(_SCORES[1], name.lower()) or not re.search(_NOT_SCORES, name.lower())
    ]
    scores = _without_softmax(scores, arrays)
    scores = _likeliest(scores, _SCORES)
    if len(scores) > 1 and label:
        scores = [name for name in scores if _gives(arrays[name], arrays[label])] or scores
    # Scores that are there but unread would make the model look more private than it is.
    only_label = label and all(
        name in (label, "class_labels") or re.search(_NOT_SCORES, name.lower()) for name in outputs
    )
    if not only_label and (len(scores) != 1 or _is_grid(arrays[scores[0]])):
        raise unclear(outputs)
    return Roles(label, scores, classes)


def unclear(outputs: Outputs, reason: str = "") -> InputError:
    return InputError(
        f"Cannot tell the scores of the classes from the model's outputs ({', '.join(outputs)})"
        f"{reason}. Export it with one output named 'logits' or 'probabilities' that has one "
        "column per class, or audit its saved predictions."
    )


def _likeliest(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    for pattern in patterns:
        if found := [name for name in names if re.search(pattern, name.lower())]:
            return found
    return names


def _is_column(name: str, values: np.ndarray) -> bool:
    """skl2onnx's zipmap='columns' names an output 'i7' for the class 7, and 'scat' for 'cat'."""
    return values.size == len(values) and bool(
        re.match(r"i-?\d+$|s(?!cores?$|oftmax|igmoid)", name)
    )


def _classes_in(names: list[str]) -> list[Any]:
    if all(name.startswith("i") for name in names):
        return [int(name[1:]) for name in names]
    return [name[1:] for name in names]


def _without_softmax(names: list[str], arrays: Outputs) -> list[str]:
    """Where one output is the softmax of another, the logits alone: they do not round to 1."""
    for first in names:
        logits = _matrix(arrays[first])
        wanted = special.softmax(logits, axis=1) if logits.shape[1] > 1 else special.expit(logits)
        for second in names:
            other = _matrix(arrays[second])
            if (
                second != first
                and other.shape == wanted.shape
                and np.allclose(other, wanted, atol=2e-3, equal_nan=True)
                and {first, second} & set(_likeliest(names, _SCORES))
            ):
                return [first]
    return names


def _gives(scores: np.ndarray, labels: np.ndarray) -> bool:
    return np.array_equal(_matrix(scores).argmax(axis=1), labels.ravel())


def _is_grid(values: np.ndarray) -> bool:
    return sum(size > 1 for size in values.shape[1:]) > 1


def _matrix(values: np.ndarray) -> Floats:
    return values.reshape(len(values), -1).astype(np.float64)
