"""What other texts imply for each token's gain, and how far the token departs from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mia.arrays import Floats, Ints
from mia.attacks.attacker import Attacker
from mia.attacks.ez import ErrorZone
from mia.attacks.wbc import WindowComparison
from mia.data.records import Records, digest
from mia.lab.handles import LabModel
from mia.runtime import progress
from mia.runtime.cores import usable_cores
from mia.runtime.processes import side_by_side
from mia.tasks.tokens import COLUMNS, N_OWN, Column, Tokens

VERSION = 1  # of all the code behind the cached columns
Remember = Callable[[str, Callable[[], Floats]], Floats]

_CONTEXT: tuple[Column, ...] = (
    "place", "is_repeat", "base_log_p", "base_entropy", "base_top",
    "kl_from_base", "kl_to_base", "gain_spread",
)  # fmt: skip
_WITHOUT_BASE: tuple[Column, ...] = ("place", "is_repeat", "entropy", "spread")
_FOLDS, _MAX_FITTED, _CLIP = 3, 200_000, 4.0
_COMMON_WEIGHT = 0.3  # of a token in a pair that other texts have too, beside 1.3 for a new pair
_CORRELATION = 0.05  # between the residuals within a text


@dataclass(frozen=True)
class TokenResiduals:
    """Most of a token's gain is what tuning taught in general, which other texts show too."""

    tokens: Tokens
    people: Ints  # of each record
    known: np.ndarray  # the records whose tokens may be fitted

    def telling(self, remember: Remember) -> Floats:
        """Each token's share of its text's score."""
        key = digest("tokens", VERSION, self.tokens.values, self.people, self.known)
        with progress.task("Fitting the surrogate", announce=False):
            return remember(key, self._standard) * self._weights

    def scores(self, remember: Remember) -> Floats:
        weights, tokens = self._weights, self.tokens
        variance = tokens.sum(weights**2) + _CORRELATION * tokens.sum(weights) ** 2
        return tokens.sum(self.telling(remember)) / np.sqrt(variance + 1e-12)

    @cached_property
    def _shift(self) -> Floats:
        """Of the token's logit, against the others at its place, as far as that is known."""
        tokens = self.tokens
        if "base_log_p" not in tokens:
            return tokens["log_p"] + (tokens["entropy"] if "entropy" in tokens else 0)
        return tokens.gain + (tokens["kl_from_base"] if "kl_from_base" in tokens else 0)

    @cached_property
    def _in_others(self) -> list[tuple[Floats, Floats]]:
        """The count and mean shift of the same token, pair, triple and previous token."""
        tokens, person = self.tokens, self.people[self.tokens.record]
        if "token" not in tokens:
            return []
        token = pd.factorize(tokens["token"])[0]
        previous, before = (pd.factorize(tokens[c])[0] for c in ("previous", "before_previous"))
        pair, is_known, found = _joint(token, previous), self.known[tokens.record], []
        for key in (token, pair, _joint(pair, before), previous):
            own = _joint(key, person)
            count, total = (
                np.bincount(key, values)[key] - np.bincount(own, values)[own]
                for values in (is_known, is_known * self._shift)
            )
            found.append((count, total / np.where(count > 0, count, np.nan)))
        return found

    @cached_property
    def _weights(self) -> Floats:
        """Training pulls hardest on a surprising token, and on one that no other text teaches."""
        tokens = self.tokens
        surprise = -np.expm1(tokens["base_log_p"]) if "base_log_p" in tokens else 1.0
        pairs = self._in_others[1][0] if self._in_others else np.zeros(len(tokens.values))
        return surprise * (_COMMON_WEIGHT + 1 / (1 + pairs))

    def _standard(self) -> Floats:
        names = _CONTEXT if "base_log_p" in self.tokens else _WITHOUT_BASE
        columns = [self.tokens[name] for name in names if name in self.tokens]
        inputs = np.column_stack([*columns, *(each for two in self._in_others for each in two)])
        residuals = self._shift - self._predicted(inputs, self._shift, 100, 0.12)
        sizes = np.abs(residuals)
        spread = self._predicted(inputs, sizes, 40, 0.2).clip(min=0.05 * sizes.mean() + 1e-12)
        return (residuals / spread).clip(-_CLIP, _CLIP)

    def _predicted(self, inputs: Floats, values: Floats, trees: int, rate: float) -> Floats:
        """By trees that were fitted to other people's texts."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        folds, predicted = self.people[self.tokens.record] % _FOLDS, np.zeros(len(values))

        def fit(fold: int) -> None:
            rows = np.flatnonzero((folds != fold) & self.known[self.tokens.record])
            rows = rows[:: -(-len(rows) // _MAX_FITTED)]
            varied = ~np.isnan(inputs[rows]).all(axis=0)
            model = HistGradientBoostingRegressor(
                max_iter=trees, learning_rate=rate, max_leaf_nodes=24, max_bins=63,
                min_samples_leaf=40, early_stopping=False, random_state=0,
            )  # fmt: skip
            with threadpool_limits(1, "openmp"):  # its threads stall on a busy machine
                model.fit(inputs[rows][:, varied], values[rows])
                predicted[folds == fold] = model.predict(inputs[folds == fold][:, varied])

        side_by_side([partial(fit, fold) for fold in range(_FOLDS)], usable_cores())
        return predicted


def _joint(first: Ints, second: Ints) -> Ints:
    return pd.factorize(first * (second.max() + 1) + second)[0]


@dataclass(frozen=True)
class TokenEvidence:
    """Its rows are the candidates, then the public records."""

    attacker: Attacker
    transductive: bool = True

    def scores(self) -> Floats:
        """Columns that each rise with membership: the surrogate's, then published scores."""
        tokens = self._target
        columns = [self._excess(tokens), tokens.mean(tokens["log_p"])]
        if "base_log_p" in tokens:
            columns.append(WindowComparison().of(tokens))
        if "base_top" in tokens:
            ratio = ErrorZone().of(tokens)
            columns.append(ratio / (1 + ratio))
        return np.column_stack(columns)

    def target_evidence(self) -> Floats:
        """The columns that `TargetEvidence` names."""
        lengths = np.log(self._target.lengths)
        return np.column_stack([self._columns(self._target), lengths, self._excess(self._target)])

    def shadow_evidence(self, models: Sequence[LabModel]) -> Floats:
        return np.stack([self._columns(self._tokens_of(model)) for model in models], axis=1)

    def _columns(self, own: Tokens) -> Floats:
        """From what a shadow has too: its own answers, and the base's from the target's pass."""
        target, of_base = self._target, COLUMNS[N_OWN : COLUMNS.index("kl_from_base")]
        n_base = sum(name in target for name in of_base)
        tokens = Tokens(np.hstack([own.values[:, :N_OWN], target.values[:, N_OWN:][:, :n_base]]))
        outputs = tokens.mean(tokens["log_p"])[:, None]
        signal = self._records.task.signal(outputs, self._records.labels)
        further = [WindowComparison().of(tokens)] if n_base else []
        return np.column_stack([self._excess(tokens), signal, *further])

    def _excess(self, tokens: Tokens) -> Floats:
        records, order = self.attacker.by_id()
        known = (order >= len(self.attacker.candidates)) | self.transductive
        residuals = TokenResiduals(tokens.take(order), records.people.of_row, known)
        return residuals.scores(self.attacker.remember)[np.argsort(order)]

    @cached_property
    def _records(self) -> Records:
        return Records.concatenate([self.attacker.candidates, self.attacker.public])

    @cached_property
    def _target(self) -> Tokens:
        return self._tokens_of(self.attacker.target)

    def _tokens_of(self, model: LabModel) -> Tokens:
        parts = self.attacker.candidates, self.attacker.public
        return Tokens.joined([model.tokens(part) for part in parts])
