"""Check the indices and shapes that the native code of scikit-learn and SciPy follows unchecked."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster._kmeans import _BaseKMeans
from sklearn.compose import ColumnTransformer
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import NeighborsBase
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from sklearn.svm._base import BaseLibSVM
from sklearn.tree import BaseDecisionTree, DecisionTreeRegressor
from sklearn.tree._tree import TREE_LEAF, Tree

_BITSET_WORDS = 8
_MERSENNE_WORDS = 624


def check_indices(part: Any) -> None:
    """Raises ValueError with the cause. The objects that `part` holds must be checked first."""
    if sparse.issparse(part):
        _sparse_matrix(part)
    # Searches and ensembles also hold estimators that were never fitted.
    for kind, fitted, check in (
        (Tree, None, _tree),
        (KDTree | BallTree, None, _neighbour_tree),
        (np.random.RandomState | np.random.Generator, None, _random_state),
        (BaseDecisionTree, "tree_", _decision_tree),
        (BaseGradientBoosting, "estimators_", _boosting),
        (BaseHistGradientBoosting, "_predictors", _histogram_boosting),
        (NeighborsBase, "_fit_method", _neighbours),
        (BaseLibSVM, "support_vectors_", _support_vectors),
        (_BaseKMeans, "cluster_centers_", _centres),
    ):
        if isinstance(part, kind) and (fitted is None or hasattr(part, fitted)):
            check(part)


def _require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(fault)


def _below(indices: Any, end: int, name: str) -> None:
    indices = np.asarray(indices)
    _require((indices >= 0) & (indices < end), f"{name} is out of range")


def _shaped(array: Any, shape: tuple[int, ...], name: str) -> None:
    # A masked array could hide values from these checks, and not from native code.
    _require(type(array) is np.ndarray or sparse.issparse(array), f"{name} is no array")
    _require(array.shape == shape, f"{name} has the shape {array.shape} instead of {shape}")


def _width(model: Any) -> int:
    """scikit-learn compares the records with this number, and with nothing else."""
    width = model.n_features_in_
    _require(isinstance(width, int | np.integer), "the number of features is no integer")
    return int(width)


def _depth(left: np.ndarray, right: np.ndarray, splits: np.ndarray) -> int:
    """Children follow their parent, which rules out cycles."""
    _require(len(splits) > 0, "a tree has no nodes")
    children = np.stack([left, right]).astype(np.int64)
    _below(children[:, splits], len(splits), "a child index")
    _require(children[:, splits] > np.flatnonzero(splits), "the nodes form a cycle")
    _require(np.bincount(children[:, splits].ravel()) <= 1, "a node has two parents")
    level, depth = np.array([0]), 0
    while len(level := children[:, level[splits[level]]].ravel()):
        depth += 1
    return depth


def _tree(tree: Any) -> None:
    _require(0 < tree.node_count == tree.capacity, "the node count differs from the nodes")
    _require(tree.n_outputs > 0 and tree.n_classes.min() > 0, "the nodes have no values")
    splits = tree.children_left != TREE_LEAF
    depth = _depth(tree.children_left, tree.children_right, splits)
    _require(depth <= tree.max_depth < 2**31, "the depth differs from the nodes")
    _below(tree.feature[splits], tree.n_features, "a feature index")


def _decision_tree(model: Any) -> None:
    tree = model.tree_
    _require(type(tree) is Tree, "the tree is missing")
    _require(tree.n_features == _width(model), "the tree has another number of features")
    _require(tree.n_outputs == model.n_outputs_, "the values have another number of outputs")
    if hasattr(model, "n_classes_"):
        same = np.array_equal(tree.n_classes, np.ravel(model.n_classes_))
        _require(same, "the values have another number of classes")


def _boosting(model: Any) -> None:
    width, trees = _width(model), model.estimators_
    _shaped(trees, (len(trees), model.n_trees_per_iteration_), "the table of trees")
    for each in trees.flat:
        _require(type(each) is DecisionTreeRegressor, "a stage is no regression tree")
        _require(each.tree_.n_features == width, "a tree has another number of features")
    # Each tree adds to one column of the first guess, which may come from any estimator.
    guess = model._raw_predict_init(np.ones((2, width), np.float32))
    _shaped(guess, (2, trees.shape[1]), "the first guess")


def _histogram_boosting(model: Any) -> None:
    width, bins = _width(model), model._bin_mapper
    _require(not getattr(model, "_in_fit", False), "fitting did not finish")
    _require(type(bins) is _BinMapper, "the bins are missing")
    _shaped(bins.is_categorical_, (width,), "the mask of categories")
    if model._preprocessor is not None:
        _require(_keeps_width(model._preprocessor, width), "the encoder changes the features")
    for predictor in (each for stage in model._predictors for each in stage):
        _require(type(predictor) is TreePredictor, "a stage is no tree")
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        _shaped(nodes, (len(nodes),), "the list of nodes")
        splits = nodes["is_leaf"] == 0
        _depth(nodes["left"], nodes["right"], splits)
        _below(nodes["feature_idx"][splits], width, "a feature index")
        by_category = nodes[splits & (nodes["is_categorical"] != 0)]
        _shaped(bitsets, (len(bitsets), _BITSET_WORDS), "the table of bitsets")
        _below(by_category["bitset_idx"], len(bitsets), "a bitset index")
        has_categories = bins.is_categorical_[by_category["feature_idx"]]
        _require(has_categories, "a node splits a number by category")


def _keeps_width(encoder: Any, width: int) -> bool:
    """The trees get this encoder's output, whose width nothing checks."""
    if type(encoder) is not ColumnTransformer:
        return False
    (_, first, categories), (_, second, numbers), *rest = encoder.transformers_
    masks = np.stack([np.asarray(categories), np.asarray(numbers)])
    return (
        (type(first), type(second)) == (OrdinalEncoder, FunctionTransformer)
        and all(each[1] == "drop" for each in rest)
        and isinstance(second.func, partial)
        and (masks.dtype, masks.shape) == (bool, (2, width))
        and bool((masks[0] != masks[1]).all())
    )


def _neighbour_tree(tree: Any) -> None:
    data, order, nodes, bounds, _, _, n_nodes, *_, metric, weights = tree.__getstate__()
    n_records, width = data.shape
    _require(0 < n_nodes == len(nodes), "the node count differs from the nodes")
    _shaped(order, (n_records,), "the order of the records")
    _below(order, n_records, "a record index")
    _shaped(bounds, (2 if isinstance(tree, KDTree) else 1, n_nodes, width), "the table of bounds")
    if weights is not None:
        _shaped(weights, (n_records,), "the list of weights")
    start, end = nodes["idx_start"], nodes["idx_end"]
    _require(
        (start >= 0) & (start <= end) & (end <= n_records), "a node's records are out of range"
    )
    parents = np.flatnonzero(nodes["is_leaf"] == 0)
    left, right = 2 * parents + 1, 2 * parents + 2
    _below(right, n_nodes, "a child index")
    joined = (start[left] == start[parents]) & (end[left] == start[right])
    _require(joined & (end[right] == end[parents]), "the children's records are not their parent's")
    _require(metric is not None, "the metric is missing")
    _, vector, matrix = metric.__getstate__()[:3]
    name = type(metric).__name__
    if name.startswith("SEuclidean") or ("Minkowski" in name and len(vector)):
        _shaped(vector, (width,), "the metric's vector")
    if name.startswith("Mahalanobis"):
        _shaped(matrix, (width, width), "the metric's matrix")
    _require(width == 2 or not name.startswith("Haversine"), "the metric needs two features")


def _neighbours(model: Any) -> None:
    n_records, width = model.n_samples_fit_, _width(model)
    _shaped(model._fit_X, (n_records, width), "the table of records")
    if model._tree is not None:
        _shaped(model._tree.get_arrays()[0], (n_records, width), "the tree's table of records")
    for given in (model.metric_params or {}, model.effective_metric_params_):
        for name, shape in {"w": (width,), "V": (width,), "VI": (width, width)}.items():
            if given.get(name) is not None:
                allowed = [shape, (width, width)] if name == "V" else [shape]
                _require(np.shape(given[name]) in allowed, f"the metric's {name} has a wrong shape")
    if hasattr(model, "classes_") and not model.outputs_2d_:
        _shaped(model._y, (n_records,), "the list of labels")
        _below(model._y, len(model.classes_), "a class index")


def _support_vectors(model: Any) -> None:
    _require(model._impl == type(model)._impl, "the kind of machine is not its own")
    counts, n_vectors = model._n_support, len(model.support_)
    n_classes = len(model.classes_) if hasattr(model, "classes_") else 2
    n_pairs = math.comb(n_classes, 2)
    _require(n_classes > 1, "there is only one class")
    _shaped(counts, (n_classes,), "the list of support counts")
    if model._impl in ("c_svc", "nu_svc"):
        _below(counts, n_vectors + 1, "a support count")
        _require(counts.sum() == n_vectors, "the support counts do not add up")
    _shaped(model._dual_coef_, (n_classes - 1, n_vectors), "the table of coefficients")
    _shaped(model._intercept_, (n_pairs,), "the list of intercepts")
    asked = getattr(model, "_effective_probability", model.probability)
    if asked or model._probA.size or model._probB.size:
        for each in (model._probA, model._probB):
            _shaped(each, (n_pairs,), "the calibration")
    if model.kernel == "precomputed" or callable(model.kernel):
        _below(model.support_, model.shape_fit_[0], "a support index")
        _require(callable(model.kernel) or not model._sparse, "a precomputed kernel is sparse")
    else:
        _shaped(model.support_vectors_, (n_vectors, _width(model)), "the table of support vectors")
    if model._sparse:
        # libsvm reads the stored values as a full table.
        _shaped(model._dual_coef_.data, ((n_classes - 1) * n_vectors,), "the list of coefficients")
        _require(model.support_vectors_.format == "csr", "the support vectors are not rows")


def _centres(model: Any) -> None:
    centres = model.cluster_centers_
    _shaped(centres, (max(len(centres), 1), _width(model)), "the table of centres")


def _sparse_matrix(matrix: Any) -> None:
    """The other formats check themselves as they are built."""
    if hasattr(matrix, "indptr"):
        _require(matrix.indptr[1:] >= matrix.indptr[:-1], "the rows' starts are out of order")
        matrix.check_format(full_check=True)


def _random_state(random: Any) -> None:
    is_legacy = isinstance(random, np.random.RandomState)
    state = random.get_state(legacy=False) if is_legacy else random.bit_generator.state
    _below(state["state"].get("pos", 0), _MERSENNE_WORDS + 1, "the position")
    _below(state.get("buffer_pos", 0), 5, "the position")
