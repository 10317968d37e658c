"""A tuned causal language model, with the base that it was tuned from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mia.arrays import Floats
from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.errors import InputError, MiaError
from mia.runtime.devices import full_float32
from mia.tasks.tokens import Tokens
from mia.training.language.changes import Changes, changes_of, holds_its_base
from mia.training.language.network import Network
from mia.training.language.pretrained import borrowed
from mia.training.language.reading import read
from mia.training.language.tracing import TracedLm
from mia.training.language.wording import Encoded, Wording, encoded


@dataclass(frozen=True, eq=False)
class LanguageModel:
    module: Any
    base: Any  # None if it is unknown, or is the module without its adapter
    tokenizer: Any
    wording: Wording

    @property
    def has_base(self) -> bool:
        return self._networks[1] is not None

    def outputs(self, records: Records) -> Floats:
        tokens = self.tokens(records, beside_base=False)
        return tokens.mean(tokens["log_p"])[:, None]

    def tokens(self, records: Records, beside_base: bool) -> Tokens:
        own, base = self._networks
        with self._ready():
            values = read(self.encoded(records), self.window, own, base if beside_base else None)
        if not np.isfinite(values).all():
            raise MiaError(
                "The language model gave log-probabilities that are not finite. If its training "
                "diverged, lower its learning rate. If it is in float16, load it in float32."
            )
        return Tokens(values)

    def encoded(self, records: Records) -> list[Encoded]:
        found = list(encoded(as_texts(records.features), self.tokenizer, self.wording))
        if (last := max(each.ids.max() for each in found)) >= (known := self._networks[0].n_tokens):
            raise InputError(
                f"The tokenizer does not match the model: it gives the token {last:,}, and the "
                f"model knows {known:,}. Give the tokenizer that the model was trained with."
            )
        return found

    @property
    def window(self) -> int:
        return min(self.wording.window, *(each.longest for each in self._networks if each))

    @cached_property
    def changes(self) -> Changes:
        return changes_of(self.module, self.base)

    @contextmanager
    def opened(self) -> Iterator[TracedLm]:
        with self._ready():
            yield TracedLm(self.module, self.changes, self.encoded, self.window)

    @cached_property
    def _networks(self) -> tuple[Network, Network | None]:
        own = Network(self.module)
        if self.base is not None:
            return own, Network(self.base)
        is_beneath = has_adapter(self.module) and holds_its_base(self.module)
        return own, Network(self.module, self._without_adapter) if is_beneath else None

    @contextmanager
    def _without_adapter(self) -> Iterator[None]:
        if hasattr(self.module, "disable_adapter"):
            with self.module.disable_adapter():
                yield
            return
        self.module.disable_adapters()  # one that transformers has loaded
        try:
            yield
        finally:
            self.module.enable_adapters()

    @contextmanager
    def _ready(self) -> Iterator[None]:
        with borrowed(*(each.module for each in self._networks if each)), full_float32():
            yield


def has_adapter(module: Any) -> bool:
    """PEFT leaves its config on a model that it has merged an adapter into."""
    is_wrapped = hasattr(module, "disable_adapter")
    return is_wrapped or any(hasattr(layer, "base_layer") for layer in module.modules())


@torch.no_grad()
def check_causal(module: Any) -> None:
    """A model that looks ahead would be graded on tokens that it has been shown."""
    if any(getattr(layer, "merged", False) for layer in module.modules()):
        raise InputError("The adapter is merged into the model. Call unmerge_adapter() first.")
    looks_ahead = module.config.is_encoder_decoder
    if not looks_ahead:
        network = Network(module)
        with borrowed(module):
            ids = torch.tensor([[1, 2, 1], [1, 2, 0]], device=network.device)
            first, second = network.hidden(ids)[:, :2].float()
        looks_ahead = (first - second).abs().max() > 1e-4 * first.abs().max()
    if looks_ahead:
        raise InputError(
            f"This {type(module).__name__} is no causal language model. Compute a score for each "
            "record, such as its loss, and audit that with mia.audit_scores or --score."
        )
