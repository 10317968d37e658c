"""An MLP that predicts the distribution of a non-member's signal."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.attacks.regressors.head import Head, levels_of
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.training.network import TrainedNetwork, label_tensor
from mia.training.recipe import NetworkRecipe
from mia.training.regression import Prune, SignalData, has_stalled
from mia.training.stack import MlpStack, initial_weights
from mia.training.stack_loop import StackTraining


@dataclass(frozen=True)
class SignalModel:
    network: TrainedNetwork
    head: Head

    @property
    def curves(self) -> dict[str, list[float]]:
        return self.network.curves

    def predict(self, records: Records) -> Floats:
        labels = label_tensor(records)
        last_layer = self.network.forward(self.head.inputs(self.network.encode(records), labels))
        return self.head.outputs(last_layer.double(), labels).numpy()

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        self.head.save(folder)

    @classmethod
    def load(cls, folder: Path, recipe: NetworkRecipe) -> Self:
        return cls(TrainedNetwork.load(folder, recipe), Head.load(folder))


class RegressorTraining(StackTraining):
    """Keeps the weights of the best epoch, and stops once it lies `patience` epochs back."""

    stack: MlpStack

    def __init__(
        self,
        stack: MlpStack,
        recipe: NetworkRecipe,
        patience: int,
        head: Head,
        encoder: Encoder,
        data: SignalData,
        prune: Prune | None,
    ) -> None:
        super().__init__(stack, recipe)
        self.head, self.data, self.patience, self.should_prune = head, data, patience, prune
        records = Records.concatenate([data.train, data.validation])
        self.labels = nn.Buffer(label_tensor(records), persistent=False)
        encoded = torch.from_numpy(encoder.transform(records.features))
        self.inputs = nn.Buffer(head.inputs(encoded, self.labels), persistent=False)
        self.signal = nn.Buffer(torch.tensor(data.train_signal).float(), persistent=False)
        self.fpr = nn.Buffer(levels_of(data), persistent=False)
        self.validation_losses: list[float] = []  # the first is from before training
        self._validate()

    def losses(self, rows: Tensor) -> Tensor:
        return self.head.loss(self._outputs(rows[0]), self.signal[rows[0]], self.fpr)[None]

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self._validate()
        pruned = self.should_prune and self.should_prune(self.validation_losses[-1])
        if pruned or has_stalled(self.validation_losses, self.patience):
            self.trainer.should_stop = True

    def _outputs(self, rows: Tensor | slice) -> Tensor:
        return self.head.outputs(self.stack(self.inputs[rows][None])[0], self.labels[rows])

    @torch.no_grad()
    def _validate(self) -> None:
        outputs = self._outputs(slice(len(self.data.train), None))
        loss = self.data.validation_loss(outputs.cpu().numpy())
        if loss < min(self.validation_losses, default=torch.inf):
            self.best_weights = self.stack.network(0)
        self.validation_losses.append(loss)


def train_regressor(
    recipe: NetworkRecipe, patience: int, data: SignalData, seed: int, prune: Prune | None = None
) -> SignalModel:
    head, encoder = Head.of(data), Encoder.fit(data.train.features)
    generator = torch.Generator().manual_seed(seed)
    widths = [encoder.width + head.n_classes, *recipe.hidden, head.n_outputs + head.n_classes]
    weights = initial_weights(widths, generator)
    last = len(recipe.hidden)
    weights[f"{last}.weight"].zero_()
    weights[f"{last}.bias"][0] = head.marginal_bias(data)

    stack = MlpStack([weights], recipe.activation)
    training = RegressorTraining(stack, recipe, patience, head, encoder, data, prune)
    training.run(len(data.train), [generator])
    curves = {
        "train_loss": [loss for [loss] in training.epoch_losses],
        "validation_loss": training.validation_losses[1:],
    }
    return SignalModel(TrainedNetwork(recipe, encoder, training.best_weights, curves), head)
