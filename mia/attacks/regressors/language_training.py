"""Tune small language models to predict the distribution of a non-member's signal."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats, Ints
from mia.attacks.regressors.head import Head, levels_of
from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.runtime.devices import full_float32, prepare_device, seeded
from mia.runtime.seeds import derive_seed
from mia.training.base import Curves
from mia.training.language import loop, pretrained
from mia.training.language.classifier import Classifier
from mia.training.language.recipe import TuningRecipe
from mia.training.regression import SignalData

Weights = dict[str, Tensor]

_TEXTS_AT_ONCE = 32
_LAST_GAIN = 10  # the last layer starts at zero, and must move faster than the pretrained ones


class _Network(nn.Module):
    def __init__(self, recipe: TuningRecipe, head: Head) -> None:
        super().__init__()
        self.body = pretrained.model_of(recipe.name, "AutoModel", recipe.run_code).float()
        self.last = nn.Linear(self.body.config.hidden_size, head.n_outputs + head.n_classes)
        tokenizer = pretrained.tokenizer_of(recipe.name, run_code=recipe.run_code)
        self.reader, self.head = Classifier(self.body, tokenizer, recipe.max_tokens), head

    def forward(self, texts: list[list[int]], labels: Ints) -> Tensor:
        ids, present = self.reader.padded(texts)
        states = self.body(input_ids=ids, attention_mask=present).last_hidden_state
        pooled = (states * present[..., None]).sum(1) / present.sum(1, keepdim=True)
        last = self.last(_LAST_GAIN * functional.layer_norm(pooled, pooled.shape[1:]))
        return self.head.outputs(last.float(), torch.from_numpy(labels).to(ids.device, torch.int64))

    @torch.no_grad()
    def predict(self, records: Records) -> Floats:
        texts = self.reader.encoded(as_texts(records.features).strings)
        order = np.argsort(list(map(len, texts)), kind="stable")
        with pretrained.borrowed(self), full_float32():
            parts = [
                self([texts[row] for row in rows], records.labels[rows]).cpu()
                for rows in np.split(order, range(_TEXTS_AT_ONCE, len(order), _TEXTS_AT_ONCE))
            ]
        return torch.cat(parts).double().numpy()[np.argsort(order)]

    def copied_weights(self) -> Weights:
        return {name: weight.to("cpu", copy=True) for name, weight in self.state_dict().items()}


@dataclass(frozen=True, eq=False)
class Ensemble:
    recipe: TuningRecipe
    head: Head
    members: list[Weights]
    curves: Curves

    @classmethod
    def fit(cls, recipe: TuningRecipe, size: int, data: SignalData, seed: int) -> Self:
        head = Head.of(data)
        tuned = [_tuned(recipe, head, data, derive_seed(seed, each)) for each in range(size)]
        return cls(recipe, head, [weights for weights, _ in tuned], tuned[0][1])

    def predict(self, records: Records) -> Floats:
        with seeded(0):
            network, each = _Network(self.recipe, self.head), []
        for weights in self.members:
            network.to(prepare_device(self.recipe.hardware)).load_state_dict(weights)
            each.append(network.predict(records))
        if not self.head.normal:
            return np.mean(each, axis=0)
        means, log_spreads = np.transpose(each, (2, 0, 1))
        variance = np.exp(2 * log_spreads).mean(axis=0) + means.var(axis=0)  # of their mixture
        return np.column_stack([means.mean(axis=0), np.log(variance) / 2])

    def save(self, folder: Path) -> None:
        self.head.save(folder)
        for number, weights in enumerate(self.members):
            save_file(weights, folder / f"{number}.safetensors")

    @classmethod
    def load(cls, recipe: TuningRecipe, folder: Path) -> Self:
        members = [load_file(file) for file in sorted(folder.glob("*.safetensors"))]
        return cls(recipe, Head.load(folder), members, {})


def _tuned(recipe: TuningRecipe, head: Head, data: SignalData, seed: int) -> tuple[Weights, Curves]:
    with seeded(seed):
        network = _Network(recipe, head)
    nn.init.zeros_(network.last.weight)
    network.last.bias.data = head.marginal_bias(data)
    texts = network.reader.encoded(as_texts(data.train.features).strings)
    signal, losses, best = torch.from_numpy(data.train_signal).float(), list[float](), Weights()

    def learn(rows: Ints) -> Tensor:
        outputs = network([texts[row] for row in rows], data.train.labels[rows])
        loss = head.loss(outputs, *(x.to(outputs.device) for x in (signal[rows], levels_of(data))))
        loss.backward()
        return loss.detach()

    def validate() -> None:
        losses.append(data.validation_loss(network.predict(data.validation)))
        if losses[-1] == min(losses):
            best.update(network.copied_weights())

    validate()
    curves = loop.teach(loop.Lesson(recipe, network, len(texts), learn), seed, validate)
    return best, curves | {"validation_loss": losses[1:]}
