"""DP-SGD for MLPs, whose records' gradients are clipped without ever being formed."""

from typing import Any

import numpy as np
import torch
from opacus.optimizers import DPOptimizerFastGradientClipping
from torch import Tensor
from torch.nn import functional

from mia.data.records import Records
from mia.defenses.dp_sgd.privacy import Privacy
from mia.defenses.dp_sgd.training import Course, PrivateTraining
from mia.models.mlp import Mlp
from mia.models.mlp_training import MlpModel, encoder_for, untrained
from mia.runtime.devices import prepare_device
from mia.training.losses import padded_logits
from mia.training.network import label_tensor
from mia.training.stack import MlpStack
from mia.training.stack_loop import optimizer_of


class PrivateMlpTraining(PrivateTraining):
    """A layer's gradient is its input times its slope, so its length is the product of theirs."""

    network: MlpStack
    optimizer_kind = DPOptimizerFastGradientClipping  # it takes the clipped sum

    def _step(self, optimizer: Any, rows: Tensor) -> None:
        layers = list(zip(self.network.weights, self.network.biases, strict=True))
        inputs, outputs = [self.course.inputs(rows)[:, 0]], list[Tensor]()
        for weight, bias in layers:
            if outputs:
                inputs.append(self.network.activation(outputs[-1].clone()))
            outputs.append(torch.addmm(bias[0], inputs[-1], weight[0]))
        labels = self.course.labels[rows].to(self.device)
        losses = functional.cross_entropy(padded_logits(outputs[-1]), labels, reduction="none")
        slopes = torch.autograd.grad(losses.sum(), outputs)
        with torch.no_grad():
            pairs = list(zip(inputs, slopes, strict=True))
            squares = [(own.square().sum(1) + 1) * slope.square().sum(1) for own, slope in pairs]
            lengths = torch.stack(squares).sum(0).sqrt()
            factors = (self.privacy.max_grad_norm / (lengths + 1e-6)).clamp(max=1)[:, None]
            for (weight, bias), (own, slope) in zip(layers, pairs, strict=True):
                weight.grad = (own.T @ (clipped := factors * slope))[None]
                bias.grad = clipped.sum(0)[None, None]
        self._losses += [losses.detach()] * bool(len(rows))
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)


def train_private_mlp(
    recipe: Mlp, privacy: Privacy, records: Records, reference: Records, seed: int
) -> MlpModel:
    device, encoder = prepare_device(recipe.hardware), encoder_for(recipe, reference)
    weights = untrained(recipe, encoder, records, torch.Generator().manual_seed(seed))
    stack = MlpStack([weights], recipe.activation)
    encoded = torch.from_numpy(encoder.transform(records.features)[:, np.newaxis]).to(device)
    course = Course(
        inputs=lambda rows: encoded[rows],
        labels=label_tensor(records),
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
        optimizer=lambda: optimizer_of(recipe, stack),
        rate=lambda step, steps: recipe.rate(step // steps),
    )
    training = PrivateMlpTraining(stack, course, privacy, seed)
    training.run(device)
    return MlpModel(recipe, encoder, stack.network(0), training.curves)
