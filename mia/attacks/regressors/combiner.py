"""A small network that turns columns of evidence into the log-odds of membership."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from mia.arrays import Floats, Mask

_HIDDEN, _STEPS = 12, 100
_MAX_ROWS = 25_000  # of each side
_BLOCK = 4096  # rows, so that the hidden layer stays in the processor's cache
_PENALTY, _BIAS_PENALTY = 3.0, 0.3
_PRIOR_WEIGHT = 0.3
_MAX_DEVIATIONS = 20  # so that no outlier rules the fit


def fit_combiner(
    evidence: Floats, is_positive: Mask, seed: int, *, mixed: bool = False
) -> Callable[[Floats], Floats]:
    """A linear term plus one tanh layer, shrunk towards the first column.

    With `mixed`, the positives are members and non-members together, and only the negatives are
    known: the odds of a positive are then proportional to 1 + exp(output).
    """
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(evidence))
    place = np.where(is_positive[rows], is_positive[rows].cumsum(), (~is_positive[rows]).cumsum())
    rows = rows[place <= _MAX_ROWS]
    centre, spread = evidence[rows].mean(axis=0), evidence[rows].std(axis=0)
    spread[spread < 1e-9] = np.inf

    def standardised(columns: Floats) -> Floats:
        return ((columns - centre) / spread).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)

    width = evidence.shape[1]
    start = np.r_[
        rng.normal(0, width**-0.5, width * _HIDDEN),
        rng.normal(0, 0.5, _HIDDEN),
        rng.normal(0, 0.1, _HIDDEN),
        np.zeros(width + 1),
    ]
    inputs = standardised(evidence[rows]).astype(np.float32, order="F")
    arguments = inputs, is_positive[rows], mixed
    fitted = optimize.minimize(
        penalised_loss, start, arguments, "L-BFGS-B", jac=True, options={"maxiter": _STEPS}
    )

    def combine(columns: Floats) -> Floats:
        blocks = np.split(columns, range(_BLOCK, len(columns), _BLOCK))
        return np.concatenate([_forward(fitted.x, standardised(block))[0] for block in blocks])

    return combine


def penalised_loss(
    parameters: Floats, inputs: Floats, is_positive: Mask, mixed: bool
) -> tuple[float, Floats]:
    """With its gradient."""
    rounded = parameters.astype(inputs.dtype)
    output, hidden = _forward(rounded, inputs)
    log_odds, slope = output, np.ones_like(output)
    if mixed:
        prior_odds = is_positive.sum() / max(int((~is_positive).sum()), 1)
        log_odds = _softplus(output) + float(np.log(prior_odds / 2))
        slope = _sigmoid(output)
    signs = 1 - 2 * is_positive.astype(inputs.dtype)
    loss = _softplus(signs * log_odds).sum(dtype=np.float64)
    by_output = (_sigmoid(log_odds) - is_positive) * slope
    by_outer, outer = hidden @ by_output, _layers(rounded, inputs.shape[1])[2]
    by_hidden = np.subtract(1, np.square(hidden, out=hidden), out=hidden)
    by_hidden *= by_output
    gradient = np.r_[
        ((by_hidden @ inputs).T * outer).ravel(),
        by_hidden.sum(axis=1) * outer,
        by_outer,
        by_output @ inputs,
        by_output.sum(),
    ]
    penalty = np.full_like(parameters, _PENALTY)
    _, biases, _, _, offset = _layers(penalty, inputs.shape[1])
    biases[:], offset[:] = _BIAS_PENALTY, 0
    return loss + penalty @ parameters**2 / 2, gradient + penalty * parameters


def _forward(parameters: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """The hidden layer has a row for each unit, as NumPy is quickest along long rows."""
    inner, biases, outer, linear, offset = _layers(parameters, inputs.shape[1])
    hidden = inner.reshape(-1, _HIDDEN).T @ inputs.T
    hidden += biases[:, None]
    np.tanh(hidden, out=hidden)
    return outer @ hidden + inputs @ linear + _PRIOR_WEIGHT * inputs[:, 0] + offset, hidden


# These two are five to ten times as fast as logaddexp and expit, on float32.
def _softplus(values: Floats) -> Floats:
    return values.clip(min=0) + np.log(1 + np.exp(-np.abs(values)))


def _sigmoid(values: Floats) -> Floats:
    return (1 + np.tanh(values / 2)) / 2


def _layers(parameters: Floats, width: int) -> list[Floats]:
    return np.split(parameters, np.cumsum([width * _HIDDEN, _HIDDEN, _HIDDEN, width]))
