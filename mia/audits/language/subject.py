"""What is audited: texts, with a language model or with its saved answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mia.adapters.hugging_face import Companions
from mia.arrays import Ints, Mask
from mia.audits.people import persons_of
from mia.audits.subject import Subject
from mia.data.io import saved_tokens
from mia.data.io.columns import find_columns
from mia.data.modalities.base import Features
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.data.text_records import TextColumns
from mia.errors import InputError
from mia.tasks.next_token import NextToken
from mia.tasks.tokens import Tokens
from mia.training.language.wording import Wording

if TYPE_CHECKING:
    from mia.training.language.model import LanguageModel


@dataclass(frozen=True, eq=False, kw_only=True)
class LanguageSubject(Subject):
    """The model is asked later, and only about the records that are audited."""

    filled: Ints  # the rows that have something to learn
    model: "LanguageModel | None" = None
    saved: Tokens | None = None
    pieces: Sequence[list[str]] = ()  # the saved tokens that are scored, as text
    retrain: "Callable[[Ints], Any] | None" = None  # on some rows

    @property
    def sizes(self) -> tuple[int, int]:
        kept = self.records.take(self.filled)
        is_member = self.is_member[self.filled][kept.people.first_rows]
        return int(is_member.sum()), int((~is_member).sum())


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How a table of texts becomes a subject."""

    model: Any
    companions: Companions
    wording: Wording
    columns: TextColumns = field(default_factory=TextColumns)
    logprobs: str | None = None
    base_logprobs: str | None = None

    def subject(
        self,
        tables: Mapping[str, pd.DataFrame],
        is_member: Mask,
        *,
        ids: pd.Series | None = None,
        groups: pd.DataFrame | None = None,
        person: pd.Series | None = None,
        retrain: Callable[[Ints], Any] | None = None,
    ) -> LanguageSubject:
        """`tables` are by their names for errors, and `is_member` for the rows of them all."""
        persons, n = persons_of(person, ids, is_member), len(is_member)
        own: dict[str, Any]
        if self.model is None:
            features, is_filled, own = self._saved(tables)
        else:
            from mia.adapters.hugging_face.opening import language_model

            features = Texts.of(
                text for each in tables.items() for text in self.columns.texts(*each[::-1])
            )
            is_filled = np.array([bool(text.answer.strip()) for text in features])
            own = {"model": language_model(self.model, self.companions, self.wording)}
        labels, names, task = NextToken().labelled(is_member)
        return LanguageSubject(
            Records(features, labels, np.arange(n), names, person=persons.codes, task=task),
            outputs=labels,
            is_member=is_member,
            has_labels=True,
            n_known_classes=1,
            ids=ids,
            groups=groups,
            n_shared_ids=persons.n_shared,
            filled=np.flatnonzero(is_filled),
            retrain=retrain,
            **own,
        )

    def _saved(self, tables: Mapping[str, pd.DataFrame]) -> tuple[Features, Mask, dict[str, Any]]:
        if self.companions.base is not None:
            raise InputError("Saved answers take the base's as base_logprobs, and not a model.")

        def answers(given: str | None, usual: Sequence[str]) -> list[saved_tokens.Answer]:
            found = []
            for where, table in tables.items():
                own = {str(name).casefold(): name for name in table}
                names = [given] if given else [own[name] for name in usual if name in own][:1]
                for name in find_columns(table, names, where):
                    found += saved_tokens.answers_in(
                        table[name], table.get(own.get("tokens")), where
                    )
            if found and len(found) != sum(map(len, tables.values())):
                raise InputError(f"Give {given or usual[0]} for both sets of records.")
            return found

        own = answers(self.logprobs, [*saved_tokens.COLUMN_NAMES, "text"])
        if not own:
            raise InputError("Give a model, or each record's saved answers under the key logprobs.")
        tokens = saved_tokens.tokens_of(own, answers(self.base_logprobs, ["base_logprobs"]))
        is_filled = np.array([np.isfinite(each.log_p).any() for each in own])
        if "token" not in tokens:
            return np.zeros((len(own), 0), np.float32), is_filled, {"saved": tokens}
        pieces = [
            [
                piece
                for piece, log_p in zip(each.pieces or (), each.log_p, strict=True)
                if log_p <= 1
            ]
            for each in own
        ]
        texts = Texts.of("".join(each.pieces or ()) for each in own)
        return texts, is_filled, {"saved": tokens, "pieces": pieces}
