"""What mia needs to know of a model from one library."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from mia.adapters.inputs import Inputs
from mia.adapters.leaves import Leaves
from mia.arrays import Floats, Labels
from mia.data.records import Records
from mia.runtime.discovery import subclasses_of
from mia.tasks.base import OutputKind, Task
from mia.training.weights import Opened

Predict = Callable[[Any], Any]  # from a batch, as the user gave it, to the model's answer
Train = Callable[[Any, Any, int], Any]  # inputs, labels and a seed give a fitted model
MAX_BYTES = 2 * 10**9  # of a model's file
RUNS_CODE = "If you trust its source, add --run-code-in-model."


class Feed(NamedTuple):
    """How records reach a model."""

    batch_of: Callable[[Records], Any]  # in the form that its owner gives it
    inputs: Inputs
    trial: Records


class Adapter:
    """Reads a model without importing its library or altering it.

    Of the subclasses that accept a model, the one with the highest `priority` reads it. As it
    stands, this class reads a function from a batch to its outputs.
    """

    priority: ClassVar[int] = 1
    suffixes: ClassVar[tuple[str, ...]] = ()  # of the files that `load` reads

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return False

    @classmethod
    def load(cls, file: Path, run_code: bool) -> Any:
        """It may run code from the file only with `run_code`."""
        raise NotImplementedError

    def task(self, kind: OutputKind) -> Task | None:
        """What the model says that it predicts, if it says. `kind` is the user's word for it."""
        return None

    def classes(self) -> list[Any] | None:
        """Those of a classifier's output columns."""
        classes = getattr(self.model, "classes_", None)
        return None if classes is None else list(classes) or None

    def predictor(self, task: Task | None) -> Predict:
        return self.model

    def output_kind(self, given: OutputKind) -> OutputKind:
        """What a classifier's predictor gives. It is asked once that has answered."""
        return given

    def exact_logits(self) -> Predict | None:
        """Where the predictor gives probabilities, which round to 1 just where members lie."""
        return None

    def answers_in_full(self, task: Task) -> bool:
        """No finer answer lies behind them, however coarse they are."""
        return False

    def trainer(self) -> Train | None:
        """It fits a fresh model as this one was fitted."""
        return None

    def unfitted(self) -> Any:
        """A copy that has seen no records, if scikit-learn's `clone` would lose something."""
        return None

    def owner(self) -> Any:
        """The model whose file others get."""
        return self.model

    def unread(self) -> str | None:
        """Why mia cannot read all that it knows such a model's file to give away, if so."""
        return "the model is a function, whose insides are hidden. Give the model itself"

    def traces_kept(self) -> set[str]:
        """Of its training set: "rows", their "words" or "categories", or counts in "leaves"."""
        return set()

    def traces(self, task: Task, batches: Iterable[Any], labels: Labels) -> Floats:
        """For all records of the batches, a column for each. Higher means member."""
        raise NotImplementedError

    def leaf_reader(self) -> Callable[[Any], Leaves] | None:
        """If the model itself is made of trees, and not merely holds some."""
        return None

    def is_network(self) -> bool:
        return False

    def opened(self, feed: Feed, base: Any) -> AbstractContextManager[Opened]:
        """A network, for an attacker who has it and the `base` that it was tuned from."""
        raise NotImplementedError

    def may_be_tuned(self) -> bool:
        """Whether networks of its kind usually start from published weights."""
        return False

    def training_size(self) -> float | None:
        """A number that grows in step with the training records, if the model keeps one."""
        return None

    def input_names(self) -> list[str] | None:
        """The columns that the model was fitted on, in their order, if it knows them."""
        for attribute in ("feature_names_in_", "feature_names_"):
            names = list(map(str, getattr(self.model, attribute, [])))
            if names and names != list(map(str, range(len(names)))):
                return names
        return None

    def input_width(self) -> int | None:
        return getattr(self.model, "n_features_in_", None)

    def text_inputs(self, names: Sequence[str]) -> list[str]:
        """The columns that the model takes as text, even if they look like numbers."""
        return []

    def reads_text(self) -> bool:
        """Whether it takes a list of strings."""
        return False

    def known_words(self) -> set[str]:
        """The categories that it looks its text inputs up among."""
        return set()

    def from_file(self, frame: pd.DataFrame) -> Inputs:
        """A file's table in the form that the model takes."""
        has_text = not all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        takes_frames = self.input_names() or has_text or callable(self.model)
        return Inputs(frame) if takes_frames else Inputs(frame, np.asarray)


def adapter_kinds() -> list[type[Adapter]]:
    return sorted(subclasses_of(Adapter, "mia.adapters"), key=lambda kind: -kind.priority)


def adapter_of(model: Any) -> Adapter:
    return next((kind for kind in adapter_kinds() if kind.accepts(model)), Adapter)(model)
