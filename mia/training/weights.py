"""What an attacker who has a model's file can read of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from mia.arrays import Floats, Ints
from mia.data.records import Records

if TYPE_CHECKING:
    from torch import Tensor

    from mia.training.open_network import OpenNetwork

SKETCH = 1 << 17  # numbers that stand for a record's gradient
UNKNOWN_START = (
    "the weights that it started from are unknown. Give a base of the same architecture as "
    "base= or --base, or a LoRA adapter that started from zero"
)


class Use(NamedTuple):
    """Of a linear layer: (batch, positions, width), and zero at padding."""

    inputs: "Tensor"
    slopes: "Tensor"  # of the log-likelihood, by the layer's outputs


class Lookups(NamedTuple):
    """Of a matrix with one row a token, such as the embeddings: one entry for each use of a row."""

    matrix: str
    records: Ints
    rows: Ints
    slopes: "Tensor"  # of the log-likelihood, by that row


class Trace(NamedTuple):
    """The parts of some records' gradients."""

    records: Ints  # for each row of the batch; a long record has several
    uses: dict[str, Use]  # by layer
    lookups: dict[str, Lookups]  # by what the matrix serves as


class Traceable(Protocol):
    @property
    def layers(self) -> Mapping[str, Callable[[], "Tensor"]]:
        """What training has added to each linear layer, as (outputs, inputs)."""

    @property
    def matrices(self) -> Mapping[str, Callable[[], "Tensor"]]:
        """The same for matrices whose rows are looked up."""

    @property
    def may_be_low_rank(self) -> bool:
        """Only matrices have changed, as when a LoRA adapter was merged into them."""

    def positions(self, records: Records) -> Ints:
        """How many each record has, such as its tokens."""

    def traces(self, records: Records, layers: Sequence[str]) -> Iterator[Trace]: ...


def pairing_of(matrix: "Tensor", positions: int) -> int:
    """Steps for the exact product of two gradients: as they are, or position by position."""
    return min(matrix.numel(), positions**2 * sum(matrix.shape))


class Costs(NamedTuple):
    """For each record."""

    tracing: float  # seconds
    retraining: float | None = None  # seconds, unless no last stage is found
    pairing: int = SKETCH  # steps for the product of its gradient with another's


type Opened = Traceable | OpenNetwork  # the first for a model of transformers on text


@runtime_checkable
class Openable(Protocol):
    def opened(self) -> AbstractContextManager[Opened]: ...


@runtime_checkable
class KeepsTraces(Protocol):
    def traces(self, records: Records) -> Floats:
        """A column for each trace of the training rows in its file. Higher means member."""


class Weights(NamedTuple):
    key: str  # names them in the cache
    opened: Callable[[], AbstractContextManager[Opened]]
    traces: Callable[[Records], Floats] | None = None
