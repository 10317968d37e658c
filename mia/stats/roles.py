"""Who is who among scored records, and their p-values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mia.arrays import Floats, Ints, Mask
from mia.stats import calibration
from mia.stats.exposure import bits_of
from mia.stats.intervals import Ranking


@dataclass(frozen=True)
class Roles:
    """In cross-fitting there are several folds, and the non-members also calibrate each other."""

    member: Mask
    nonmember: Mask  # measure the FPR
    calibrates: Mask
    folds: Ints  # a record is ranked against its own fold alone
    n_folds: int = 1

    def take(self, rows: Mask | Ints) -> "Roles":
        masks = self.member[rows], self.nonmember[rows], self.calibrates[rows]
        return Roles(*masks, self.folds[rows], self.n_folds)

    @cached_property
    def smallest_fold(self) -> int:
        return int(np.bincount(self.folds[self.calibrates], minlength=self.n_folds).min())

    def supports(self, level: float) -> bool:
        return self.smallest_fold >= calibration.records_needed(level)

    def ranking(self, p_values: Floats) -> Ranking:
        """Against the calibration records p-values rank as the scores do, also across folds."""
        return Ranking.of(-p_values[self.member], -p_values[self.calibrates])

    def exposure(self, scores: Floats) -> Floats:
        """In bits, against each record's own fold."""
        bits = np.zeros(len(scores))
        for own in (self.folds == fold for fold in range(self.n_folds)):
            bits[own] = bits_of(scores[own], scores[own & self.calibrates])
        return bits

    def p_values(self, scores: Floats) -> Floats:
        """A record that calibrates is ranked against the others that do."""
        p_values = np.ones(len(scores))
        for fold in range(self.n_folds):
            reference, others = (
                (self.folds == fold) & side for side in (self.calibrates, ~self.calibrates)
            )
            p_values[others] = calibration.p_values(scores[others], scores[reference])
            p_values[reference] = calibration.leave_one_out_p_values(scores[reference])
        return p_values
