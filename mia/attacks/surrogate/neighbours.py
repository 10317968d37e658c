"""What a model's answers on other records imply for each record, and how far it departs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
from scipy import linalg, special

from mia.arrays import Floats, Ints, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.regressors.backbones import Backbone
from mia.attacks.signals import log_odds
from mia.attacks.surrogate.coordinates import Coordinates
from mia.attacks.surrogate.gaussian_process import Kernel, Residuals
from mia.attacks.surrogate.trees import MeanTrees
from mia.data.batches import in_batches
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.images import View
from mia.data.records import Records, digest
from mia.lab.handles import LabModel
from mia.runtime import progress
from mia.runtime.hardware import Hardware, side_by_side

VERSION = 1  # of all the code behind the cached columns

# The first columns of any model's evidence.
RESIDUAL, SIGNAL = 0, 1

MAX_TREE_CLASSES = 4  # trees are fitted once per logit
_FOLDS = 5
_CELLS_PER_PASS = 1 << 25  # logits of several shadows that share one solve
_MAX_DISTORTED = 1024  # columns that enter the ridge regression
_RIDGE = 0.1


@dataclass(frozen=True, kw_only=True)
class Neighbours:
    """Records that predict each other. Evidence is a few columns for each of them."""

    attacker: Attacker
    records: Records
    known: Mask  # the rows whose answers may be fitted
    views: Sequence[View]
    backbone: Backbone | None
    hardware: Hardware

    def target_evidence(self) -> Floats:
        """`shadow_evidence`'s columns, the kernel's spread, then those of a second surrogate.

        The last column is the plain score: the residual under the best surrogate that applies.
        """
        logits, target = self._target_logits, self.attacker.target
        distorted = [self._logits(target, [view]) for view in self.records.modality.distortions]

        def compute() -> Floats:
            with_trees = not distorted and len(self.records.classes) <= MAX_TREE_CLASSES
            by_kernel = partial(self._residuals, [logits, *distorted])
            trees = self._tree_jobs(logits) if with_trees else []
            votes = [lambda: self._label_votes] * (len(self.records.classes) > 2)  # it is kept
            by_each = side_by_side([by_kernel, *votes, *trees], self.hardware.cores)
            ((residual, *others), spread), predicted = by_each[0], by_each[1 + len(votes) :]
            columns = [self._columns(logits, residual, spread), np.log(spread)]
            if distorted:
                residual = self._beyond_distortions(residual, others)
                columns += [self._shape(logits, residual)]
                columns += [log_odds(each, self.records.labels) for each in distorted]
            elif with_trees:
                residual = (residual + _tree_residuals(logits, predicted, self._folds)) / 2
            return np.column_stack([*columns, self._excess(logits, residual)])

        return self._remembered("target", distorted, compute)

    def shadow_evidence(self, models: Sequence[LabModel]) -> Floats:
        """(records, models, columns), under the kernel that was fitted to the target."""
        size = max(_CELLS_PER_PASS // self._target_logits.size, 1)

        def of_pass(group: Sequence[LabModel]) -> Floats:
            logits = [self._logits(model, self.views) for model in group]

            def compute() -> Floats:
                residuals, spread = self._residuals(logits)
                pairs = zip(logits, residuals, strict=True)
                return np.stack([self._columns(*pair, spread) for pair in pairs], 1, dtype="f4")

            return self._remembered("shadows", logits, compute)

        return np.hstack([of_pass(models[at : at + size]) for at in range(0, len(models), size)])

    def _remembered(self, name: str, logits: list[Floats], compute: Callable[[], Floats]) -> Floats:
        inputs = self.records.fingerprint, self.known, *self._vectors, self._target_logits, *logits
        if self.records.person is not None:
            inputs += (self.records.person,)
        return self.attacker.remember(digest(name, VERSION, self.attacker.seed, *inputs), compute)

    def _logits(self, model: LabModel, views: Sequence[View | Distortion]) -> Floats:
        """Centred, as softmax ignores a shift, and averaged over the views."""
        logits = np.mean([model.logits(self.records.viewed(view)) for view in views], axis=0)
        return (logits - logits.mean(axis=1, keepdims=True)).astype(np.float32)

    @cached_property
    def _target_logits(self) -> Floats:
        return self._logits(self.attacker.target, self.views)

    @cached_property
    def _vectors(self) -> list[Floats]:
        plain = self.records.modality.embedded(self.records.features, self.known)
        if self.backbone is None or self.records.modality.has_columns:
            return [plain]
        # A small network follows colour and layout, which a backbone has learnt to ignore.
        with progress.task("Computing the backbone's features"):
            return [in_batches(self.attacker.backbone(self.backbone).predict, self.records), plain]

    @cached_property
    def _coordinates(self) -> Coordinates:
        if not self.records.modality.has_columns:
            return Coordinates.of_vectors(self._vectors, self.known)
        return Coordinates.of_table(self._vectors[0], self.known)

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel.fit(self._coordinates, self._target_logits, self.known, self.attacker.seed)

    def _residuals(self, logits: list[Floats]) -> tuple[list[Floats], Floats]:
        values, spread = self._residuals_under(self._kernel, np.hstack(logits))
        # The spread has no scale of its own, and the shards must agree on one.
        return np.hsplit(values, len(logits)), spread / np.median(spread[self.known])

    def _residuals_under(self, kernel: Kernel, values: Floats) -> Residuals:
        points, seed = self._coordinates.points, self.attacker.seed
        return kernel.residuals(points, values, self.known, seed, self.records.person)

    def _columns(self, logits: Floats, residual: Floats, spread: Floats) -> Floats:
        excess = self._excess(logits, residual)
        columns = [excess, log_odds(logits, self.records.labels), excess / spread]
        if len(self.records.classes) > 2:
            from_labels = self._ridge(self._label_votes, logits, 1e-3)
            columns += [self._excess(logits, from_labels), self._shape(logits, residual)]
        return np.column_stack(columns)

    def _excess(self, logits: Floats, residual: Floats) -> Floats:
        """The signal, less that of the predicted logits."""
        labels = self.records.labels
        return log_odds(logits, labels) - log_odds(logits - residual, labels)

    def _shape(self, logits: Floats, residual: Floats) -> Floats:
        """How far the residual points to the label, given how errors of the classes go together."""
        rows, labels, known = np.arange(len(logits)), self.records.labels, residual[self.known]
        variances, axes = linalg.eigh((known.T @ known).astype(np.float64) / len(known))
        variances = variances.clip(min=0) + 1e-3 * variances.mean() + 1e-12
        rivals = logits - residual
        rivals[rows, labels] = -np.inf
        whitened, sphered = (
            residual @ ((axes * variances**-power) @ axes.T).astype(np.float32)
            for power in (1, 0.5)
        )
        return np.column_stack(
            [
                residual[rows, labels],
                whitened[rows, labels] / np.sqrt((axes**2 / variances).sum(axis=1))[labels],
                sphered[rows, labels] - (special.softmax(rivals, axis=1) * sphered).sum(axis=1),
                np.log((residual**2).sum(axis=1) + 1e-12),
            ]
        )

    @cached_property
    def _label_votes(self) -> Floats:
        """Each record's class as the others' labels predict it: how hard it is for any model."""
        one_hot = np.eye(len(self.records.classes), dtype=np.float32)[self.records.labels]
        kernel = Kernel.fit(self._coordinates, one_hot, self.known, self.attacker.seed)
        return one_hot - self._residuals_under(kernel, one_hot).values

    @cached_property
    def _folds(self) -> Ints:
        return self.records.people.of_row % _FOLDS

    def _tree_jobs(self, logits: Floats) -> list[Callable[[], Floats]]:
        """Per fold and class, its gaps to the first logit as the other folds predict them."""
        places = list(product(range(_FOLDS), range(1, logits.shape[1])))
        threads = max(self.hardware.cores // (len(places) + 1), 1)
        [inputs], trees = self._vectors, MeanTrees(hardware=Hardware(threads=threads))

        def predict(fold: int, column: int) -> Floats:
            own = self._folds == fold
            fitted = self.known & ~own
            gaps = logits[fitted, column] - logits[fitted, 0]
            return trees.predict(inputs[fitted], gaps, inputs[own], self.attacker.seed)

        return [partial(predict, *place) for place in places]

    def _beyond_distortions(self, residual: Floats, distorted: list[Floats]) -> Floats:
        """What is left once the answers on distorted copies have explained their part.

        What a network has learnt in general survives a distortion better than what it memorised.
        """
        known = self.known
        # A view that changes nothing, such as a grey image in grey, would explain everything.
        distorted = [
            view
            for view in distorted
            if np.var((view - residual)[known]) > _RIDGE * np.var(residual[known])
        ]
        if not distorted:
            return residual
        stacked = np.stack([view[known].ravel() for view in distorted])
        shares = linalg.lstsq(stacked @ stacked.T, stacked @ residual[known].ravel())[0]
        residual = residual - np.tensordot(shares, distorted, 1)
        if len(distorted) * residual.shape[1] > _MAX_DISTORTED:
            return residual
        return self._ridge(np.hstack(distorted), residual, _RIDGE)

    def _ridge(self, inputs: Floats, values: Floats, strength: float) -> Floats:
        """The residuals of a ridge regression, each without its own row."""
        known = self.known
        inputs, values = (part - part[known].mean(axis=0) for part in (inputs, values))
        gram = (inputs[known].T @ inputs[known]).astype(np.float64)
        gram[np.diag_indices(len(gram))] += strength * gram.diagonal().mean() + 1e-9
        solved = inputs @ linalg.inv(gram).astype(np.float32)
        leverage = (inputs * solved).sum(axis=1) * known
        residuals = values - solved @ (inputs[known].T @ values[known])
        return residuals / (1 - leverage).clip(min=1e-3)[:, None]


def _tree_residuals(logits: Floats, predicted: list[Floats], folds: Ints) -> Floats:
    residuals, places = logits - logits[:, :1], product(range(_FOLDS), range(1, logits.shape[1]))
    for (fold, column), gaps in zip(places, predicted, strict=True):
        residuals[folds == fold, column] -= gaps
    return residuals - residuals.mean(axis=1, keepdims=True)
