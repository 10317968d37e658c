"""`mia.harden`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mia.adapters.hugging_face import Companions
from mia.audits.audit import Audit
from mia.audits.given import OnText, subject_of
from mia.audits.language.audit import LanguageAudit
from mia.audits.language.given import asks_for_tokens
from mia.audits.naming import Groups, Naming
from mia.audits.subject import Subject
from mia.errors import InputError
from mia.hardening.bench import Bench, RecordsBench, check_hardenable
from mia.hardening.hardened import Hardened
from mia.hardening.hardening import Hardening
from mia.hardening.language import LanguageBench
from mia.hardening.recipes import recipes_for
from mia.hardening.utility import Utility
from mia.report import own_files
from mia.report.out_folder import claimed
from mia.settings import checked
from mia.tasks.base import OutputKind, Task


def harden(
    model: Any,
    members: Any,
    nonmembers: Any,
    *,
    max_tpr: float = 0.05,
    fpr: float = 0.01,
    release: Literal["weights", "api"] = "weights",
    scoring: str | Callable[..., float] | None = None,
    train: Callable[..., Any] | None = None,
    space: Mapping[str, Any] | None = None,
    time_budget: float = Hardening.time_budget,
    n_trials: int = Hardening.n_trials,
    out: str | Path | None = None,
    seed: int = 0,
    name: str | None = None,
    groups: Groups | None = None,
    ids: tuple[Any, Any] | None = None,
    person: str | tuple[Any, Any] | None = None,
    classes: Sequence[Any] | None = None,
    outputs: OutputKind = "auto",
    task: str | Task | None = None,
    tokenizer: Any = None,
    base: Any = None,
    template: str = "auto",
    loss_on: Literal["auto", "answers", "all"] = "auto",
    max_tokens: int | None = None,
    run_code: bool = False,
) -> Hardened:
    """Find the most useful model that passes the release gate, fitted on the same members.

    Args:
        model: The fitted model, which is not altered. It and the records are as for `audit`.
        max_tpr: The gate's limit on the TPR, at the false positive rate `fpr`.
        scoring: The name of one of scikit-learn's scorers, or a function of (model, X, y) for which
            more is better. By default roc_auc, accuracy for over two classes, or r2.
        train: `train(X, y, **settings)`, or for a language model `train(records, **settings)`.
            Estimators need none.
        space: For each setting a range (low, high), a list of choices, or a distribution of Optuna.
            By default, those that govern the leakage of an estimator of this family.
        time_budget: The search takes about half of these seconds. The final audits follow.
        n_trials: The most settings to try.
        out: A folder for the results. A search that was interrupted goes on from there.
        seed: As for `audit`, and so are `release` and all options after it.

    Returns:
        `.model`, which is None if nothing passed, its audit `.results`, and the `.trials`.
        Printed, it gives the settings to paste.
    """
    sides, naming = {"members": members, "nonmembers": nonmembers}, Naming(groups, ids, person)
    on_text = OnText.of(Companions(tokenizer, base, run_code), template, loss_on, max_tokens)
    is_language = asks_for_tokens(model, members, task)
    hardening = checked(Hardening, time_budget=time_budget, n_trials=n_trials)
    options = (LanguageAudit if is_language else Audit).checked(
        fpr=fpr, max_tpr=max_tpr, seed=seed, release=release, name=name, time_budget=time_budget
    )
    with claimed(Path(out), own_files.HARDENED, set_aside=True) if out else nullcontext() as folder:
        bench: Bench
        if not is_language:
            subject = subject_of(model, sides, classes, outputs, task, train, naming, on_text)
            bench = bench_for(subject, options, scoring, train, space)
        elif scoring is None:
            recipes = recipes_for(model, train, space, members, 0)
            bench = LanguageBench(model, sides, on_text, naming, recipes, options)
        else:
            raise InputError("A language model's utility is its log-likelihood. Leave out scoring.")
        hardened = hardening.run(bench, folder.path if folder else None)
        if folder:
            hardened.save(folder)
    return hardened


def bench_for(
    subject: Subject,
    options: Audit,
    scoring: Any,
    train: Callable[..., Any] | None = None,
    space: Mapping[str, Any] | None = None,
) -> RecordsBench:
    check_hardenable(subject)
    assert subject.source
    example, count = subject.source.inputs.batch(np.arange(1)), int(subject.is_member.sum())
    recipes = recipes_for(subject.source.model, train, space, example, count)
    return RecordsBench(subject, recipes, options, Utility.of(scoring, subject))
