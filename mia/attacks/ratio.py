"""What RMIA and BASE share: the target's confidence over that of the shadows."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from mia.arrays import Floats, Mask
from mia.attacks.needs import Needs
from mia.attacks.queries import Queries, QueryingAttack
from mia.lab.shadows import Shadows
from mia.settings import Positive, settings
from mia.stats.roc import Roc

Share = Annotated[float, Field(ge=0, le=1)]

_GRID = np.linspace(0, 1, 11)


@settings
class RatioAttack(QueryingAttack):
    n_shadows: Annotated[int, Field(ge=2)] = 8  # models trained, IN and OUT together
    offline: bool = False  # read only the shadows that did not see the record
    temperature: Positive = 1.0
    queries: Queries = None

    @property
    def needs(self) -> Needs:
        return Needs(
            outputs="any" if self.temperature == 1 else "probabilities",
            shadows=self.n_shadows,
            fewest_shadows=lambda group: 2 if self.offline else group,
        )


def tuned_on_shadow(
    shadows: Shadows, seen: Mask, scores: Callable[[float, slice], Floats], fallback: float
) -> float:
    """The value in 0, 0.1, .., 1 with the best AUC when the first shadow plays the target.

    `scores(value, references)` attacks that shadow with those of the later groups. If they are
    too few, the authors' value is taken.
    """
    references = slice(shadows.plan.group_size, None)
    if len(seen[references]) < 2:
        return fallback
    each = (scores(value, references) for value in _GRID)
    return _GRID[np.argmax([Roc.of(score[seen[0]], score[~seen[0]]).auc for score in each])]
