"""The most exposed texts, with the tokens that give them away."""

import json
from itertools import groupby, pairwise

import numpy as np

from mia.arrays import Floats, Ints
from mia.attacks.surrogate.tokens import Remember, TokenResiduals
from mia.audits.language.answering import Spoken
from mia.audits.language.subject import LanguageSubject
from mia.report.results import Results

_TELLING = 1.0  # in units of the residuals' mean size, after weighting
_TOKENS_SHOWN = 200


def mark(
    results: Results, subject: LanguageSubject, target: Spoken, rows: Ints, remember: Remember
) -> None:
    """It adds the column `marked_text` to the scores: JSON pairs of a text and whether it tells."""
    records, tokens = target.records, target.answers
    if not records.has_features:
        return
    everyone = np.ones(len(records), bool)
    telling = TokenResiduals(tokens, records.people.of_row, everyone).telling(remember)
    marked = {}
    for label, row in results.most_exposed()["record"].items():
        own = telling[tokens.rows_of(place := np.flatnonzero(rows == row))]
        if target.model is None:
            marked[label] = _marked(subject.pieces[row], own)
            continue
        [encoded] = target.model.encoded(records.take(place))
        values = np.zeros(len(encoded.ids))
        values[encoded.scored] = own
        pieces = [encoded.text[start:end] for start, end in pairwise([0, *encoded.ends])]
        marked[label] = _marked(pieces, values)
    results.scores["marked_text"] = results.scores.index.map(marked)


def _marked(pieces: list[str], telling: Floats) -> str:
    """Of a long text, the most telling stretch."""
    size = min(_TOKENS_SHOWN, len(pieces))
    start = int(np.convolve(telling, np.ones(size), "valid").argmax())
    shown = [*zip(pieces, (telling > _TELLING).tolist(), strict=True)][start : start + size]
    shown = [("… ", False)] * (start > 0) + shown + [(" …", False)] * (start + size < len(pieces))
    runs = groupby(shown, lambda each: each[1])
    return json.dumps([["".join(piece for piece, _ in run), tells] for tells, run in runs])
