"""MemGuard's phase I for many queries at once.

For sorted logits z it minimises, along the normalised gradient,

    |h(softmax(z'))| + 10 relu(max_{j > 0} z'_j - z'_0) + c3 |softmax(z') - softmax(z)|_1

until the classifier's logit h changes sign with the label unchanged. After each success it starts
again with ten times c3, and it keeps the last success.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mia.arrays import Floats
from mia.data.records import Records
from mia.models.mlp_training import MlpModel
from mia.runtime import progress
from mia.runtime.devices import prepare_device
from mia.training.base import Curves

STEP, MAX_STEPS, LABEL_WEIGHT = 0.1, 300, 10.0
FIRST_C3, ROUNDS = 0.1, 7  # up to 1e5
# The search amplifies rounding, and a product's rounding depends on its batch. In float64, with
# each step rounded to this grid, that difference is gone before it can grow.
GRID = 2.0**-20
_STEPS_PER_MARK = 8
_LOGITS_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 21}

Layers = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class NoiseSearch:
    classifier: MlpModel

    @property
    def curves(self) -> Curves:
        return self.classifier.curves

    def save(self, folder: Path) -> None:
        self.classifier.save(folder)

    def layers(self, device: torch.device) -> Layers:
        weights = {k: v.to(device, torch.float64) for k, v in self.classifier.weights.items()}
        return [(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in range(len(weights) // 2)]

    @torch.inference_mode()
    def predict(self, records: Records) -> Floats:
        """The features are sorted logits. They come back as they are where no noise helps."""
        device = prepare_device(self.classifier.recipe.hardware)
        layers, found = self.layers(device), []
        logits = torch.tensor(records.features, dtype=torch.float64)
        with progress.task(
            "Searching for MemGuard's noise", len(logits), announce=False
        ) as advance:
            for block in logits.split(
                max(_LOGITS_AT_ONCE[device.type] // max(logits.shape[1], 32), 1)
            ):
                found.append(_search(layers, block.to(device)).cpu())
                advance(len(block))
        return torch.cat(found).numpy()


def _search(layers: Layers, logits: Tensor) -> Tensor:
    """Each row goes through its rounds at its own pace, and leaves the batch when it is done."""
    best, z, plain = logits.clone(), logits, logits.softmax(1)
    first_h = _forward(layers, plain)[0]
    best_h, side = first_h.clone(), first_h.sign()
    rows = torch.arange(len(z), device=z.device)
    noise, steps, rounds = torch.zeros_like(z), torch.zeros_like(rows), torch.zeros_like(rows)
    slopes, marked = _Slopes(layers, logits), torch.zeros_like(z)
    while len(rows):
        moved = z + noise
        noisy = moved.softmax(1)
        h, activations = _forward(layers, noisy)
        runner_up, rival = moved[:, 1:].max(1)
        lead = moved[:, 0] - runner_up
        won = (h * side <= 0) & (lead > 0) & (steps > 0)
        best[rows[won]], best_h[rows[won]] = moved[won], h[won]

        c3 = FIRST_C3 * 10.0 ** rounds.double()
        slope = h.sign()[:, None] * slopes.at(rows, activations)
        slope += c3[:, None] * (noisy - plain).sign()
        slope = slope - slope[:, :1]  # changes nothing, but spares a cancellation where p_0 is 1
        gradient = noisy * (slope - (noisy * slope).sum(1, keepdim=True))
        push = LABEL_WEIGHT * (lead < 0).double()[:, None]
        gradient[:, :1] -= push
        gradient.scatter_add_(1, rival[:, None] + 1, push)
        largest = gradient.abs().amax(1, keepdim=True)
        gradient /= largest  # or the squares of a saturated softmax's gradient would underflow
        step = STEP * gradient / gradient.norm(dim=1, keepdim=True)

        # Back at an earlier point it would circle to its last step. With two classes most do.
        circles = (steps > 1) & (noise == marked).all(1)
        marked = torch.where((steps % _STEPS_PER_MARK == 1)[:, None], noise, marked)
        has_hope = (steps < MAX_STEPS) & (largest[:, 0] > 0) & ~circles
        goes_on = torch.where(won, rounds + 1 < ROUNDS, has_hope)
        noise = torch.where(won[:, None], 0, noise - (step / GRID).round() * GRID)
        steps, rounds = torch.where(won, 0, steps + 1), rounds + won
        if not goes_on.all():
            kept = goes_on.nonzero()[:, 0]
            state = rows, z, plain, side, noise, marked, steps, rounds
            rows, z, plain, side, noise, marked, steps, rounds = (each[kept] for each in state)
    # Phase II adds no noise that leaves the classifier as sure as it was.
    return torch.where((best_h.abs() < first_h.abs())[:, None], best, logits)


def _forward(layers: Layers, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
    activations = []
    for weight, bias in layers[:-1]:
        inputs = torch.addmm(bias, inputs, weight).relu_()
        activations.append(inputs)
    return torch.addmm(layers[-1][1], inputs, layers[-1][0])[:, 0], activations


class _Slopes:
    """The gradient of h in the probabilities.

    It depends only on which units are active, and a search swings between a few such patterns.
    So each row remembers its latest gradients under a hash of their pattern.
    """

    _SLOTS = 32

    def __init__(self, layers: Layers, logits: Tensor) -> None:
        self._layers, generator = layers, torch.Generator().manual_seed(0)
        # Their sums are exact in float64, for up to 8,192 units.
        self._tags = [
            torch.randint(1 << 40, (bias.shape[1],), generator=generator).to(logits)
            for _, bias in layers[:-1]
        ]
        self._hashes = logits.new_full((len(logits) * self._SLOTS,), -1)
        self._slopes = logits.new_empty(len(logits) * self._SLOTS, logits.shape[1])

    def at(self, rows: Tensor, activations: list[Tensor]) -> Tensor:
        patterns = [units.sign_() for units in activations]
        hashes = sum(map(torch.mv, patterns, self._tags), self._hashes.new_zeros(len(rows)))
        slots = rows * self._SLOTS + hashes.long() % self._SLOTS
        if len(new := (self._hashes[slots] != hashes).nonzero()[:, 0]):
            slope = self._layers[-1][0].T
            for (weight, _), active in zip(self._layers[-2::-1], patterns[::-1], strict=True):
                slope = active.index_select(0, new).mul_(slope) @ weight.T
            self._hashes[slots[new]], self._slopes[slots[new]] = hashes[new], slope
        return self._slopes.index_select(0, slots)
