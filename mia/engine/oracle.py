"""All that an attack gets of a model."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints
from mia.data.blinding import Fold
from mia.data.noise import Noise
from mia.data.records import Records
from mia.lab.handles import LabModel, Method
from mia.runtime.sealing import Sealed
from mia.tasks.tokens import Tokens
from mia.training.base import Curves
from mia.training.weights import Weights

_ROWS_COMPARED = 4096  # at once


@dataclass(frozen=True)
class Oracle(LabModel):
    """It leads neither to training records nor to the model behind a defense."""

    ask: Callable[[Method | None, Records], Floats]  # None: for the probabilities
    ask_tokens: Callable[[Records], Tokens]
    ask_votes: Callable[[Records, Noise], Ints]
    released: Callable[[], Weights] | None

    @classmethod
    def of(
        cls, model: LabModel, counter: "QueryCounter | None" = None, with_weights: bool = False
    ) -> "Oracle":
        methods: dict[Method | None, Callable[[Records], Floats]] = {
            "logits": model.outputs,
            "passing_logits": model.passing_outputs,
            "reduced_logits": model.reduced_logits,
            "steady_logits": model.steady_logits,
            "predict": model.predict,
            None: model.probabilities,
        }

        def ask(method: Method | None, records: Records) -> Floats:
            if counter:
                counter.note(records)
            return methods[method](records)

        def ask_tokens(records: Records) -> Tokens:
            if counter:
                counter.note(records)
            return model.tokens(records)

        def ask_votes(records: Records, noise: Noise) -> Ints:
            if counter:
                counter.note_copies(records, noise)
            return model.votes(records, noise)

        released = Sealed(model.weights) if with_weights else None
        return cls(None, Sealed(ask), Sealed(ask_tokens), Sealed(ask_votes), released)

    def votes(self, records: Records, noise: Noise) -> Ints:
        return self.ask_votes(records, noise)

    def tokens(self, records: Records) -> Tokens:
        return self.ask_tokens(records)

    def weights(self) -> Weights:
        """Only for an attack that has declared that it needs them."""
        if self.released is None:
            return super().weights()
        key, opened, traces = self.released()
        return Weights(key, Sealed(opened), traces and Sealed(traces))

    @property
    def is_new(self) -> bool:
        return False

    @property
    def curves(self) -> Curves:
        return {}

    def probabilities(self, records: Records) -> Floats:
        return self.ask(None, records)

    def _outputs(self, method: Method, records: Records) -> Floats:
        return self.ask(method, records)


@dataclass
class QueryCounter:
    """Counts queries on new inputs: views of an image, and any other altered records."""

    fold: Fold
    count: int = 0
    copied: set[tuple[str, str]] = field(default_factory=set)  # folds share their votes

    def note_copies(self, records: Records, noise: Noise) -> None:
        if (key := (records.fingerprint, noise.fingerprint)) not in self.copied:
            self.copied.add(key)
            self.count += len(records) * noise.n_copies

    def note(self, records: Records) -> None:
        if not any(records is part for part in self.fold) and not self._are_given(records):
            self.count += len(records)

    def _are_given(self, records: Records) -> bool:
        compared = 0
        for part in self.fold:
            places = pd.Index(part.ids).get_indexer(records.ids)
            rows = np.flatnonzero(places >= 0)
            for block in np.split(rows, range(_ROWS_COMPARED, len(rows), _ROWS_COMPARED)):
                given, asked = part.take(places[block]).features, records.take(block).features
                if len(block) and not part.modality.are_equal(given, asked):
                    return False
            compared += len(rows)
        return compared >= len(records)
