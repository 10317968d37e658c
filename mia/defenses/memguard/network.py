"""MemGuard's own membership classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mia.data.records import Records
from mia.models.mlp import SgdMlp
from mia.settings import Fraction, settings

if TYPE_CHECKING:
    from mia.defenses.memguard.noise_search import NoiseSearch


@settings
class DefenseNetwork(SgdMlp):
    """MemGuard's classifier. Its model's `predict` is phase I: from sorted logits to new ones."""

    decay_after: Fraction | None = None
    standardise: bool = False

    version: ClassVar[int] = 1

    def fit_stack(self, datasets: Sequence[Records], seeds: Sequence[int]) -> list[Any]:
        from mia.defenses.memguard.noise_search import NoiseSearch

        return list(map(NoiseSearch, super().fit_stack(datasets, seeds)))

    def load(self, folder: Path) -> "NoiseSearch":  # type: ignore[override]
        from mia.defenses.memguard.noise_search import NoiseSearch

        return NoiseSearch(super().load(folder))
