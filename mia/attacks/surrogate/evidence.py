"""Names for the columns of evidence, which the cache holds as one matrix."""

from typing import NamedTuple

from mia.arrays import Floats


class Evidence(NamedTuple):
    """Under any model, along the last axis. The task decides which further columns follow."""

    values: Floats

    @property
    def excess(self) -> Floats:
        """The signal, less the one that the other records imply."""
        return self.values[..., 0]

    @property
    def signal(self) -> Floats:
        return self.values[..., 1]

    @property
    def excess_and_signal(self) -> Floats:
        return self.values[..., :2]


class TargetEvidence(NamedTuple):
    """The columns that any model has, the kernel's spread, then a second surrogate's."""

    values: Floats

    def like(self, references: Floats) -> Floats:
        """The columns that the shadows' evidence has too."""
        return self.values[:, : references.shape[-1]]

    def log_spread(self, references: Floats) -> Floats:
        return self.values[:, references.shape[-1]]

    @property
    def plain(self) -> Floats:
        """The excess under the best surrogate that applies."""
        return self.values[:, -1]

    @property
    def plain_first(self) -> Floats:
        return self.values[:, ::-1]
