"""What mia needs to know of one kind of prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints, Labels
from mia.errors import InputError
from mia.stats.fit import Fit

OutputKind = Literal["auto", "probabilities", "logits"]
SignalName = Literal["hinge", "log_odds"]
Signal = Callable[[Floats, Labels], np.ndarray]  # from outputs and labels, a value or row a record
Loss = Literal["cross_entropy", "binary_cross_entropy", "squared_error"]
Parts = Sequence[tuple[str | None, pd.Series]]  # categories by column, or by None for the classes

_DECIMALS = 4  # of probabilities that count as rounded


class Predictions(NamedTuple):
    outputs: Floats  # logits, or a regression's values
    classes: list[Any] | None  # the names of the columns, if the model knows them
    task: "Task"
    vary: bool = False  # so the outputs are a mean
    are_coarse: bool = False
    seconds: float = 0.0  # that the model took to give them

    def named(self, classes: Sequence[Any]) -> "Predictions":
        if len(classes) != (width := self.outputs.shape[1]):
            raise InputError(
                f"{len(classes)} classes are named, and the outputs stand for {width}. Name each "
                "once."
            )
        return self._replace(classes=list(classes))


class Labelled(NamedTuple):
    labels: Labels
    names: tuple[str, ...]  # one for each column of the outputs
    task: "Task"  # with what it has learnt from the labels, such as their scale


@dataclass(frozen=True)
class Task(ABC):
    """What a model predicts. Attacks and checks ask the task, and never look at labels' types.

    Unless a task says otherwise, labels and outputs both have one column for each thing predicted.
    """

    name: ClassVar[str]
    loss: ClassVar[Loss]  # that mia's own targets minimise
    metric: ClassVar[str]  # the name of `utility`
    has_classes: ClassVar[bool] = False  # each record has one class, and its label is a number
    has_probabilities: ClassVar[bool] = False  # the outputs are logits
    has_tokens: ClassVar[bool] = False  # models answer with `Tokens`, which attacks may read
    when_swapped: ClassVar[str] = (
        "The model fits the non-members better than the members. They may have been swapped: "
        "the members are the records that it was trained on."
    )
    version: ClassVar[int] = 1  # raised when the signals change, as their evidence is cached

    @abstractmethod
    def labelled(self, labels: Any) -> Labelled:
        """Check and encode labels as a user holds them."""

    @abstractmethod
    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        """Check and convert what a user's model answers. `names` are the data's classes."""

    def matched(self, labels: Any, predictions: Predictions) -> Labelled:
        """A user's labels, in the columns of their model's outputs."""
        labelled, width = self.labelled(labels), predictions.outputs.shape[1]
        if len(labelled.names) != width:
            raise InputError(
                f"The labels have {len(labelled.names):,} columns and the model's outputs {width:,}"
                f". For {self.name}, give one output for each label, in the same order."
            )
        return labelled

    def aligned(self, predictions: Predictions, names: Sequence[str]) -> Floats:
        """A model's outputs in the columns that `matched` has named."""
        return predictions.outputs

    def is_coarse(self, outputs: np.ndarray, kind: OutputKind) -> bool:
        """Whether a model's answers, as `read` gets them, look rounded or cut short."""
        if not self.has_probabilities or kind == "logits" or outputs.dtype.kind != "f":
            return False
        return outputs.min() >= 0 and np.allclose(outputs.round(_DECIMALS), outputs, 1e-7, 0)

    def shaped(self, outputs: Floats) -> Floats:
        """A target's matrix of outputs with one column for each name."""
        return outputs

    def content(self, labels: Labels) -> list[Any]:
        """For a fingerprint."""
        return [self, self.version, labels]

    def hashes(self, labels: Labels) -> Ints:
        return (
            pd.util.hash_pandas_object(pd.DataFrame(labels), index=False).to_numpy().view(np.int64)
        )

    @abstractmethod
    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        """How well each record's outputs fit its label, as the log-odds of a confidence."""

    def signal_named(self, name: SignalName) -> Signal:
        """Only classification has two signals to choose from."""
        return self.signal

    @abstractmethod
    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        """The signal, then a few more columns that bear on membership."""

    def standardised(self, outputs: Floats) -> Floats:
        """In units in which all columns compare. `restored` gives outputs with the same signal."""
        return outputs

    def restored(self, standardised: Floats) -> Floats:
        return standardised

    @abstractmethod
    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        """Where training on each record moves its standardised outputs: minus the loss's slope."""

    def targets(self, labels: Labels, width: int) -> Floats:
        """The labels as a matrix of standardised numbers."""
        return labels.astype(np.float32)

    def choices(self, outputs: Floats, labels: Labels) -> tuple[Floats, Ints]:
        """The logits and true class of each choice that a record poses, record by record."""
        raise InputError(f"A model for {self.name} gives no probabilities.")

    @abstractmethod
    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        """All that `utility` needs of each record's outputs."""

    @abstractmethod
    def utility(self, grades: np.ndarray, labels: Labels) -> float: ...

    @abstractmethod
    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        """How well the outputs rank the labels."""

    def is_off_scale(self, outputs: Floats, labels: Labels) -> bool:
        """Whether the outputs follow the labels, but in other units."""
        return False

    def strata(self, labels: Labels) -> Ints:
        """Sets of records, numbered from 0, that a model may be more or less sure of."""
        return np.zeros(len(labels), np.int64)

    @abstractmethod
    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        """Sets of records whose leakage is judged apart, as an average can hide a rare one."""

    def lacking(self, labels: Labels, among: Labels) -> Ints:
        """Rows of `labels` that supply what a model cannot be fitted on `among` without."""
        return np.zeros(0, np.int64)
