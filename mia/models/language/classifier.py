"""Tune a pretrained network to classify texts."""

import dataclasses
import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from mia.arrays import Floats, Ints
from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.models.language.recipe import TextTarget
from mia.models.language.weights import save_tuned, untuned, with_tuned
from mia.runtime.devices import prepare_device
from mia.training.base import BatchLoss, Curves
from mia.training.language import loop, pretrained
from mia.training.language.classifier import Classifier
from mia.training.weights import Traceable

_START = "start.json"


@dataclass(frozen=True, eq=False)
class TunedClassifier:
    recipe: TextTarget
    classifier: Classifier
    curves: Curves

    @classmethod
    def fit(
        cls,
        recipe: TextTarget,
        records: Records,
        seed: int,
        teach: loop.Teach | None,
        own_loss: BatchLoss | None = None,
    ) -> Self:
        recipe.check(records)
        own = _untuned(recipe, len(records.classes), seed)
        texts = own.encoded(as_texts(records.features).strings)

        def learn(rows: Ints) -> Tensor:
            logits = own.forward(*own.padded([texts[row] for row in rows]))
            labels = torch.from_numpy(records.labels[rows]).to(logits.device, torch.int64)
            (loss := (own_loss or functional.cross_entropy)(logits.float(), labels)).backward()
            return loss.detach()

        lesson = loop.Lesson(recipe, own.module, len(records), learn)
        return cls(recipe, own, (teach or loop.teach)(lesson, seed))

    @classmethod
    def load(cls, recipe: TextTarget, folder: Path) -> Self:
        own = _untuned(recipe, *json.loads((folder / _START).read_text()))
        with_tuned(own.module, folder)
        return cls(recipe, own, {})

    def save(self, folder: Path) -> None:
        config = self.classifier.module.config
        (folder / _START).write_text(json.dumps([config.num_labels, config.first_seed]))
        save_tuned(self.classifier.module, folder)

    def outputs(self, records: Records) -> Floats:
        self.classifier.module.to(prepare_device(self.recipe.hardware))
        return self.classifier.outputs(records)

    def opened(self) -> AbstractContextManager[Traceable]:
        own = self.classifier
        own.module.to(prepare_device(self.recipe.hardware))
        if self.recipe.lora_rank:
            return own.opened()
        start = _untuned(self.recipe, own.module.config.num_labels, own.module.config.first_seed)
        return dataclasses.replace(own, base=start.module.base_model).opened()


def _untuned(recipe: TextTarget, n_classes: int, seed: int) -> Classifier:
    tokenizer = pretrained.tokenizer_of(recipe.name, run_code=recipe.run_code)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    module = untuned(
        recipe,
        "AutoModelForSequenceClassification",
        seed,
        num_labels=n_classes,
        ignore_mismatched_sizes=True,
    )
    # LoRA leaves some new layers, such as a pooler, as that seed has drawn them.
    module.config.update({"pad_token_id": tokenizer.pad_token_id, "first_seed": seed})
    return Classifier(module, tokenizer, recipe.max_tokens)
