"""The end of a network that predicts the distribution of a non-member's signal."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mia.stats.pinball import pinball_loss
from mia.training.families import Normal
from mia.training.regression import SignalData

_MIN_GAP = 1e-3  # in standard deviations of the signal
_MAX_LOG_SPREAD = 7.0
_FILE = "head.json"


@dataclass(frozen=True)
class Head:
    """From the network's last layer to the family's outputs, in the units of the signal.

    With the label, the last layer has one more unit per class, and the record's own is added
    to its location. A signal is mostly the logit of the label, a function of x that differs
    by class, and a network learns that poorly from a one-hot input alone.
    """

    normal: bool
    n_outputs: int
    n_classes: int  # 0 without the label
    centre: float
    scale: float

    @classmethod
    def of(cls, data: SignalData) -> "Head":
        return cls(
            normal=isinstance(data.family, Normal),
            n_outputs=2 if isinstance(data.family, Normal) else data.family.n_levels,
            n_classes=len(data.train.classes) if data.use_label else 0,
            centre=float(data.train_signal.mean()),
            scale=float(data.train_signal.std()) or 1.0,
        )

    def marginal_bias(self, data: SignalData) -> Tensor:
        """With it and zero weights, the last layer predicts the marginal distribution.

        From that start, early stopping cannot end up worse than the marginal attack.
        """
        bias = torch.zeros(self.n_outputs + self.n_classes)
        if not isinstance(data.family, Normal):
            quantiles = np.quantile(data.train_signal, 1 - data.family.fpr)
            quantiles = (quantiles - self.centre) / self.scale
            gaps = np.diff(quantiles).clip(min=_MIN_GAP)
            bias[: self.n_outputs] = torch.tensor(np.r_[quantiles[0], np.log(np.expm1(gaps))])
        return bias

    def inputs(self, encoded: Tensor, labels: Tensor) -> Tensor:
        if not self.n_classes:
            return encoded
        return torch.cat([encoded, functional.one_hot(labels, self.n_classes)], dim=1)

    def outputs(self, last_layer: Tensor, labels: Tensor) -> Tensor:
        location, shape = last_layer[:, :1], last_layer[:, 1 : self.n_outputs]
        if self.n_classes:
            location = location + last_layer.gather(1, self.n_outputs + labels[:, None])
        if self.normal:
            log_spread = shape.clamp(-_MAX_LOG_SPREAD, _MAX_LOG_SPREAD) + np.log(self.scale)
            return torch.cat([self.centre + self.scale * location, log_spread], dim=1)
        # Each threshold is the one before plus a positive gap, so they cannot cross.
        steps = torch.cat([location, functional.softplus(shape)], dim=1)
        return self.centre + self.scale * steps.cumsum(1)

    def loss(self, outputs: Tensor, signal: Tensor, fpr: Tensor) -> Tensor:
        if not self.normal:
            return pinball_loss(outputs, signal, fpr).mean()
        mean, log_spread = outputs.unbind(1)
        return (log_spread + (signal - mean) ** 2 * torch.exp(-2 * log_spread) / 2).mean()

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(vars(self)))

    @classmethod
    def load(cls, folder: Path) -> "Head":
        return cls(**json.loads((folder / _FILE).read_text()))


def levels_of(data: SignalData) -> Tensor:
    return torch.tensor([] if isinstance(data.family, Normal) else data.family.fpr).float()
