"""The guarantee that private training keeps to."""

from typing import Annotated

from pydantic import Field

from mia.settings import Fraction, Positive, settings


@settings
class Privacy:
    epsilon: Annotated[float, Field(ge=0.2, le=1000)] = 8.0  # the accountant ends near 0.1
    delta: Fraction = 1e-5
    max_grad_norm: Positive = 1.0
