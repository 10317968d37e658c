"""What a model's answers on other records imply for each record, and how far it departs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from mia.arrays import Floats, Ints, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.regressors.backbones import Backbone
from mia.attacks.surrogate.coordinates import Coordinates
from mia.attacks.surrogate.gaussian_process import Kernel, Residuals
from mia.attacks.surrogate.trees import MeanTrees
from mia.data.batches import in_batches
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.images import View
from mia.data.records import Records, digest
from mia.lab.handles import LabModel
from mia.runtime import progress
from mia.runtime.hardware import Hardware
from mia.runtime.processes import side_by_side

VERSION = 2  # of all the code behind the cached columns
_MAX_TREE_OUTPUTS = 4  # trees are fitted once per output
_FOLDS = 5
_CELLS_PER_PASS = 1 << 25  # outputs of several shadows that share one solve
_MAX_DISTORTED = 1024  # columns that enter the ridge regression
_RIDGE = 0.1


def fits_trees(records: Records) -> bool:
    return not records.modality.has_pixels and len(records.classes) <= _MAX_TREE_OUTPUTS


@dataclass(frozen=True, kw_only=True)
class Neighbours(ABC):
    """Records that predict each other. Evidence is a few columns for each of them."""

    attacker: Attacker
    records: Records
    known: Mask  # the rows whose answers may be fitted
    views: Sequence[View]
    distortions: Sequence[Distortion]
    backbone: Backbone | None
    hardware: Hardware

    def target_evidence(self) -> Floats:
        """The columns that `TargetEvidence` names."""
        outputs, target = self._target_outputs, self.attacker.target
        distorted = [self._outputs(target, [view]) for view in self.distortions]

        def compute() -> Floats:
            with_trees = fits_trees(self.records)
            by_kernel = partial(self._residuals, [outputs, *distorted])
            trees = self._tree_jobs(outputs) if with_trees else []
            votes = [lambda: self._label_votes] * self._reads_labels  # it is kept
            jobs: list[Callable[[], Any]] = [by_kernel, *votes, *trees]
            by_each = side_by_side(jobs, self.hardware.cores)
            ((residual, *others), spread), predicted = by_each[0], by_each[1 + len(votes) :]
            columns = [self._columns(outputs, residual, spread), np.log(spread)]
            if distorted:
                residual = self._beyond_distortions(residual, others)
                columns += [self._shape(outputs, residual)]
                columns += [self._signal(each) for each in distorted]
            elif with_trees:
                residual = (residual + self._tree_residuals(outputs, predicted)) / 2
            return np.column_stack([*columns, self._excess(outputs, residual)])

        return self._remembered("target", distorted, compute)

    def shadow_evidence(self, models: Sequence[LabModel]) -> Floats:
        """(records, models, columns), under the kernel that was fitted to the target."""
        size = max(_CELLS_PER_PASS // self._target_outputs.size, 1)

        def of_pass(group: Sequence[LabModel]) -> Floats:
            outputs = [self._outputs(model, self.views) for model in group]

            def compute() -> Floats:
                residuals, spread = self._residuals(outputs)
                pairs = zip(outputs, residuals, strict=True)
                return np.stack([self._columns(*pair, spread) for pair in pairs], 1, dtype="f4")

            return self._remembered("shadows", outputs, compute)

        return np.hstack([of_pass(models[at : at + size]) for at in range(0, len(models), size)])

    def _remembered(
        self, name: str, outputs: list[Floats], compute: Callable[[], Floats]
    ) -> Floats:
        inputs = (
            self.records.fingerprint,
            self.known,
            *self._vectors,
            self._target_outputs,
            *outputs,
        )
        if self.records.person is not None:
            inputs += (self.records.person,)
        return self.attacker.remember(digest(name, VERSION, self.attacker.seed, *inputs), compute)

    def _outputs(self, model: LabModel, views: Sequence[View | Distortion]) -> Floats:
        """Averaged over the views, and standardised."""
        outputs = np.mean(
            [model.passing_outputs(self.records.viewed(view)) for view in views], axis=0
        )
        return self.records.task.standardised(outputs).astype(np.float32)

    @cached_property
    def _target_outputs(self) -> Floats:
        return self._outputs(self.attacker.target, self.views)

    @cached_property
    def _vectors(self) -> list[Floats]:
        plain = self.records.modality.embedded(self.records.features, self.known)
        if self.backbone is None or not self.records.modality.has_pixels:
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
        return Kernel.fit(self._coordinates, self._target_outputs, self.known, self.attacker.seed)

    def _residuals(self, outputs: list[Floats]) -> tuple[list[Floats], Floats]:
        values, spread = self._residuals_under(self._kernel, np.hstack(outputs))
        # The spread has no scale of its own, and the shards must agree on one.
        return np.hsplit(values, len(outputs)), spread / np.median(spread[self.known])

    def _residuals_under(self, kernel: Kernel, values: Floats) -> Residuals:
        points, seed = self._coordinates.points, self.attacker.seed
        return kernel.residuals(points, values, self.known, seed, self.records.person)

    @abstractmethod
    def _columns(self, outputs: Floats, residual: Floats, spread: Floats) -> Floats:
        """The evidence under one model. It begins with the excess and the signal."""

    def _shape(self, outputs: Floats, residual: Floats) -> Floats:
        """Further columns on the residual's direction, if the task has any."""
        return np.zeros((len(outputs), 0))

    @property
    @abstractmethod
    def _reads_labels(self) -> bool:
        """Whether the columns need `_label_votes`."""

    def _for_trees(self, outputs: Floats) -> Floats:
        """The columns that trees are fitted to."""
        return outputs

    def _from_trees(self, residuals: Floats) -> Floats:
        return residuals

    def _signal(self, outputs: Floats) -> Floats:
        return self.records.task.signal(self.records.task.restored(outputs), self.records.labels)

    def _excess(self, outputs: Floats, residual: Floats) -> Floats:
        """The signal, less that of the predicted outputs."""
        return self._signal(outputs) - self._signal(outputs - residual)

    @cached_property
    def _label_votes(self) -> Floats:
        """Each record's label as the others' labels predict it: how hard it is for any model."""
        targets = self.records.task.targets(self.records.labels, len(self.records.classes))
        kernel = Kernel.fit(self._coordinates, targets, self.known, self.attacker.seed)
        return targets - self._residuals_under(kernel, targets).values

    @cached_property
    def _folds(self) -> Ints:
        return self.records.people.of_row % _FOLDS

    def _tree_jobs(self, outputs: Floats) -> list[Callable[[], Floats]]:
        """Per fold and column, its values as the other folds predict them."""
        values = self._for_trees(outputs)
        places = list(product(range(_FOLDS), range(values.shape[1])))
        threads = max(self.hardware.cores // (len(places) + 1), 1)
        [inputs] = self._vectors
        trees = MeanTrees.sized(int(self.known.sum()), Hardware(threads=threads))

        def predict(fold: int, column: int) -> Floats:
            own = self._folds == fold
            fitted = self.known & ~own
            return trees.predict(
                inputs[fitted], values[fitted, column], inputs[own], self.attacker.seed
            )

        return [partial(predict, *place) for place in places]

    def _tree_residuals(self, outputs: Floats, predicted: list[Floats]) -> Floats:
        residuals = self._for_trees(outputs).copy()
        places = product(range(_FOLDS), range(residuals.shape[1]))
        for (fold, column), values in zip(places, predicted, strict=True):
            residuals[self._folds == fold, column] -= values
        return self._from_trees(residuals)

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
