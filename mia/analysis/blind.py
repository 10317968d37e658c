"""Tell members from non-members without the model. Success means that they differ anyway."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mia.arrays import Floats, Ints, Mask
from mia.data.modalities.encoding import as_table
from mia.data.modalities.text import as_texts, word_weights
from mia.data.modalities.texts import Texts
from mia.data.records import Records

_MAX_RECORDS, _MAX_CELLS = 20_000, 1 << 23  # of each side
_COLUMNS_PER_SPLIT, _COLUMNS_PER_TEST = 64, 32
_MIN_EXPECTED = 5  # of a class on each side, for the chi-squared test; rarer ones are pooled
_LEAST_IMPORTANCE = 0.15  # of a column that is named
_PROBES, _PROBES_PER_BLOCK = 400, 100  # rows of each side whose neighbours are looked up
_FAR = slice(32, 64)  # neighbours that are seldom the same person's
_GAP, _MANY_DIMENSIONS = 5, 4  # between squared distances
_CLUSTERED = 0.15  # of the way from chance to always having the nearest row on one's own side


class Difference(NamedTuple):
    p_value: float
    kind: Literal["classes", "labels", "rows", "features", "words"]
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sides:
    """A sample of each, with one row a person, as only those are independent."""

    members: Records
    nonmembers: Records
    seed: int

    def differences(self, has_labels: bool) -> list[Difference]:
        """Each test's result, corrected for their number."""
        found = [_in_labels(*self._one_a_person)] if has_labels else []
        if self.members.person is not None:
            sizes = np.concatenate([side.people.sizes for side in (self.members, self.nonmembers)])
            is_member = np.arange(len(sizes)) < len(self.members.people)
            found.append(Difference(float(_p_values(sizes, is_member, "two-sided")), "rows"))
        if self._has_features:
            found += [self._in_a_column(), self._in_columns_together(has_labels)]
            if isinstance(self.members.features, Texts):
                found = [
                    each._replace(kind="words") if each.kind == "features" else each
                    for each in found
                ]
                found.append(self._in_words())
        return [each._replace(p_value=min(each.p_value * len(found), 1)) for each in found]

    def members_repeat(self) -> bool:
        """Far more than the non-members do, as after oversampling."""
        if not self._has_features:
            return False
        n = min(map(len, self._samples))
        members, others = (1 - len(np.unique(side.row_hashes()[:n])) / n for side in self._samples)
        return members > 2 * others + 0.02

    def look_clustered(self) -> bool:
        """On both sides a row's nearest neighbour is on its own side, and further ones are not.

        A shift between the sides would show in the further neighbours as well. After a split by
        row there are no sides to go by, but most rows have a few neighbours and then a wide gap.
        """
        if not self._has_features or min(map(len, self._samples)) < _FAR.stop:
            return False
        order = np.random.default_rng(self.seed).permutation(len(self._is_member))  # for ties
        inputs, is_member = self._encoded[0][order], self._is_member[order]
        own, other = (_neighbours(inputs, side) for side in (is_member, ~is_member))
        if _keep_to_their_side(is_member[own[0]]) and _keep_to_their_side(~is_member[other[0]]):
            return True
        # In few dimensions, or among whole numbers, gaps come by chance.
        varied = sum(len(np.unique(column[:_PROBES])) > _FAR.stop for column in inputs.T)
        near = np.vstack([own[1], other[1]])[:, : _FAR.start]
        gaps = (near[:, 1:] > _GAP * near[:, :-1]) & (near[:, :-1] > 1e-4 * near[:, -1:])
        return varied >= _MANY_DIMENSIONS and bool(gaps.any(axis=1).mean() > 0.75)

    @property
    def _has_features(self) -> bool:
        return self.members.has_features and min(map(len, self._one_a_person)) > 1

    @cached_property
    def _one_a_person(self) -> list[Records]:
        rng = np.random.default_rng(self.seed)
        return [
            side if side.person is None else side.take(side.people.random_rows(rng))
            for side in (self.members, self.nonmembers)
        ]

    @cached_property
    def _samples(self) -> list[Records]:
        features, rng = self.members.features, np.random.default_rng(self.seed)
        width = as_table(features).shape[1] if self.members.modality.has_columns else 1
        size = min(_MAX_RECORDS, max(_MAX_CELLS // width, 100))
        return [side.take(rng.permutation(len(side))[:size]) for side in self._one_a_person]

    @cached_property
    def _is_member(self) -> Mask:
        return np.repeat([True, False], list(map(len, self._samples)))

    @cached_property
    def _encoded(self) -> tuple[Floats, list[str]]:
        """With the table's column behind each of its own."""
        records = Records.concatenate(self._samples)
        return records.modality.embedded(records.features), records.modality.sources(
            records.features
        )

    def _in_a_column(self) -> Difference:
        (inputs, names), n = self._encoded, min(map(len, self._samples))
        # On equally many of each: a rare value on a much smaller side would pass for a difference.
        equal = np.r_[:n, len(inputs) - n : len(inputs)]
        blocks = np.array_split(inputs[equal], inputs.shape[1] // _COLUMNS_PER_TEST + 1, axis=1)
        p_values = np.concatenate(
            [_p_values(each.astype(float), self._is_member[equal], "two-sided") for each in blocks]
        )
        best = int(p_values.argmin())
        return Difference(
            float(p_values[best] * len(p_values)), "features", tuple(names[best : best + 1])
        )

    def _in_words(self) -> Difference:
        """Rare words, such as dates and names, which the main directions leave out."""
        from sklearn.linear_model import Ridge

        words = word_weights([text for s in self._samples for text in as_texts(s.features).strings])
        trains = np.arange(words.shape[0]) % 2 == 0
        scores = Ridge().fit(words[trains], self._is_member[trains]).predict(words[~trains])
        return Difference(float(_p_values(scores, self._is_member[~trains], "greater")), "words")

    def _in_columns_together(self, has_labels: bool) -> Difference:
        from sklearn.ensemble import HistGradientBoostingClassifier

        (inputs, names), is_member = self._encoded, self._is_member
        if has_labels:
            inputs = np.column_stack([inputs, np.concatenate([s.labels for s in self._samples])])
        trains = np.arange(len(inputs)) % 2 == 0
        trees = HistGradientBoostingClassifier(
            max_iter=50,
            max_leaf_nodes=8,
            max_bins=64,
            max_features=min(_COLUMNS_PER_SPLIT / inputs.shape[1], 1.0),
            early_stopping=False,
            random_state=0,
        )
        with threadpool_limits(1, "openmp"):  # its threads stall on a busy machine
            scores = trees.fit(inputs[trains], is_member[trains]).decision_function(inputs[~trains])
        p_value = float(_p_values(scores, is_member[~trains], "greater"))
        columns = _explaining(scores, inputs[~trains], names) if names and p_value < 0.01 else ()
        return Difference(p_value, "features", columns)


def _p_values(values: np.ndarray, positive: Mask, alternative: str) -> np.ndarray:
    from scipy import stats

    with np.errstate(invalid="ignore", divide="ignore"):  # where all values are equal
        test = stats.mannwhitneyu(
            values[positive], values[~positive], alternative=alternative, method="asymptotic"
        )
    return np.nan_to_num(test.pvalue, nan=1)


def _in_labels(*sides: Records) -> Difference:
    from scipy import stats

    if not sides[0].task.has_classes:
        # Equally many of each, as for a column of features. The rows may be sorted.
        n, rng = min(*map(len, sides), _MAX_RECORDS), np.random.default_rng(0)
        labels = np.concatenate([side.labels[rng.permutation(len(side))[:n]] for side in sides])
        p_values = _p_values(labels.astype(float), np.arange(2 * n) < n, "two-sided")
        return Difference(float(p_values.min() * len(p_values)), "labels")
    counts = np.array([np.bincount(side.labels, minlength=len(side.classes)) for side in sides])
    smaller_share = min(map(len, sides)) / counts.sum()
    rare = counts.sum(axis=0) * smaller_share < _MIN_EXPECTED
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.sum(axis=0) * smaller_share >= _MIN_EXPECTED]
    p_value = stats.chi2_contingency(counts).pvalue if counts.size else 1.0
    return Difference(float(p_value), "classes")


def _explaining(scores: Floats, inputs: Floats, names: list[str]) -> tuple[str, ...]:
    """The columns that a small tree needs most to imitate the scores."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=5, random_state=0).fit(inputs, scores)
    shares = dict.fromkeys(names, 0.0)
    for name, share in zip(names, tree.feature_importances_, strict=False):  # the label is last
        shares[name] += share
    first, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    return first, *(name for name in others if shares[name] >= _LEAST_IMPORTANCE)


def _neighbours(inputs: Floats, side: Mask) -> tuple[Ints, Floats]:
    """For some rows of this side, the nearest rows in order, and their squared distances."""
    probes, lengths = np.flatnonzero(side)[:_PROBES], (inputs**2).sum(axis=1)
    found, apart = [], []
    for rows in np.split(probes, range(_PROBES_PER_BLOCK, len(probes), _PROBES_PER_BLOCK)):
        distances = lengths + lengths[rows, None] - 2 * inputs[rows] @ inputs.T
        distances[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(distances, _FAR.stop)[:, : _FAR.stop]
        distances = np.take_along_axis(distances, nearest, axis=1)
        found.append(np.take_along_axis(nearest, distances.argsort(), axis=1))
        apart.append(np.sort(distances))
    return np.vstack(found), np.vstack(apart)


def _keep_to_their_side(same_side: Mask) -> bool:
    near, far = same_side[:, 0].mean(), same_side[:, _FAR].mean()
    noise = np.sqrt(far * (1 - far) / len(same_side))
    return bool(near - far > max(_CLUSTERED * (1 - far), 4 * noise))
