"""`mia.audit`, `mia.infer` and `mia.audit_scores`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from mia.adapters.hugging_face import Companions
from mia.adapters.inputs import comes_from
from mia.audits.audit import Audit
from mia.audits.given import OnText, subject_of
from mia.audits.language.audit import LanguageAudit
from mia.audits.language.given import asks_for_tokens, language_subject
from mia.audits.naming import Groups, Naming
from mia.report.results import Results
from mia.tasks.base import OutputKind, Task
from mia.tasks.scores import Scores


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
    name: str | None = None,
    release: Literal["weights", "api"] = "weights",
    tokenizer: Any = None,
    base: Any = None,
    template: str = "auto",
    loss_on: Literal["auto", "answers", "all"] = "auto",
    max_tokens: int | None = None,
    run_code: bool = False,
) -> Results:
    """Measure how much a trained model reveals about who was in its training data.

    Args:
        model: A fitted estimator, a torch module, or a function from a batch to its outputs.
            A model of transformers or PEFT may also be a pipeline, a folder or a name on the hub.
            None, if `X` holds the model's saved outputs.
        members: The training set: `(X, y)`, `X` alone, or a torch dataset. For a language
            model: strings, prompts with answers or chats, in a list, a dataset or a file.
        nonmembers: Records from the same population that had no part in training or tuning.
        attacks: Names or attack objects. By default, the strongest that fit `time_budget`.
        n_shadows: How often to refit the model. By default, as often as fits `time_budget`.
        fpr: The false positive rates to report, as fractions.
        seed: Decides the folds, the shadows and the attacks' fits.
        time_budget: Roughly how many seconds the default attacks may take, queries included.
        max_tpr: A limit on the TPR at the first `fpr`. The outcome is `to_dict()["gate"]`.
        allow_weak: Lets the gate pass without features, labels or faithful shadows. The verdict
            then names the weaker attacker.
        train: `train(X, y)` gives a fresh model, trained as this one was. It allows true shadows.
            For a language model it is `train(records)`.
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
        name: The model's, for the report.
        release: "weights" if others get the model's file, "api" if they can only query it.
        tokenizer: For a model on text, if it was not saved with the model or its base.
        base: The model that this one was tuned from. A LoRA adapter knows its own. For a torch
            module it may be a state dict or a published name, or "scratch" if there is none.
        template: How prompts and answers were joined: "chat", or a text with {prompt} and {answer}.
        loss_on: Whether the training loss was on the "answers" or on "all" tokens.
        max_tokens: Where training cut the texts off.
        run_code: Allows a model or tokenizer from a folder or the hub to run code of its own.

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
    sides = {"members": members, "nonmembers": nonmembers}
    on_text = OnText.of(Companions(tokenizer, base, run_code), template, loss_on, max_tokens)
    is_language = asks_for_tokens(model, members, task)
    options = (LanguageAudit if is_language else Audit).checked(
        attacks=attacks,
        n_shadows=n_shadows,
        fpr=fpr,
        seed=seed,
        time_budget=time_budget,
        max_tpr=max_tpr,
        allow_weak=allow_weak,
        export_shadows=export_shadows,
        name=name,
        release=release,
    )
    naming = Naming(groups, ids, person)
    if is_language:
        return options.run(language_subject(model, sides, on_text, naming, train), shadows)
    return options.run(
        subject_of(model, sides, classes, outputs, task, train, naming, on_text), shadows
    )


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
    release: Literal["weights", "api"] = "weights",
    tokenizer: Any = None,
    base: Any = None,
    template: str = "auto",
    loss_on: Literal["auto", "answers", "all"] = "auto",
    max_tokens: int | None = None,
    run_code: bool = False,
) -> pd.DataFrame:
    """Decide for each of `records` whether the model was trained on it.

    Args:
        model: As for `audit`, and so are `seed` and all options after it.
        records: Those of unknown membership: `(X, y)`, `X` alone, or a torch dataset.
        nonmembers: Records from the same population that are known to have had no part in training.
        attack: A name or an attack object. By default, the strongest without shadows.
        fpr: The share of non-members that may be flagged.

    Returns:
        One row for each record, in their order, with `score`, `p_value` and the decision `member`.
        `attrs["collection_p_value"]` tests whether the records as a whole were trained on.

    Example:
        >>> import mia
        >>> from sklearn import datasets, tree
        >>> X, y = datasets.make_regression(400, 5, noise=20, random_state=0)
        >>> model = tree.DecisionTreeRegressor().fit(X[:100], y[:100])
        >>> table = mia.infer(model, (X[:3], y[:3]), (X[100:], y[100:]), attack="marginal")
        >>> table["member"].tolist()
        [True, True, True]
    """
    sides = {"records": records, "nonmembers": nonmembers}
    on_text = OnText.of(Companions(tokenizer, base, run_code), template, loss_on, max_tokens)
    is_language = asks_for_tokens(model, records, task)
    options = (LanguageAudit if is_language else Audit).checked(
        attacks=attack and [attack], fpr=fpr, seed=seed, release=release
    )
    if is_language:
        return options.infer(language_subject(model, sides, on_text, Naming()))
    return options.infer(subject_of(model, sides, classes, outputs, task, on_text=on_text))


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
        subject_of(None, sides, None, "auto", task, None, Naming(groups, ids, person)), shadows
    )


def _array(scores: Any) -> np.ndarray:
    return np.asarray(scores.detach().cpu().double() if comes_from(scores, "torch") else scores)
