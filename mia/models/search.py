"""Optuna search over a recipe's fields."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import special

from mia import progress
from mia.data.records import Records
from mia.errors import MiaError
from mia.models.base import Learner
from mia.models.batches import in_batches
from mia.models.regression import Prune
from mia.seeds import derive_rng
from mia.stats.roc import Roc

VERSION = 1
_VALIDATION_SHARE = 0.2

R = TypeVar("R")
Loss = Callable[[R, int, Prune], float]  # of a recipe, in the trial of that number


def search(recipe: Any, loss: Loss, trials: int, seed: int) -> dict[str, Any]:
    """The changes to `recipe` with the least loss.

    The first trial is the recipe as given, so a search cannot end with a higher loss. Trials
    that report their epochs are pruned by successive halving (ASHA).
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
    with progress.task("Search trials", trials) as advance:
        for number in range(trials):
            trial = study.ask()
            changes = recipe.suggest(trial) if number else {}
            referee = _Referee(trial)
            try:
                value = loss(dataclasses.replace(recipe, **changes), number, referee.should_prune)
            except MiaError as error:  # such as divergence, which other settings may avoid
                value, failure = math.inf, error
            if referee.pruned:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(trial, value if math.isfinite(value) else math.inf)
            if value < best_loss:
                best_loss, best_changes = value, changes
            advance(1)
    if best_loss == math.inf:  # or the untried recipe would be cached as the best
        raise failure
    return best_changes


@dataclasses.dataclass
class _Referee:
    trial: Any
    epochs: int = 0
    pruned: bool = False

    def should_prune(self, validation_loss: float) -> bool:
        self.epochs += 1
        self.trial.report(validation_loss, self.epochs)
        self.pruned = self.trial.should_prune()
        return self.pruned


def validation_auc(learner: Learner, records: Records, seed: int) -> float:
    """Fit on 80% of the records; on the rest, the one-against-rest AUC averaged over classes."""
    order = derive_rng(seed, "validation").permutation(len(records))
    validation, train = map(records.take, np.split(order, [int(_VALIDATION_SHARE * len(order))]))
    logits = in_batches(learner.fit(train, seed).logits, validation)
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
