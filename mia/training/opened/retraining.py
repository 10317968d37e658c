"""Stand-ins for a network: its own trunk, under a last stage that is trained anew on half."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mia.arrays import Floats, Ints
from mia.data.records import Records
from mia.runtime import progress
from mia.runtime.devices import seeded
from mia.training.losses import LOSSES
from mia.training.open_network import as_outputs
from mia.training.opened.last_stage import LastStage
from mia.training.schedules import Schedule

_EPOCHS, _EPOCHS_IF_TUNED = 10, 3
_BATCH, _FEWEST_STEPS, _AT_ONCE = 128, 8, 256  # the steps are those of an epoch
_STEP = 0.35  # the learning rate, over the size of a fresh weight
_SCHEDULE = Schedule(
    optimizer="adamw",
    epochs=1,
    batch_size=_BATCH,
    learning_rate=1.0,
    weight_decay=0.05,
    decay="linear",
    warm_up=0.2,
)

Loss = Callable[[Tensor, int, Tensor], Tensor]  # from the outputs, a view's number and the rows


@dataclass(frozen=True, eq=False)
class Retraining:
    stage: LastStage
    records: Records
    features: list[Tensor]  # of each view
    answers: list[Tensor]  # the network's own
    trained: list[dict[str, Tensor]]  # the weights of the stage's parts

    @classmethod
    def of(cls, stage: LastStage, records: Records) -> "Retraining":
        network = stage.network
        features = [
            torch.cat([*map(stage.features, network.batches(records.viewed(view)))])
            for view in network.trained_views(records)
        ]
        trained = [copy.deepcopy(part.state_dict()) for part in stage.parts]
        return cls(stage, records, features, [_answers(stage, each) for each in features], trained)

    def restore(self) -> None:
        for part, state in zip(self.stage.parts, self.trained, strict=True):
            part.load_state_dict(state)

    @property
    def target(self) -> Floats:
        return as_outputs(torch.stack(self.answers).mean(0), self.records)

    def on_labels(self, rows: Ints, seed: int) -> Floats:
        """The outputs on all records, averaged over the views."""
        task, own = self.records.task, self.answers[0]
        labels = torch.from_numpy(self.records.labels).to(own.device)
        if not task.has_probabilities:
            return self._fit(rows, seed, lambda out, _, at: self._gap(out, labels[at].to(out)))
        known = max(own.shape[1], 2) - 1
        labels = labels.long().clamp(max=known) if task.has_classes else labels.to(own)
        return self._fit(rows, seed, lambda out, _, at: LOSSES[task.loss](out, labels[at]))

    def distilled(self, rows: Ints, seed: int) -> Floats:
        return self._fit(rows, seed, lambda out, view, at: self._gap(out, self.answers[view][at]))

    def _gap(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        gaps = outputs - wanted
        if self.records.task.has_classes and gaps.shape[1] > 1:
            gaps = gaps - gaps.mean(1, keepdim=True)
        elif not self.records.task.has_probabilities:
            gaps = gaps / self.answers[0].std(0).clamp(min=1e-12)
        return functional.mse_loss(gaps, torch.zeros_like(gaps))

    def _fit(self, rows: Ints, seed: int, loss: Loss) -> Floats:
        stage, size = self.stage, min(max(len(rows) // _FEWEST_STEPS, 2), _BATCH)
        epochs, per_epoch = epochs_for(stage), len(rows) // size
        with seeded(seed), torch.enable_grad(), stage.alone():
            weights = stage.restart()
            rate = _STEP * min(float(w.detach().std()) or 1 for w in weights if w.ndim > 1)
            optimizer = torch.optim.AdamW(weights, weight_decay=_SCHEDULE.weight_decay, fused=True)
            for part in stage.parts:
                part.training = True
            with progress.task("Training steps", epochs * per_epoch, announce=False) as advance:
                for epoch in range(epochs):
                    order = torch.from_numpy(rows)[torch.randperm(len(rows))]
                    view = epoch % len(self.features)
                    for step, at in enumerate(order.split(size)[:per_epoch], epoch * per_epoch):
                        factor = _SCHEDULE.rate(step, epochs * per_epoch)
                        optimizer.param_groups[0]["lr"] = rate * factor
                        optimizer.zero_grad()
                        loss(stage.forward(self.features[view][at]), view, at).backward()
                        optimizer.step()
                        advance(1)
            for part in stage.parts:
                part.training = False
        outputs = torch.stack([_answers(stage, each) for each in self.features]).mean(0)
        return np.nan_to_num(as_outputs(outputs, self.records))


def epochs_for(stage: LastStage) -> int:
    """A pretrained trunk's features are soon fitted."""
    return _EPOCHS_IF_TUNED if stage.network.starts else _EPOCHS


@torch.no_grad()
def _answers(stage: LastStage, features: Tensor) -> Tensor:
    with stage.alone():
        return torch.cat([*map(stage.forward, features.split(_AT_ONCE))])
