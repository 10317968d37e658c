"""`mia.audit`, `mia.infer` and `mia.audit_scores`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.adapters.base import adapter_of
from mia.adapters.frames import Frame
from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.predictions import predictions_of
from mia.audits.audit import Audit
from mia.audits.copies import without_copies
from mia.audits.subject import Source, Subject
from mia.data.groups import groups_of
from mia.data.io.columns import find_columns
from mia.data.modalities.base import Features
from mia.data.text import STRING
from mia.errors import InputError
from mia.report.results import Results
from mia.tasks.base import OutputKind, Task
from mia.tasks.choosing import task_named
from mia.tasks.scores import Scores

Groups = Sequence[str] | Mapping[str, tuple[Any, Any]]

_PAIR = "(values for members, values for non-members)"


def audit(
    model: Any,
    members: Any,
    nonmembers: Any,
    *,
    attacks: Sequence[Any] | None = None,
    n_shadows: int | None = None,
    fpr: float | Sequence[float] = Audit.fpr,
    seed: int = 0,
    time_budget: float = Audit.time_budget,
    max_tpr: float | None = None,
    allow_weak: bool = False,
    train: Callable[[Any, Any], Any] | None = None,
    groups: Groups | None = None,
    ids: tuple[Any, Any] | None = None,
    person: str | tuple[Any, Any] | None = None,
    classes: Sequence[Any] | None = None,
    outputs: OutputKind = "auto",
    task: str | Task | None = None,
    shadows: Any = None,
    export_shadows: bool = False,
) -> Results:
    """Measure how much a trained model reveals about who was in its training data.

    Args:
        model: A fitted estimator, a torch module, or a function from a batch to its outputs.
            None, if `X` holds the model's saved outputs.
        members: The training set: `(X, y)`, `X` alone, or a torch dataset.
        nonmembers: Records from the same population that had no part in training or tuning.
        attacks: Names or attack objects. By default, the strongest that fit `time_budget`.
        n_shadows: How often to refit the model. By default, as often as fits `time_budget`.
        fpr: The false positive rates to report, as fractions.
        seed: Decides the folds, the shadows and the attacks' fits.
        time_budget: Roughly how many seconds the default attacks may take.
        max_tpr: A limit on the TPR at the first `fpr`. The outcome is `to_dict()["gate"]`.
        allow_weak: Lets the gate pass without features, labels or faithful shadows. The verdict
            then names the weaker attacker.
        train: `train(X, y)` gives a fresh model, trained as this one was. It allows shadows.
        groups: Column names, or `{name: (values for members, values for non-members)}`.
        ids: `(for members, for non-members)`, to name the most exposed records. Rows that
            share an id are one person's.
        person: A column's name, or `(for members, for non-members)`, where people have several
            rows. People are then attacked and counted, not rows.
        classes: The label of each output column, if the model does not know them.
        outputs: Whether a function or module gives "probabilities" or "logits".
        task: "classification", "regression" or "multilabel". By default it is told from the
            model, the labels and the outputs.
        shadows: Your own, in place of refits: `(outputs, trained_on)`, or an npz file. Both are
            indexed by shadow, then by record, with the members first.
        export_shadows: Keep each model's answers by record, in `Results.shadows`.

    Returns:
        The figures, the verdict and each record's score. `save(folder)` writes the report.

    Example:
        >>> import mia
        >>> from sklearn import datasets, neighbors
        >>> X, y = datasets.make_regression(600, 5, noise=20, random_state=0)
        >>> model = neighbors.KNeighborsRegressor(2).fit(X[:300], y[:300])
        >>> results = mia.audit(model, (X[:300], y[:300]), (X[300:], y[300:]), n_shadows=0)
        >>> results.summary["task"], results.summary["verdict"]["outcome"]
        ('regression', 'leaks')
    """
    options = Audit.checked(
        attacks=attacks,
        n_shadows=n_shadows,
        fpr=fpr,
        seed=seed,
        time_budget=time_budget,
        max_tpr=max_tpr,
        allow_weak=allow_weak,
        export_shadows=export_shadows,
    )
    sides = {"members": members, "nonmembers": nonmembers}
    subject = _subject(model, sides, classes, outputs, task, train, groups, ids, person)
    return options.run(subject, shadows)


def infer(
    model: Any,
    records: Any,
    nonmembers: Any,
    *,
    attack: Any = None,
    fpr: float = 0.01,
    seed: int = 0,
    classes: Sequence[Any] | None = None,
    outputs: OutputKind = "auto",
    task: str | Task | None = None,
) -> pd.DataFrame:
    """Decide for each of `records` whether the model was trained on it.

    Args:
        model: As for `audit`, and so are `seed`, `classes`, `outputs` and `task`.
        records: Those of unknown membership: `(X, y)`, `X` alone, or a torch dataset.
        nonmembers: Records from the same population that are known to have had no part in training.
        attack: A name or an attack object. By default, the strongest without shadows.
        fpr: The share of non-members that may be flagged.

    Returns:
        One row for each record, in their order, with `score`, `p_value` and the decision `member`.

    Example:
        >>> import mia
        >>> from sklearn import datasets, tree
        >>> X, y = datasets.make_regression(400, 5, noise=20, random_state=0)
        >>> model = tree.DecisionTreeRegressor().fit(X[:100], y[:100])
        >>> table = mia.infer(model, (X[:3], y[:3]), (X[100:], y[100:]), attack="marginal")
        >>> table["member"].tolist()
        [True, True, True]
    """
    options = Audit.checked(attacks=attack and [attack], fpr=fpr, seed=seed)
    return options.infer(
        _subject(model, {"records": records, "nonmembers": nonmembers}, classes, outputs, task)
    )


def audit_scores(
    members: Any,
    nonmembers: Any,
    *,
    lower_is_member: bool = False,
    fpr: float | Sequence[float] = Audit.fpr,
    seed: int = 0,
    max_tpr: float | None = None,
    allow_weak: bool = False,
    groups: Mapping[str, tuple[Any, Any]] | None = None,
    ids: tuple[Any, Any] | None = None,
    person: tuple[Any, Any] | None = None,
    shadows: Any = None,
) -> Results:
    """Calibrate a membership score of your own, for a model of any kind, and report on it.

    Args:
        members: One score for each training record. Higher means member.
        nonmembers: The same score for records that had no part in training, or in making the score.
        lower_is_member: For a loss, a distance, or any score that is lower for members.
        shadows: The same score under shadow models, as for `audit`. LiRA then runs on it too.
        fpr: As for `audit`, and so are the other options. One score is never a full-strength audit,
            so `max_tpr` can pass a model only with `allow_weak`.

    Returns:
        The figures, the verdict and each record's p-value. `save(folder)` writes the report.

    Example:
        >>> import mia
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> losses = rng.exponential(0.1, 1000), rng.exponential(1, 1000)
        >>> mia.audit_scores(*losses, lower_is_member=True).summary["verdict"]["outcome"]
        'leaks'
    """
    options = Audit.checked(fpr=fpr, seed=seed, max_tpr=max_tpr, allow_weak=allow_weak)
    indexed = isinstance(members, pd.Series) and isinstance(nonmembers, pd.Series)
    given = {"members": members, "nonmembers": nonmembers}
    # An index may name the records.
    sides = {
        name: (side.to_frame("score") if indexed else _array(side), None)
        for name, side in given.items()
    }
    task = Scores(lower_is_member)
    return options.run(
        _subject(None, sides, None, "auto", task, None, groups, ids, person), shadows
    )


def _array(scores: Any) -> np.ndarray:
    return np.asarray(scores.detach().cpu().double() if comes_from(scores, "torch") else scores)


def _subject(
    model: Any,
    sides: dict[str, Any],
    classes: Sequence[Any] | None,
    kind: OutputKind,
    task: str | Task | None = None,
    train: Callable[[Any, Any], Any] | None = None,
    groups: Groups | None = None,
    ids: tuple[Any, Any] | None = None,
    person: str | tuple[Any, Any] | None = None,
) -> Subject:
    if kind not in ("auto", "probabilities", "logits"):
        raise InputError(f"outputs={kind} is not possible. Give 'probabilities' or 'logits'.")
    (first, first_labels), (second, second_labels) = (_pair(*side) for side in sides.items())
    if (first_labels is None) != (second_labels is None):
        raise InputError(
            f"Give labels with both {' and '.join(sides)}, as (X, y), or with neither."
        )
    inputs, sizes = first.joined(second, "records"), [len(first), len(second)]
    labels = first_labels and second_labels and first_labels.joined(second_labels, "labels")

    def column(name: str, pair: tuple[Any, Any]) -> pd.Series:
        if len(pair) != 2 or [len(part) for part in pair] != sizes:
            raise InputError(f"{name} must be a pair, of {sizes[0]:,} and {sizes[1]:,} values.")
        return pd.concat([pd.Series(_values(part)) for part in pair], ignore_index=True)

    frame, for_attacks = None, inputs
    if isinstance(groups, Mapping):
        frame = pd.DataFrame(
            {name: column(f"groups['{name}']", pair) for name, pair in groups.items()}
        )
    elif groups:
        named = [groups] if isinstance(groups, str) else groups
        frame = _columns(inputs, named, f"groups={{name: {_PAIR}}}")
    persons = None
    if isinstance(person, str | int):
        [(name, persons)] = _columns(inputs, [str(person)], f"person={_PAIR}").items()
        for_attacks = inputs.without(name)
        if model is None or not _takes_column(model, name, inputs.width):
            inputs = for_attacks
    elif person is not None:
        persons = column("person", person)
    names = persons if ids is None else column("ids", ids)
    names = _own_ids(inputs, sides.values()) if names is None else names
    is_member, values = np.repeat([True, False], sizes), labels and labels.values
    predictions = predictions_of(
        np.asarray if model is None else model,
        inputs,
        kind,
        labels=values,
        task=None if task is None else task_named(task),
        is_member=is_member,
        may_vary=model is not None,
    )
    features: Features = np.zeros((len(inputs), 0), np.float32)
    source = None
    if model is not None:
        trainer = (
            (lambda batch, labels, seed: train(batch, labels))
            if train
            else adapter_of(model).trainer()
        )
        features, source = for_attacks.features(), Source(model, inputs, kind, trainer, labels)
    subject = Subject.of(
        features,
        values,
        predictions,
        is_member,
        classes=classes,
        source=source,
        ids=None if names is None else names.astype(STRING),
        groups=None if frame is None or frame.empty else groups_of(frame),
        person=persons,
    )
    return without_copies(subject)


def _values(given: Any) -> Any:
    """A key of several parts, such as (site, number), is one value."""
    values = np.asarray(given)
    return list(map(str, values.tolist())) if values.ndim > 1 else values


def _columns(inputs: Inputs, names: Sequence[str], instead: str) -> pd.DataFrame:
    if not isinstance(inputs.values, pd.DataFrame):
        raise InputError(f"Only a DataFrame has columns to name. Give {instead}.")
    return inputs.values[find_columns(inputs.values, names, "The table")].reset_index(drop=True)


def _takes_column(model: Any, name: str, width: int) -> bool:
    """A model that does not say what it takes gets the table as it was given."""
    if names := (adapter := adapter_of(model)).input_names():
        return str(name) in names
    return adapter.input_width() != width - 1


def _pair(name: str, given: Any) -> tuple[Inputs, Inputs | None]:
    inputs: Inputs | None
    if _is_torch(given):
        from mia.adapters.pytorch.loaders import read

        inputs, labels = read(given, name)
    else:
        if not (
            isinstance(given, tuple | list)
            and len(given) == 2
            and (isinstance(given, tuple) or np.ndim(given[0]) > 1)
        ):
            given = given, None
        inputs, labels = (None if part is None else _inputs(part) for part in given)
    if not inputs:
        raise InputError(f"{name} is empty. Give some records.")
    if labels is not None and len(labels) != len(inputs):
        raise InputError(f"{name} has {len(inputs):,} rows but {len(labels):,} labels.")
    return inputs, labels


def _inputs(given: Any) -> Inputs:
    return Frame.of(given) if Frame.holds(given) else Inputs.of(given)


def _own_ids(inputs: Inputs, sides: Iterable[Any]) -> pd.Series | None:
    """A DataFrame's index or an image folder's paths, if they tell all records apart."""
    names = None
    if isinstance(inputs.values, pd.DataFrame):
        names = inputs.values.index.to_flat_index().to_series().reset_index(drop=True)
    elif all(comes_from(side, "torch.utils.data") for side in sides):
        from mia.adapters.pytorch.loaders import paths_of

        names = pd.Series([path for side in sides for path in paths_of(side)])
    if names is None or len(names) != len(inputs) or not names.is_unique:
        return None
    return None if names.equals(pd.Series(range(len(names)))) else names


def _is_torch(given: Any) -> bool:
    """Whether it is torch's own, or a list, tuple or dict that begins with a tensor."""
    if isinstance(given, Mapping):
        return any(map(_is_torch, given.values()))
    if isinstance(given, list | tuple):
        return bool(given) and _is_torch(given[0])
    return comes_from(given, "torch")
