"""A random forest from scikit-learn, stored as plain arrays rather than as a pickle."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mia.arrays import Floats
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.runtime import progress
from mia.settings import Count, Natural, settings
from mia.tasks.regression import moments
from mia.training.recipe import Recipe

_NODE_FIELDS = ("left_child", "right_child", "feature", "threshold")
_STEPS_SHOWN = 4


@settings
class RandomForest(Recipe):
    """scikit-learn's random forest, for classification, regression and multi-label tables.

    Args:
        n_trees: The number of trees.
        max_depth: The limit on each tree's depth, if any.
        min_samples_leaf: The fewest training records in a leaf. Larger values leak less.
        search_trials: Optuna trials that tune the last two.

    Example:
        >>> records = Records.from_labels(np.eye(4), [1.0, 2.0, 3.0, 4.0], "regression")
        >>> RandomForest(n_trees=5).fit(records, seed=0).outputs(records).shape
        (4, 1)
    """

    n_trees: Count = 100
    max_depth: Count | None = None
    min_samples_leaf: Count = 1
    search_trials: Natural = 0

    version: ClassVar[int] = 1
    trains_on_gpu: ClassVar[bool] = False

    def fit(self, records: Records, seed: int) -> "Forest":
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        encoder = Encoder.fit(records.features)
        inputs = encoder.transform(records.features)
        task, labels = records.task, records.labels
        if not task.has_probabilities:  # so that no output rules the splits by its units
            centre, scale = moments(labels)
            labels = (labels - centre) / scale
        # On columns of 0 and 1, least squares makes the splits that Gini impurity makes.
        kind = RandomForestClassifier if task.has_classes else RandomForestRegressor
        forest = kind(
            max_features="sqrt" if task.has_probabilities else 1.0,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            random_state=seed,
            n_jobs=self.hardware.cores,
            warm_start=True,  # grown in parts to show progress; the trees are the same
        )
        with progress.task("Trees", self.n_trees) as advance:
            for part in np.array_split(range(self.n_trees), min(_STEPS_SHOWN, self.n_trees)):
                forest.set_params(n_estimators=part[-1] + 1).fit(
                    inputs, labels[:, 0] if labels.shape[1:] == (1,) else labels
                )
                advance(len(part))
        trees = [estimator.tree_ for estimator in forest.estimators_]
        nodes = [(t.children_left, t.children_right, t.feature, t.threshold) for t in trees]
        arrays = dict(zip(_NODE_FIELDS, map(np.concatenate, zip(*nodes, strict=True)), strict=True))
        arrays["sizes"] = np.array([tree.node_count for tree in trees])
        votes = sparse.vstack([_leaf_values(tree) for tree in trees])
        if task.has_classes:
            votes = votes @ sparse.eye_array(len(records.classes), format="csr")[forest.classes_]
        elif not task.has_probabilities:
            arrays["units"] = np.stack([centre, scale])
        return Forest(encoder, arrays, votes.tocsr(), self.hardware.cores)

    def load(self, folder: Path) -> "Forest":
        with np.load(folder / "trees.npz") as arrays:
            votes = sparse.load_npz(folder / "votes.npz")
            return Forest(Encoder.load(folder), dict(arrays), votes, self.hardware.cores)

    def suggest(self, trial: Any) -> dict[str, Any]:
        return {
            "max_depth": trial.suggest_int("max_depth", 2, 64, log=True),
            "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 32, log=True),
        }


@dataclass(frozen=True)
class Forest:
    encoder: Encoder
    arrays: dict[str, Any]  # the nodes of all trees, end to end, and each tree's size
    votes: sparse.csr_array  # each leaf's share per class, or its standardised values
    threads: int

    def outputs(self, records: Records) -> Floats:
        """Log votes, or the mean of a regression's trees.

        Each class gets half a vote more, so that a unanimous forest stays finite.
        """
        inputs, task, n_trees = (
            self.encoder.transform(records.features),
            records.task,
            len(self._trees),
        )
        votes = np.full((len(records), self.votes.shape[1]), 0.5 * task.has_probabilities)
        with ThreadPoolExecutor(self.threads) as pool:
            for leaves in pool.map(lambda tree: tree[0] + tree[1].apply(inputs), self._trees):
                votes += self.votes[leaves].toarray()
        if not task.has_probabilities:
            centre, scale = self.arrays["units"]
            return centre + scale * votes / n_trees
        return np.log(votes if task.has_classes else votes / (n_trees + 1 - votes))

    logits = outputs

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        np.savez(folder / "trees.npz", **self.arrays)
        sparse.save_npz(folder / "votes.npz", self.votes, compressed=False)

    @cached_property
    def _trees(self) -> list[tuple[int, Any]]:
        """Each tree's first node, and the tree rebuilt for scikit-learn's compiled traversal."""
        from sklearn.tree import DecisionTreeRegressor

        # It has no public constructor, so a stump shows how this release pickles a tree.
        stump = DecisionTreeRegressor().fit(np.zeros((1, self.encoder.width)), [0])
        kind, arguments, state = stump.tree_.__reduce__()
        trees, start = [], 0
        for size in self.arrays["sizes"]:
            nodes = np.zeros(size, state["nodes"].dtype)
            for name in _NODE_FIELDS:
                nodes[name] = self.arrays[name][start : start + size]
            tree, values = kind(*arguments), np.zeros((size, 1, 1))
            tree.__setstate__(
                {"max_depth": size, "node_count": size, "nodes": nodes, "values": values}
            )
            trees.append((start, tree))
            start += size
        return trees


def _leaf_values(tree: Any) -> sparse.csr_array:
    return sparse.csr_array(
        tree.value.reshape(tree.node_count, -1) * (tree.children_left < 0)[:, None]
    )
