"""The exact interval for a rate (Clopper and Pearson 1934)."""

from scipy import special


def clopper_pearson(hits: int, trials: int, tail: float) -> tuple[float, float]:
    """Each end is wrong with a chance of at most `tail`."""
    misses = trials - hits
    return (
        float(special.betaincinv(hits, misses + 1, tail)) if hits else 0.0,
        float(special.betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0,
    )
