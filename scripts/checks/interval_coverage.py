"""How often the 95% interval holds the true TPR, beside a plain binomial interval."""

import argparse

import numpy as np
from scipy import stats

from mia.stats.calibration import p_values
from mia.stats.intervals import tpr_interval

RUNS = 4000
SEPARATION = 2.0  # members score N(2, 1) and non-members N(0, 1)
CASES = [(539, 269, 0.01), (1503, 751, 0.01), (12_000, 6000, 0.01), (12_000, 6000, 0.001),
         (200_000, 100_000, 0.01)]  # fmt: skip


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = np.random.default_rng(0)
    print("| Members | Calibration records | FPR | mia | Binomial |\n|--:|--:|--:|--:|--:|")
    for n_members, n_calibration, level in CASES:
        truth = stats.norm.sf(stats.norm.isf(level) - SEPARATION)
        covered = []
        for _ in range(RUNS):
            members = np.sort(rng.normal(SEPARATION, size=n_members))
            calibration = rng.normal(size=n_calibration)
            hits = int(np.sum(p_values(members, calibration) <= level))
            intervals = (
                tpr_interval(members, calibration, level),
                stats.binomtest(hits, n_members).proportion_ci(),
            )
            covered.append([low <= truth <= high for low, high in intervals])
        ours, plain = np.mean(covered, axis=0)
        print(f"| {n_members:,} | {n_calibration:,} | {level:.1%} | {ours:.1%} | {plain:.1%} |")


if __name__ == "__main__":
    main()
