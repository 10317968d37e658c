"""Tables of very many columns, such as word counts, in as few as the attacks can afford."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

MAX_COLUMNS = 1024
_MAX_CELLS = 1 << 27  # of the dense table
_NARROWED, _FEWEST, _MAX_DECOMPOSED = 512, 16, 1 << 14  # columns


def is_wide(matrix: Any) -> bool:
    n_rows, width = matrix.shape
    return width > MAX_COLUMNS or (sparse.issparse(matrix) and n_rows * width > _MAX_CELLS)


def narrowed(matrix: Any, names: pd.Index | None = None) -> pd.DataFrame:
    """Half are the columns that vary most, and half the main directions of all the others."""
    from sklearn.preprocessing import maxabs_scale
    from sklearn.utils.extmath import randomized_svd
    from sklearn.utils.sparsefuncs import mean_variance_axis

    half = min(max(_MAX_CELLS // matrix.shape[0], _FEWEST), _NARROWED) // 2
    if sparse.issparse(matrix):
        matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
        np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0)
        scaled = maxabs_scale(matrix)
        spread = mean_variance_axis(scaled, axis=0)[1]
    else:
        scaled = np.nan_to_num(matrix - np.nan_to_num(matrix).mean(axis=0))
        scaled = maxabs_scale(scaled, copy=False)
        spread = scaled.var(axis=0)
    order = np.argsort(-spread, kind="stable")
    kept, others = np.sort(order[:half]), order[half:][spread[order[half:]] > 0]
    columns = matrix[:, kept]
    table = pd.DataFrame(columns.toarray() if sparse.issparse(columns) else columns)
    table.columns = kept.astype(str) if names is None else names[kept]
    if not len(others):
        return table
    directions, sizes, _ = randomized_svd(
        _folded(scaled[:, others]), half, n_iter=2, random_state=0
    )
    mixed = pd.DataFrame(directions * sizes).add_prefix("mix of the other columns ")
    return pd.concat([table, mixed], axis=1)


def _folded(matrix: Any) -> Any:
    """Columns added together with random signs, which keeps the rows' distances nearly."""
    width = matrix.shape[1]
    if width <= _MAX_DECOMPOSED:
        return matrix
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
    places = np.arange(width), np.arange(width) % _MAX_DECOMPOSED
    return matrix @ sparse.csr_matrix((signs, places))
