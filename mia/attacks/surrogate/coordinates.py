"""Records as points, between which a kernel measures squared Euclidean distance."""

from typing import NamedTuple

import numpy as np

from mia.arrays import Floats, Ints, Mask

_MAX_STEPS = 16  # per column
_STEP_BUDGET = 1024  # over all columns
_SMOOTH_WEIGHT = 0.3  # of a standardised column beside its steps, before the kernel is fitted


class Coordinates(NamedTuple):
    points: Floats  # centred, at a mean squared distance of 1
    groups: Ints  # of each column; a group shares one weight

    @classmethod
    def of_table(cls, encoded: Floats, known: Mask) -> "Coordinates":
        """Each column as it is, and as steps at the quantiles of the `known` rows.

        The squared distance between steps counts the quantiles that separate two records. That
        is the chance that a tree's split parts them, so a kernel on it imitates tree models.
        """
        n_steps = min(_STEP_BUDGET // encoded.shape[1], _MAX_STEPS)
        blocks = []
        for column in np.asfortranarray(encoded).T:
            values = np.unique(column[known])
            cuts = values[:-1]
            if len(cuts) > max(n_steps, 1):
                levels = np.arange(1, n_steps + 1) / (n_steps + 1)
                cuts = np.unique(np.quantile(column[known], levels, method="lower"))
            if len(cuts):
                blocks.append((column[:, None] > cuts) * np.float32(len(cuts) ** -0.5))
            if len(values) > 2:
                blocks.append(_SMOOTH_WEIGHT * column[:, None])
        return cls._joined(blocks or [np.zeros((len(encoded), 1), np.float32)], known)

    @classmethod
    def of_vectors(cls, parts: list[Floats], known: Mask) -> "Coordinates":
        """Each part, such as a network's features, is standardised and forms one group."""
        spreads = [part[known].std(axis=0) * part.shape[1] ** 0.5 for part in parts]
        blocks = [
            part / np.where(spread > 0, spread, np.inf)
            for part, spread in zip(parts, spreads, strict=True)
        ]
        return cls._joined(blocks, known)

    @classmethod
    def _joined(cls, blocks: list[np.ndarray], known: Mask) -> "Coordinates":
        points = np.hstack(blocks, dtype=np.float32)
        points -= points.mean(axis=0, where=known[:, None], dtype=np.float64).astype(np.float32)
        squares = np.einsum("ij,ij->i", points, points)[known].mean()
        points /= np.sqrt(2 * squares) or 1
        return cls(points, np.repeat(range(len(blocks)), [block.shape[1] for block in blocks]))
