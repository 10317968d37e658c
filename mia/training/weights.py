"""What an attacker who has a model's file can read of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from mia.arrays import Floats, Ints
from mia.data.records import Records

if TYPE_CHECKING:
    from torch import Tensor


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


class StoredRows(NamedTuple):
    nearness: Callable[[Records], Floats]  # of each record to the training rows that a model keeps


@runtime_checkable
class Openable(Protocol):
    def opened(self) -> AbstractContextManager[Traceable | StoredRows]: ...


class Weights(NamedTuple):
    key: str  # names them in the cache
    opened: Callable[[], AbstractContextManager[Traceable | StoredRows]]
