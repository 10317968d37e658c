"""Texts as records: plain, a prompt with its answer, or a chat."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from mia.arrays import Ints

NOT_FOR_TEXT = (
    "Texts need networks for text, as in target=causal_lm or target=text_classifier, with "
    "regressor=language_model."
)


class Turn(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Text:
    kind: Literal["plain", "pair", "chat"]
    turns: tuple[Turn, ...]  # what a model is to learn has the role "assistant"

    @classmethod
    def plain(cls, content: str) -> "Text":
        return cls("plain", (Turn("assistant", content),))

    @classmethod
    def pair(cls, prompt: str, answer: str) -> "Text":
        return cls("pair", (Turn("user", prompt), Turn("assistant", answer)))

    @property
    def whole(self) -> str:
        return "\n".join(turn.content for turn in self.turns)

    @property
    def answer(self) -> str:
        return "\n".join(content for role, content in self.turns if role == "assistant")

    @cached_property
    def hash(self) -> int:
        """The same in every process."""
        content = ascii([self.kind, *map(tuple, self.turns)]).encode()
        return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


@dataclass(frozen=True, eq=False)
class Texts:
    items: np.ndarray  # of Text
    # A dataset's other columns, for `person` and `groups`. No part that is taken keeps them.
    columns: pd.DataFrame | None = None

    @classmethod
    def of(cls, texts: Iterable[Text | str], columns: pd.DataFrame | None = None) -> "Texts":
        items = (Text.plain(text) if isinstance(text, str) else text for text in texts)
        return cls(np.fromiter(items, object), columns)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Text]:
        return iter(self.items)

    def __getitem__(self, rows: Ints | slice) -> "Texts":
        return Texts(self.items[rows])

    @property
    def strings(self) -> list[str]:
        return [text.whole for text in self]

    @property
    def hashes(self) -> Ints:
        return np.array([text.hash for text in self], np.int64)
