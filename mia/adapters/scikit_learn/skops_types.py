"""The names that a skops file may hold, beyond those that skops itself trusts.

Each name is exact: a module also offers all that it imports. Each comes with the one skops loader
that may read it, because other loaders call the name with arguments from the file.
"""

_OBJECTS = {
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "make_column_selector _RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": """CompoundKernel ConstantKernel DotProduct ExpSineSquared
        Exponentiation Matern Product RBF RationalQuadratic Sum WhiteKernel""",
    "sklearn.impute._iterative": "IterativeImputer",
    "sklearn.metrics._dist_metrics": """BrayCurtisDistance64 CanberraDistance64 ChebyshevDistance64
        DiceDistance64 EuclideanDistance64 HammingDistance64 HaversineDistance64 JaccardDistance64
        MahalanobisDistance64 ManhattanDistance64 MinkowskiDistance64 SEuclideanDistance64""",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": """HalvingGridSearchCV
        HalvingRandomSearchCV _SubsampleMetaSplitter""",
    "sklearn.model_selection._split": """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
        LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RepeatedKFold RepeatedStratifiedKFold
        ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit
        _CVIterableWrapper""",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
}
_FUNCTIONS = {
    "numpy": "mean median",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression r_regression",
    "sklearn.metrics._classification": """accuracy_score balanced_accuracy_score brier_score_loss
        cohen_kappa_score d2_brier_score d2_log_loss_score f1_score fbeta_score hamming_loss
        hinge_loss jaccard_score log_loss matthews_corrcoef precision_score recall_score
        zero_one_loss""",
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score top_k_accuracy_score",
    "sklearn.metrics._regression": """d2_absolute_error_score explained_variance_score max_error
        mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss
        mean_poisson_deviance mean_squared_error mean_squared_log_error median_absolute_error
        r2_score root_mean_squared_error root_mean_squared_log_error""",
    "sklearn.utils.validation": "check_array",
}
_BY_LOADER = {
    "ObjectNode": _OBJECTS,
    "FunctionNode": _FUNCTIONS,
    "DTypeNode": {"numpy": "dtype"},
    "DictNode": {"sklearn.utils._bunch": "Bunch"},
    "PartialNode": {"functools": "partial"},  # what it wraps is checked once it is loaded
    "SparseMatrixNode": {
        "scipy.sparse._coo": "coo_array coo_matrix",
        "scipy.sparse._csc": "csc_array csc_matrix",
        "scipy.sparse._csr": "csr_array csr_matrix",
        "scipy.sparse._dia": "dia_array dia_matrix",
    },
    "TreeNode": {"sklearn.tree._tree": "Tree"},
    "TupleNode": {"sklearn.impute._iterative": "_ImputerTriplet"},
    # A repeated splitter holds the class that it repeats; a column selector holds dtypes.
    "TypeNode": {
        "builtins": "object",
        "numpy": "floating integer number",
        "sklearn.model_selection._split": "KFold StratifiedKFold",
    },
}

TRUSTED = frozenset(
    (f"{module}.{name}", loader)
    for loader, modules in _BY_LOADER.items()
    for module, names in modules.items()
    for name in names.split()
)
