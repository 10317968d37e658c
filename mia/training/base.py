"""What a recipe and a model must offer, and what they may offer in addition."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeGuard, runtime_checkable

from mia.arrays import Floats
from mia.data.records import Records

Curves = dict[str, list[float]]  # one value per epoch or tree, by the name of the loss


class OutputModel(Protocol):
    def outputs(self, records: Records) -> Floats:
        """One row per record, and one column for each of the records' `classes`."""


@runtime_checkable
class LogitModel(Protocol):
    def logits(self, records: Records) -> Floats:
        """A classifier's outputs. Two classes may share one column."""


Model = OutputModel | LogitModel


def asker_of(model: Model) -> Callable[[Records], Floats]:
    return model.logits if isinstance(model, LogitModel) else model.outputs


@runtime_checkable
class HasCurves(Protocol):
    @property
    def curves(self) -> Curves: ...


def curves_of(model: object) -> Curves:
    return model.curves if isinstance(model, HasCurves) else {}


@runtime_checkable
class Searching(Protocol):
    """A recipe or an attack that may tune its settings."""

    @property
    def search_trials(self) -> int: ...


def trials_of(part: object) -> int:
    return part.search_trials if isinstance(part, Searching) else 0


@runtime_checkable
class Learner(Protocol):
    def fit(self, records: Records, seed: int) -> Model: ...


@runtime_checkable
class StackLearner(Protocol):
    """A learner that is faster at several models of one size than at each alone."""

    def stack_size(self, records: Records, n_records: int) -> int:
        """How many to train together, on `n_records` of these records each."""

    def fit_stack(self, datasets: Sequence[Records], seeds: Sequence[int]) -> Sequence[Model]: ...


def trains_stacks(learner: object) -> TypeGuard[StackLearner]:
    """Not if a subclass has a `fit` of its own, which the inherited `fit_stack` would skip."""
    owners = (vars(kind) for kind in type(learner).__mro__)
    nearest = next((own for own in owners if "fit" in own or "fit_stack" in own), {"fit_stack"})
    return isinstance(learner, StackLearner) and "fit_stack" in nearest


@runtime_checkable
class SharingLearner(Protocol):
    """A learner of models that are never cached, which spreads several fits over the cores."""

    def fit_each(
        self, datasets: Iterable[Records], seeds: Sequence[int], advance: Callable[[int], None]
    ) -> Sequence[Model]: ...


@runtime_checkable
class Storable(Protocol):
    """A recipe whose models can be cached: they have `save(folder)`, and it reads them back."""

    @property
    def version(self) -> int:
        """Raised whenever a change to the training code changes its models."""

    def load(self, folder: Path) -> Any: ...


@runtime_checkable
class WrappingLearner(Protocol):
    """A recipe that trains another in its own way. It is cached only if that one could be."""

    @property
    def wrapped(self) -> Learner: ...


@runtime_checkable
class Resumable(Protocol):
    """Its `fit` or `regress` takes `checkpoint`, a file to keep its progress in and go on from."""

    @property
    def resumes(self) -> bool: ...


@runtime_checkable
class Checkable(Protocol):
    def check(self, records: Records) -> None:
        """Raise InputError, before anything is trained, if records like these will not do."""


@runtime_checkable
class MaybeTrained(Protocol):
    """A recipe that can be given its weights, so that `fit` trains nothing."""

    @property
    def is_trained(self) -> bool: ...

    def untrained(self) -> Learner: ...


def is_trained(learner: Learner | None) -> TypeGuard[MaybeTrained]:
    return isinstance(learner, MaybeTrained) and learner.is_trained


@runtime_checkable
class Tunable(Protocol):
    def suggest(self, trial: Any) -> dict[str, Any]:
        """Values for some of the recipe's fields, drawn through an Optuna trial."""


type BatchLoss = Callable[[Any, Any], Any]  # tensors: of a batch's logits and labels, one number
