"""A model of transformers that gives a few logits for a whole text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, func
from torch.nn.utils.rnn import pad_sequence

from mia.arrays import Floats, Ints
from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime.devices import full_float32
from mia.training.language.changes import Changes, changes_of
from mia.training.language.pretrained import borrowed
from mia.training.language.tracing import Traced
from mia.training.open_network import slope_of
from mia.training.taps import tapped
from mia.training.weights import Trace

_TOKENS_AT_ONCE, _LONGEST = 1024, 32_768


@dataclass(frozen=True, eq=False)
class Classifier:
    module: Any
    tokenizer: Any
    max_tokens: int | None = None  # None: as many as it takes
    classes: list[str] | None = None
    base: Any = None  # the body that it was tuned from, unless that lies beneath an adapter

    @cached_property
    def changes(self) -> Changes:
        return changes_of(self.module, self.base, body_of(self.module))

    @contextmanager
    def opened(self) -> Iterator["TracedClassifier"]:
        with borrowed(self.module), full_float32():
            yield TracedClassifier(self.module, self.changes, self)

    def outputs(self, records: Records) -> Floats:
        return self.logits_of(as_texts(records.features).strings)

    @torch.no_grad()
    def logits_of(self, strings: Sequence[str]) -> Floats:
        with borrowed(self.module), full_float32():
            rows, logits = zip(
                *((own, self.forward(ids).cpu()) for own, ids in self.batches(strings)), strict=True
            )
        return torch.cat(logits).double().numpy()[np.argsort(np.concatenate(rows))]

    def batches(self, strings: Sequence[str]) -> Iterator[tuple[Ints, Tensor]]:
        """Places and ids. Texts of equal length go together, so that there is no padding."""
        texts = self.encoded(strings)
        order = sorted(range(len(texts)), key=lambda row: (len(texts[row]), texts[row]))
        # Without a padding token, a decoder takes one text at a time.
        is_alone = self.module.config.get_text_config().pad_token_id is None
        for length, alike in groupby(order, lambda row: len(texts[row])):
            for rows in batched(alike, 1 if is_alone else max(_TOKENS_AT_ONCE // length, 1)):
                yield (
                    np.array(rows),
                    torch.tensor([texts[row] for row in rows]).to(self.module.device),
                )

    def encoded(self, strings: Sequence[str]) -> list[list[int]]:
        positions = getattr(self.module.config, "max_position_embeddings", None)
        limits = self.max_tokens, self.tokenizer.model_max_length, positions, _LONGEST
        found = self.tokenizer(
            ["" if each is None else str(each) for each in strings],
            truncation=True,
            max_length=min(filter(None, limits)),
        )
        rows = [ids or [self.tokenizer.eos_token_id or 0] for ids in found["input_ids"]]
        if max(map(max, rows)) >= len(self.module.get_input_embeddings().weight):
            raise InputError(
                "The tokenizer does not match the model, which knows fewer tokens. Give the one "
                "that the model was trained with."
            )
        return rows

    def padded(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """The ids, and which of them are no padding."""
        ids = pad_sequence([*map(torch.tensor, rows)], True, self.tokenizer.pad_token_id or 0)
        present = pad_sequence([torch.ones(len(row), dtype=torch.int64) for row in rows], True)
        return ids.to(self.module.device), present.to(self.module.device)

    def forward(
        self, ids: Tensor, present: Tensor | None = None, weights: dict[str, Tensor] | None = None
    ) -> Tensor:
        inputs = {
            "input_ids": ids,
            "attention_mask": torch.ones_like(ids) if present is None else present,
        }
        if weights is None:
            return self.module(**inputs).logits
        return func.functional_call(self.module, weights, kwargs=inputs).logits


@dataclass(frozen=True, eq=False)
class TracedClassifier(Traced):
    classifier: Classifier

    def _lengths(self, records: Records) -> list[int]:
        return list(map(len, self.classifier.encoded(as_texts(records.features).strings)))

    def _traces(self, records: Records, watched: dict[str, Any]) -> Iterator[Trace]:
        for rows, ids in self.classifier.batches(as_texts(records.features).strings):
            with torch.enable_grad(), tapped(watched) as taps:
                logits = self.classifier.forward(ids, weights=self._midway)
            found = taps.slopes(logits, slope_of(logits, records.take(rows)))
            yield self._trace(rows, ids, torch.ones_like(ids, dtype=torch.bool), found)


def body_of(module: Any) -> Any:
    """Without the layers that classify."""
    return (module.get_base_model() if hasattr(module, "get_base_model") else module).base_model
