from typing import Annotated, ClassVar

from pydantic import Field

from mia.arrays import Floats
from mia.settings import settings


@settings
class Round:
    """Probabilities to a number of decimals (Shokri et al. 2017). They need not add up to 1."""

    decimals: Annotated[int, Field(ge=1, le=15)] = 2

    name: ClassVar[str] = "round"

    @property
    def floor(self) -> float:
        return 10.0**-self.decimals / 100

    def release(self, probabilities: Floats) -> Floats:
        return probabilities.round(self.decimals)
