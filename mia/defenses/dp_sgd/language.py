"""DP-SGD for networks on text. The unit of privacy is the record, however many tokens it has."""

from typing import Any

import torch
from torch import Tensor, nn

from mia.defenses.dp_sgd.privacy import Privacy
from mia.defenses.dp_sgd.training import Course, PrivateTraining
from mia.runtime.devices import prepare_device
from mia.training.base import Curves
from mia.training.language.loop import Lesson


def teach_privately(privacy: Privacy, lesson: Lesson, seed: int) -> Curves:
    recipe = lesson.recipe
    course = Course(
        inputs=lambda rows: lesson.learn(rows.numpy()),
        labels=torch.empty(lesson.n_records),
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
        optimizer=lesson.optimizer,
        rate=recipe.rate,
    )
    training = _OneByOne(lesson.network, course, privacy, seed).train()
    training.run(prepare_device(recipe.hardware))
    return training.curves


class _OneByOne(PrivateTraining):
    """transformers' models branch on their inputs, which vmap cannot follow."""

    def _gradients(self, weights: dict[str, nn.Parameter], rows: Tensor) -> dict[str, Tensor]:
        found: dict[str, Any] = {
            name: w.new_zeros(len(rows), *w.shape) for name, w in weights.items()
        }
        for place, row in enumerate(rows):
            self._losses.append(self.course.inputs(row[None])[None])
            for name, weight in weights.items():
                if weight.grad is not None:
                    found[name][place], weight.grad = weight.grad, None
        return found
