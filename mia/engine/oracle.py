"""A model that only answers."""

from collections.abc import Callable
from dataclasses import dataclass

from mia.arrays import Floats
from mia.data.records import Records
from mia.lab.handles import LabModel, Method
from mia.runtime.sealing import Sealed
from mia.training.base import Curves


@dataclass(frozen=True)
class Oracle(LabModel):
    """It leads neither to the model's training records nor to the model behind a defense."""

    ask: Callable[[str, Records], Floats]

    @classmethod
    def of(cls, model: LabModel) -> "Oracle":
        return cls(None, Sealed(lambda method, records: getattr(model, method)(records)))

    @property
    def is_new(self) -> bool:
        return False

    @property
    def curves(self) -> Curves:
        return {}

    def probabilities(self, records: Records) -> Floats:
        return self.ask("probabilities", records)

    def _outputs(self, method: Method, records: Records) -> Floats:
        return self.ask(method, records)
