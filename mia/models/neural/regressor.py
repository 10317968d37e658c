"""An MLP that predicts the distribution of a non-member's signal."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats
from mia.data.records import Records
from mia.models.encoding import Encoder
from mia.models.families import Normal
from mia.models.neural.network import TrainedNetwork
from mia.models.neural.stack import MlpStack, initial_weights
from mia.models.neural.training import StackTraining
from mia.models.regression import RegressionTask
from mia.stats.pinball import pinball_loss

if TYPE_CHECKING:
    from mia.models.mlp import MlpRegressor, _Network

_MIN_GAP = 1e-3  # in standard deviations of the signal
_MAX_LOG_SPREAD = 7.0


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


@dataclass(frozen=True)
class SignalModel:
    network: TrainedNetwork
    head: Head

    @property
    def curves(self) -> dict[str, list[float]]:
        return self.network.curves

    def predict(self, records: Records) -> Floats:
        labels = _labels(records)
        last_layer = self.network.forward(self.head.inputs(self.network.encode(records), labels))
        return self.head.outputs(last_layer.double(), labels).numpy()

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        (folder / "head.json").write_text(json.dumps(vars(self.head)))

    @classmethod
    def load(cls, folder: Path, recipe: "_Network") -> Self:
        head = Head(**json.loads((folder / "head.json").read_text()))
        return cls(TrainedNetwork.load(folder, recipe), head)


class RegressorTraining(StackTraining):
    """Keeps the weights of the best epoch, and stops once it lies `patience` epochs back."""

    def __init__(
        self,
        stack: MlpStack,
        recipe: "MlpRegressor",
        head: Head,
        encoder: Encoder,
        task: RegressionTask,
    ) -> None:
        super().__init__(stack, recipe)
        self.head, self.task, self.patience = head, task, recipe.patience
        records = Records.concatenate([task.train, task.validation])
        self.labels = nn.Buffer(_labels(records), persistent=False)
        encoded = torch.from_numpy(encoder.transform(records.features))
        self.inputs = nn.Buffer(head.inputs(encoded, self.labels), persistent=False)
        self.signal = nn.Buffer(torch.tensor(task.train_signal).float(), persistent=False)
        fpr = np.empty(0) if isinstance(task.family, Normal) else task.family.fpr
        self.fpr = nn.Buffer(torch.tensor(fpr).float(), persistent=False)
        self.validation_losses: list[float] = []  # the first is from before training
        self._validate()

    def losses(self, rows: Tensor) -> Tensor:
        outputs, signal = self._outputs(rows[0]), self.signal[rows[0]]
        if self.head.normal:
            mean, log_spread = outputs.unbind(1)
            loss = log_spread + (signal - mean) ** 2 * torch.exp(-2 * log_spread) / 2
        else:
            loss = pinball_loss(outputs, signal, self.fpr)
        return loss.mean()[None]

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self._validate()
        if len(self.epoch_losses) - np.nanargmin(self.validation_losses) >= self.patience:
            self.trainer.should_stop = True

    def _outputs(self, rows: Tensor | slice) -> Tensor:
        return self.head.outputs(self.stack(self.inputs[rows][None])[0], self.labels[rows])

    @torch.no_grad()
    def _validate(self) -> None:
        outputs = self._outputs(slice(len(self.task.train), None))
        loss = self.task.validation_loss(outputs.cpu().numpy())
        if loss < min(self.validation_losses, default=np.inf):
            self.best_weights = self.stack.network(0)
        self.validation_losses.append(loss)


def train_regressor(recipe: "MlpRegressor", task: RegressionTask, seed: int) -> SignalModel:
    signal = task.train_signal
    head = Head(
        normal=isinstance(task.family, Normal),
        n_outputs=2 if isinstance(task.family, Normal) else task.family.n_levels,
        n_classes=len(task.train.classes) if task.use_label else 0,
        centre=float(signal.mean()),
        scale=float(signal.std()) or 1.0,
    )
    encoder = Encoder.fit(task.train.features)
    generator = torch.Generator().manual_seed(seed)
    widths = [encoder.width + head.n_classes, *recipe.hidden, head.n_outputs + head.n_classes]
    weights = initial_weights(widths, generator)

    # Start from the marginal distribution, so that early stopping cannot end up worse than it.
    last = len(recipe.hidden)
    weights[f"{last}.weight"].zero_()
    bias = weights[f"{last}.bias"].zero_()
    if not isinstance(task.family, Normal):
        quantiles = (np.quantile(signal, 1 - task.family.fpr) - head.centre) / head.scale
        gaps = np.diff(quantiles).clip(min=_MIN_GAP)
        bias[0, : head.n_outputs] = torch.tensor(np.r_[quantiles[0], np.log(np.expm1(gaps))])

    training = RegressorTraining(
        MlpStack([weights], recipe.activation), recipe, head, encoder, task
    )
    training.run(len(task.train), [generator])
    curves = {
        "train_loss": [loss for [loss] in training.epoch_losses],
        "validation_loss": training.validation_losses[1:],
    }
    return SignalModel(TrainedNetwork(recipe, encoder, training.best_weights, curves), head)


def _labels(records: Records) -> Tensor:
    return torch.from_numpy(records.labels.astype(np.int64))
