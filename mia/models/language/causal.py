"""Tune a causal language model, and read it beside its base."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from mia.arrays import Floats, Ints
from mia.data.records import Records
from mia.models.language.recipe import CausalSettings
from mia.models.language.weights import save_tuned, untuned, with_tuned
from mia.runtime.devices import prepare_device
from mia.tasks.tokens import Tokens
from mia.training.base import Curves
from mia.training.language import loop, pretrained
from mia.training.language.batches import batches_of
from mia.training.language.model import LanguageModel, check_causal
from mia.training.language.network import Network, loss_slope
from mia.training.weights import Traceable

_HEAD: pretrained.Head = "AutoModelForCausalLM"


@dataclass(frozen=True, eq=False)
class TunedLm:
    recipe: CausalSettings
    module: Any
    curves: Curves

    @classmethod
    def fit(
        cls, recipe: CausalSettings, records: Records, seed: int, teach: loop.Teach | None
    ) -> Self:
        recipe.check(records)
        model = cls(recipe, untuned(recipe, _HEAD, seed), {})
        check_causal(model.module)
        texts, window, network = (
            model._alone.encoded(records),
            model._alone.window,
            Network(model.module),
        )

        def learn(rows: Ints) -> Tensor:
            batches = list(batches_of([texts[row] for row in rows], window, network.device, True))
            scale, losses = -1 / sum(len(batch.targets) for batch in batches), []
            for batch in batches:
                hidden = network.hidden(batch.inputs)[batch.scored]
                log_p, slope = loss_slope(network, hidden, batch.targets, scale)
                hidden.backward(slope)
                losses.append(scale * log_p.sum())
            return sum(losses[1:], losses[0])

        lesson = loop.Lesson(recipe, model.module, len(records), learn)
        return cls(recipe, model.module, (teach or loop.teach)(lesson, seed))

    @classmethod
    def load(cls, recipe: CausalSettings, folder: Path) -> Self:
        return cls(recipe, with_tuned(untuned(recipe, _HEAD, 0), folder), {})

    def save(self, folder: Path) -> None:
        save_tuned(self.module, folder)

    def outputs(self, records: Records) -> Floats:
        return self._alone.outputs(records)

    def tokens(self, records: Records, beside_base: bool) -> Tokens:
        return (self._paired if beside_base else self._alone).tokens(records, beside_base)

    def opened(self) -> AbstractContextManager[Traceable]:
        return self._paired.opened()

    @cached_property
    def _alone(self) -> LanguageModel:
        recipe = self.recipe
        tokenizer = pretrained.tokenizer_of(recipe.name, run_code=recipe.run_code)
        module = self.module.to(prepare_device(recipe.hardware))
        return LanguageModel(module, None, tokenizer, recipe.wording)

    @cached_property
    def _paired(self) -> LanguageModel:
        if self.recipe.lora_rank:
            return self._alone
        own, base = self._alone, untuned(self.recipe, _HEAD, 0)
        return LanguageModel(own.module, base.to(own.module.device), own.tokenizer, own.wording)
