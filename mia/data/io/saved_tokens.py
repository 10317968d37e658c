"""Log-probabilities of tokens, as APIs return them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mia.arrays import Floats
from mia.errors import InputError
from mia.tasks.tokens import COLUMNS, N_CONTEXT, Column, Tokens, context_of

COLUMN_NAMES = ("logprobs", "token_logprobs", "choices")
_FLOOR = -100.0  # APIs give -9999 for a token that they did not rank


class Answer(NamedTuple):
    log_p: Floats  # NaN where a token was not predicted, as the first is not
    pieces: list[str] | None


def answers_in(column: pd.Series, pieces: pd.Series | None, where: object) -> list[Answer]:
    found = []
    for row, value in enumerate(column):
        try:
            own = _answer(value)
            if pieces is not None and own.pieces is None:
                own = own._replace(pieces=list(map(str, _parsed(pieces.iloc[row]))))
            is_sound = own.log_p.ndim == 1 and len(own.pieces or own.log_p) == len(own.log_p)
        except (TypeError, LookupError, ValueError):
            is_sound = False
        if not is_sound or (own.log_p > 1e-3).any():
            raise InputError(
                f"Record {row + 1:,} of {where} has no log-probabilities in '{column.name}'. Give "
                "a list with a number of at most 0 for each token, or an API's `logprobs` object."
            )
        found.append(own)
    return found


def _parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _answer(value: Any) -> Answer:
    value = _parsed(value)
    if isinstance(value, Mapping):
        if value.get("token_logprobs") is not None:
            pieces = value.get("tokens")
            return _answer(value["token_logprobs"])._replace(
                pieces=None if pieces is None else list(pieces)
            )
        inner = [value[key] for key in ("choices", "logprobs", "content") if key in value]
        return _answer(inner[0])
    if not len(value) or not isinstance(value[0], Mapping):
        return Answer(np.array(value, np.float64), None)
    if "logprob" not in value[0]:  # the choices of a response
        return _answer(value[0])
    return Answer(
        np.array([each["logprob"] for each in value], np.float64), [each["token"] for each in value]
    )


def tokens_of(own: list[Answer], base: list[Answer] | None) -> Tokens:
    """An answer without any scored token gets one, which says nothing."""
    has_pieces, numbers = all(each.pieces is not None for each in own), dict[str, int]()
    rows = []
    for row, (log_p, pieces) in enumerate(own):
        values = [log_p]
        if base:
            if len(base[row].log_p) != len(log_p):
                raise InputError(
                    f"Record {row + 1:,} has {len(log_p):,} tokens under the model and "
                    f"{len(base[row].log_p):,} under its base. Ask both about the same text."
                )
            values.append(np.where(np.isnan(base[row].log_p), log_p, base[row].log_p))
        ids = np.array(
            [numbers.setdefault(each, len(numbers)) for each in pieces or [""] * len(log_p)]
        )
        scored = ~np.isnan(log_p)
        table = np.c_[context_of(ids, scored), np.column_stack(values)[scored].clip(_FLOOR, 0)]
        rows.append(table if len(table) else np.zeros((1, table.shape[1])))
    table = np.concatenate(rows)
    columns: list[Column] = [*COLUMNS[:N_CONTEXT], "log_p", "base_log_p"]
    if has_pieces:
        # Numbered by their spelling, as the order of their first use would follow the roles.
        ranks = np.r_[np.argsort(np.argsort(np.array([*numbers], object))), -1]
        table[:, 1:4] = ranks[table[:, 1:4].astype(np.int64)]
        return Tokens(table, columns)
    return Tokens(np.delete(table, slice(1, N_CONTEXT), 1), [columns[0], *columns[N_CONTEXT:]])
