"""Optuna search over a recipe's fields."""

import dataclasses
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter
from scipy import special

from mia.data.batches import in_batches
from mia.data.records import Records
from mia.errors import MiaError
from mia.runtime import progress
from mia.runtime.seeds import derive_rng
from mia.stats.roc import Roc
from mia.training.base import Learner, asker_of
from mia.training.regression import Prune

VERSION = 1
_VALIDATION_SHARE = 0.2
_JOURNAL = TypeAdapter(list[Annotated[list[float], Field(min_length=1)]])

type Loss[R] = Callable[[R, int, Prune], float]  # of a recipe, in the trial of that number


def search(
    recipe: Any, loss: Loss, trials: int, seed: int, journal: Path | None = None
) -> dict[str, Any]:
    """The changes to `recipe` with the least loss.

    The first trial is the recipe as given, so a search cannot end with a higher loss. Trials
    that report their epochs are pruned by successive halving (ASHA). Each finished trial goes to
    the journal, from which an interrupted search replays to the state that it had. Optuna's own
    journal would not do: it lacks the sampler's random state, so a resumed search repeats trials.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
    )
    best_loss = math.inf
    best_changes: dict[str, Any] = {}
    failure = MiaError("No trial of the search had a finite loss. Lower the learning rate.")
    history = _read_journal(journal)
    with progress.task("Search trials", trials) as advance:
        for number in range(trials):
            trial = study.ask()
            changes = recipe.suggest(trial) if number else {}
            referee = _Referee(trial)
            if number < len(history):
                *epochs, value = history[number]
                for epoch in epochs:
                    referee.should_prune(epoch)
            else:
                variant = dataclasses.replace(recipe, **changes)
                try:
                    value = loss(variant, number, referee.should_prune)
                except MiaError as error:  # such as divergence, which other settings may avoid
                    value, failure = math.inf, error
                history.append([*referee.losses, float(value)])
                _write_journal(journal, history)
            if referee.pruned:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(trial, value if math.isfinite(value) else math.inf)
            if value < best_loss:
                best_loss, best_changes = value, changes
            advance(1)
    if best_loss == math.inf:  # or the untried recipe would be cached as the best
        _write_journal(journal, [])  # the cause may pass, and a replay could not name it
        raise failure
    return best_changes


def _read_journal(journal: Path | None) -> list[list[float]]:
    """Per trial, the losses of its epochs and then its own."""
    try:
        return _JOURNAL.validate_python(json.loads(journal.read_text())) if journal else []
    except (OSError, ValueError):
        return []


def _write_journal(journal: Path | None, history: list[list[float]]) -> None:
    if journal:
        partial = journal.with_name(f"{journal.name}.partial")
        partial.write_text(json.dumps(history))
        partial.replace(journal)


@dataclasses.dataclass
class _Referee:
    trial: Any
    losses: list[float] = dataclasses.field(default_factory=list)
    pruned: bool = False

    def should_prune(self, validation_loss: float) -> bool:
        self.losses.append(float(validation_loss))
        self.trial.report(validation_loss, len(self.losses))
        self.pruned = self.trial.should_prune()
        return self.pruned


def validation_merit(learner: Learner, records: Records, seed: int) -> float:
    """Fit on 80% of the records, and judge on the rest.

    For classes that is the one-against-rest AUC averaged over them, or else the task's utility.
    """
    order = derive_rng(seed, "validation").permutation(len(records))
    validation, train = map(records.take, np.split(order, [int(_VALIDATION_SHARE * len(order))]))
    logits, task = in_batches(asker_of(learner.fit(train, seed)), validation), records.task
    if not task.has_classes:
        return task.utility(task.graded(logits, validation.labels), validation.labels)
    confidence = special.log_softmax(logits.astype(np.float64), axis=1)
    present = np.unique(validation.labels)
    if len(present) < 2:
        return 0.5
    return float(
        np.mean(
            [
                Roc.of(confidence[is_class, label], confidence[~is_class, label]).auc
                for label in present
                for is_class in [validation.labels == label]
            ]
        )
    )
