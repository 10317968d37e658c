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
from mia.training.recipe import Recipe

_NODE_FIELDS = ("left_child", "right_child", "feature", "threshold")
_STEPS_SHOWN = 4


@settings
class RandomForest(Recipe):
    n_trees: Count = 100
    max_depth: Count | None = None
    min_samples_leaf: Count = 1
    search_trials: Natural = 0

    version: ClassVar[int] = 1
    trains_on_gpu: ClassVar[bool] = False

    def fit(self, records: Records, seed: int) -> "Forest":
        from sklearn.ensemble import RandomForestClassifier

        encoder = Encoder.fit(records.features)
        inputs = encoder.transform(records.features)
        forest = RandomForestClassifier(
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            random_state=seed,
            n_jobs=self.hardware.cores,
            warm_start=True,  # grown in parts to show progress; the trees are the same
        )
        with progress.task("Trees", self.n_trees) as advance:
            for part in np.array_split(range(self.n_trees), min(_STEPS_SHOWN, self.n_trees)):
                forest.set_params(n_estimators=part[-1] + 1).fit(inputs, records.labels)
                advance(len(part))
        trees = [estimator.tree_ for estimator in forest.estimators_]
        nodes = [tree.__getstate__()["nodes"] for tree in trees]
        arrays = {name: np.concatenate([part[name] for part in nodes]) for name in _NODE_FIELDS}
        arrays["sizes"] = np.array([tree.node_count for tree in trees])
        to_all_classes = sparse.eye_array(len(records.classes), format="csr")[forest.classes_]
        votes = sparse.vstack([_leaf_votes(tree) for tree in trees]) @ to_all_classes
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
    votes: sparse.csr_array  # each leaf's share per class
    threads: int

    def logits(self, records: Records) -> Floats:
        """Log votes. Each class gets half a vote more, so that a unanimous forest stays finite."""
        inputs = self.encoder.transform(records.features)
        votes = np.full((len(records), self.votes.shape[1]), 0.5)
        with ThreadPoolExecutor(self.threads) as pool:
            for leaves in pool.map(lambda tree: tree[0] + tree[1].apply(inputs), self._trees):
                votes += self.votes[leaves].toarray()
        return np.log(votes)

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        np.savez(folder / "trees.npz", **self.arrays)
        sparse.save_npz(folder / "votes.npz", self.votes, compressed=False)

    @cached_property
    def _trees(self) -> list[tuple[int, Any]]:
        """Each tree's first node, and the tree rebuilt for scikit-learn's compiled traversal."""
        from sklearn.tree._tree import NODE_DTYPE, Tree

        trees, start = [], 0
        for size in self.arrays["sizes"]:
            nodes = np.zeros(size, NODE_DTYPE)
            for name in _NODE_FIELDS:
                nodes[name] = self.arrays[name][start : start + size]
            tree = Tree(self.encoder.width, np.ones(1, np.intp), 1)
            values = np.zeros((size, 1, 1))
            tree.__setstate__(
                {"max_depth": size, "node_count": size, "nodes": nodes, "values": values}
            )
            trees.append((start, tree))
            start += size
        return trees


def _leaf_votes(tree: Any) -> sparse.csr_array:
    return sparse.csr_array(tree.value[:, 0] * (tree.children_left < 0)[:, None])
