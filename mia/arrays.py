"""Names for the arrays that the layers exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Labels = NDArray[Any]  # class numbers, or a matrix: the task knows
