"""A model of transformers that gives a few logits for a whole text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mia.arrays import Floats
from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime.devices import full_float32
from mia.training.language.pretrained import borrowed

_TOKENS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Classifier:
    module: Any
    tokenizer: Any
    max_tokens: int | None = None  # None: as many as it takes
    classes: list[str] | None = None

    def outputs(self, records: Records) -> Floats:
        return self.logits_of(as_texts(records.features).strings)

    @torch.no_grad()
    def logits_of(self, strings: Sequence[str]) -> Floats:
        """Texts of equal length go together, so that there is no padding."""
        rows, parts = self.encoded(strings), []
        order = sorted(range(len(rows)), key=lambda row: (len(rows[row]), rows[row]))
        with borrowed(self.module), full_float32():
            for length, alike in groupby((rows[row] for row in order), len):
                # Without a padding token, a decoder takes one text at a time.
                is_alone = self.module.config.get_text_config().pad_token_id is None
                size = 1 if is_alone else max(_TOKENS_AT_ONCE // length, 1)
                parts += [self.forward(ids).cpu() for ids in torch.tensor([*alike]).split(size)]
        return torch.cat(parts).double().numpy()[np.argsort(order)]

    def encoded(self, strings: Sequence[str]) -> list[list[int]]:
        positions = getattr(self.module.config, "max_position_embeddings", None)
        limits = self.max_tokens, self.tokenizer.model_max_length, positions, _TOKENS_AT_ONCE * 8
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

    def forward(self, ids: Tensor, present: Tensor | None = None) -> Tensor:
        present, device = torch.ones_like(ids) if present is None else present, self.module.device
        return self.module(input_ids=ids.to(device), attention_mask=present.to(device)).logits
