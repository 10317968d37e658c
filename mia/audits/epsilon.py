"""`mia.audit_epsilon`: plant canaries, train once, and test a claim of differential privacy."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from mia.adapters.hugging_face import Companions
from mia.analysis import verdict
from mia.analysis.canaries import DELTA, claim_in_words
from mia.analysis.summary import Finding
from mia.arrays import Ints
from mia.audits.audit import Audit
from mia.audits.given import OnText, pair_of, subject_of
from mia.audits.language.audit import LanguageAudit
from mia.audits.language.given import language_subject
from mia.audits.naming import Naming
from mia.audits.subject import Subject
from mia.data.canaries import CanaryCount, Dealt, canaries_from
from mia.data.canaries.crafting import CanaryKind
from mia.data.modalities.text import as_texts
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.data.split import Planting
from mia.errors import InputError
from mia.report.results import Results
from mia.runtime import progress
from mia.runtime.seeds import derive_rng
from mia.settings import Natural, NonNegative, checked, settings
from mia.tasks.base import OutputKind, Task
from mia.tasks.next_token import NextToken

_REAL_ASKED, _MAX_CLASSES = 1000, 1000
_NO_ROLE = -1


def audit_epsilon(
    train: Callable[..., Any],
    records: Any,
    *,
    epsilon: float,
    delta: float = DELTA,
    kind: CanaryKind = "crafted",
    n_canaries: int | None = None,
    seed: int = 0,
    release: Literal["weights", "api"] = "weights",
    name: str | None = None,
    classes: Sequence[Any] | None = None,
    outputs: OutputKind = "auto",
    task: str | Task | None = None,
    tokenizer: Any = None,
    base: Any = None,
    run_code: bool = False,
) -> Results:
    """Test the claim that a training function is (epsilon, delta)-differentially private.

    Each canary joins the records by a fair coin, and `train` is called once. An attack then guesses
    the coins. The claim can be refuted, but never proved.

    Args:
        train: `train(X, y)` gives a model that `audit` takes. For a language model, `train(texts)`.
        records: The real training set, `(X, y)` as for `audit`, or a list of texts.
        epsilon: The claim, for adding or removing one record, on as many records as `train` gets.
        delta: The claim's other half.
        kind: "crafted" canaries leave the largest trace. "outliers" have only values that occur in
            their columns. "mislabelled" ones are real records with a wrong label.
        n_canaries: How many get a coin. By default 2,000, or as many as the data gives.
        task: By default regression for labels with fractions, and otherwise classification.
        seed: Decides the canaries and the coins. It and the other options are as for `audit`.

    Returns:
        `summary["epsilon"]["lower_bound"]`, and `refutes_claim` if that is above `epsilon`.

    Example:
        >>> import mia
        >>> from sklearn import datasets, tree
        >>> def train(X, y):
        ...     return tree.DecisionTreeClassifier().fit(X, y)
        >>> data = datasets.load_digits(return_X_y=True)
        >>> mia.audit_epsilon(train, data, epsilon=1, n_canaries=400, release="api").refutes_claim
        True
    """
    if not callable(train):
        raise InputError("Give the function that trains the model, not a trained model.")
    test = checked(_Test, epsilon=epsilon, delta=delta, kind=kind, n_canaries=n_canaries, seed=seed)
    on_text = OnText(Companions(tokenizer, base, run_code))
    is_language = isinstance(records, list | pd.Series) and isinstance(next(iter(records), 0), str)
    options = (LanguageAudit if is_language else Audit).checked(
        fpr=0.01, seed=seed, release=release, name=name
    )
    noticed: list[Finding] = []
    if is_language:
        subject = test.on_texts(train, records, on_text)
    else:
        subject = test.on_pairs(
            train, records, task, classes=classes, kind=outputs, on_text=on_text
        )
        noticed = _unrelated(subject)
    results = options.on_canaries(subject)
    summary = results.summary
    summary["attacker"] = None  # no audit of this kind passes a model
    summary["findings"] += noticed
    summary["verdict"] = verdict.verdict_of(summary)
    progress.say(claim_in_words(summary))
    return results


@settings
class _Test:
    epsilon: NonNegative
    delta: Annotated[float, Field(ge=0, lt=1)]
    kind: CanaryKind
    n_canaries: CanaryCount
    seed: Natural

    def on_pairs(self, train: Callable[..., Any], given: Any, task: Any, **asked: Any) -> Subject:
        inputs, labels = pair_of("records", given)
        if labels is None:
            raise InputError("Give the records with their labels, as (X, y), or a list of texts.")
        values = np.asarray(labels.values)
        real = Records.from_labels(inputs.features(), values, task or _task_of(values))
        if not real.has_features:
            raise InputError(
                "Canaries can be made for tables, images and texts. Give one of those."
            )
        made, roles = self._dealt(real)
        try:
            canaries = inputs.altered(
                made.rows, real.take(made.rows).features, made.records.features
            )
        except InputError as error:
            raise InputError(f'{error} Choose kind="outliers" or "mislabelled".') from error
        both = inputs.joined(canaries, "records")
        label_rows, kept = np.r_[real.ids, made.label_rows], self._kept(len(real), made.rows)
        rows = self._trained_rows(kept, len(real), roles)
        with progress.task("Training with the canaries"):
            model = train(both.batch(rows), labels.batch(label_rows[rows]))
        # Some real records show whether the model is asked rightly.
        some = derive_rng(self.seed, "real").permutation(kept)[:_REAL_ASKED]
        parts = {"canaries": len(real) + np.arange(len(roles)), "real records": some}
        sides = {
            name: (both.batch(own), labels.batch(label_rows[own])) for name, own in parts.items()
        }
        subject = subject_of(_returned(model), sides, task=task or real.task.name, **asked)
        return self._planted(subject, np.r_[roles, np.full(len(some), _NO_ROLE)], len(kept))

    def on_texts(self, train: Callable[..., Any], given: Any, on_text: OnText) -> Subject:
        strings = list(given)
        real = Records.from_labels(Texts.of(strings), np.zeros(len(strings)), NextToken())
        made, roles = self._dealt(real)
        canaries = as_texts(made.records.features).strings
        rows = self._trained_rows(real.ids, len(real), roles)
        with progress.task("Training with the canaries"):
            model = train(np.array([*strings, *canaries], object)[rows].tolist())
        half = len(canaries) // 2  # in an order that says nothing of the coins
        sides = {"canaries": canaries[:half], "other canaries": canaries[half:]}
        subject = language_subject(_returned(model), sides, on_text, Naming())
        return self._planted(subject, roles, len(real))

    def _dealt(self, real: Records) -> Dealt:
        if self.kind != "mislabelled":
            return canaries_from(real, self.kind, self.n_canaries, self.seed)
        half = derive_rng(self.seed, "half").permutation(len(real))[
            ::2
        ]  # the rest stay as they are
        made, roles = canaries_from(real.take(half), self.kind, self.n_canaries, self.seed)
        return Dealt(made._replace(rows=half[made.rows], label_rows=half[made.label_rows]), roles)

    def _kept(self, n_real: int, made_from: Ints) -> Ints:
        """A record with its right label would undo the same one with a wrong label."""
        return np.setdiff1d(np.arange(n_real), made_from if self.kind == "mislabelled" else [])

    def _trained_rows(self, kept: Ints, n_real: int, roles: Ints) -> Ints:
        rows = np.r_[kept, n_real + np.flatnonzero(roles == 0)]
        return derive_rng(self.seed, "order").permutation(rows)

    def _planted(self, subject: Subject, roles: Ints, n_real: int) -> Subject:
        planting = Planting(self.kind, n_real, self.epsilon, self.delta, None)
        return dataclasses.replace(subject, is_member=roles == 0, planted=(roles, planting))


def _task_of(labels: np.ndarray) -> str:
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        return "regression"
    if labels.ndim > 1 and labels.shape[1] > 1:
        return "multilabel"
    if len(pd.unique(labels.ravel())) > min(_MAX_CLASSES, len(labels) / 4):
        raise InputError('Most labels are rare. Name the task: "regression" or "classification".')
    return "classification"


def _returned(model: Any) -> Any:
    if model is None:
        raise InputError("`train` returned nothing. Return the model, or a function that asks it.")
    return model


def _unrelated(subject: Subject) -> list[Finding]:
    assert subject.planted
    real, records = subject.planted[0] == _NO_ROLE, subject.records
    if not records.task.fit(subject.outputs[real], records.labels[real]).is_by_chance:
        return []
    message = (
        "The model's outputs are unrelated to the labels of its real training records. Either it "
        "has learnt nothing, or it is not asked as in training, and a low bound then means nothing."
    )
    return [{"kind": "unrelated", "message": message}]
