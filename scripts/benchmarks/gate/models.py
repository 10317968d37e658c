"""Models from private to badly leaking, on real tables."""

import gzip
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import torch
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

TABLES = {
    "Adult": "adult/adult.data.gz",
    "Income": "acs2018/income_ny.parquet",
    "Coverage": "acs2018/public_coverage_ny.parquet",
    "Eyes": "openml/361070_eye_movements.csv.gz",
}


def table(data: Path, name: str, size: int, seed: int):
    """Standardised float32 features, with text as codes, and 0/1 labels."""
    file = data / TABLES[name]
    if file.suffix == ".parquet":
        frame = pd.read_parquet(file)
    else:
        with gzip.open(file) as text:
            frame = pd.read_csv(text, header=None if name == "Adult" else 0)
    frame = frame.sample(size, random_state=seed)
    frame = frame.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
    features = frame.iloc[:, :-1].to_numpy(float)
    features = (features - features.mean(axis=0)) / features.std(axis=0).clip(min=1e-9)
    return features.astype(np.float32), frame.iloc[:, -1].to_numpy(int)


def plain(estimator, /, **settings):
    def fit(features, labels):
        model = estimator(**settings)
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        return model.fit(features, labels)

    return fit


def forest(**settings):
    return plain(RandomForestClassifier, n_estimators=30, **settings)


def stopped_early(features, labels):
    return lightgbm.LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1).fit(
        features,
        labels,
        eval_set=[tuple(SPARE)],
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )


def calibrated(features, labels):
    fitted = forest(min_samples_leaf=3)(features, labels)
    return CalibratedClassifierCV(FrozenEstimator(fitted)).fit(*SPARE)


def boosted(features, labels, rounds=60, depth=4):
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return catboost.CatBoostClassifier(rounds, learning_rate=0.1, depth=depth, **options).fit(
        features, labels
    )


def network(epochs: int):
    def fit(features, labels):
        features, labels = torch.as_tensor(features), torch.as_tensor(labels)
        torch.manual_seed(0)
        net = torch.nn.Sequential(
            torch.nn.Linear(features.shape[1], 128),
            torch.nn.ReLU(),
            torch.nn.Dropout(0.1),
            torch.nn.Linear(128, 2),
        )
        optimiser = torch.optim.Adam(net.parameters(), 0.02)
        for _ in range(epochs):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(features), labels).backward()
            optimiser.step()
        return net.eval()

    return fit


SUBSAMPLED = plain(GradientBoostingClassifier, max_depth=5, subsample=0.6)
TANH_MLP = plain(
    MLPClassifier,
    hidden_layer_sizes=(64, 64),
    activation="tanh",
    max_iter=60,
    learning_rate_init=0.005,
)
SPARE = []  # records that are neither members nor non-members, for stopping and calibration

MODELS = {
    "logistic regression": ("Adult", plain(LogisticRegression)),
    "strongly shrunk logistic regression": ("Coverage", plain(LogisticRegression, C=0.001)),
    "naive Bayes": ("Income", plain(GaussianNB)),
    "tree of depth 3": ("Adult", plain(DecisionTreeClassifier, max_depth=3)),
    "tree of depth 8": ("Income", plain(DecisionTreeClassifier, max_depth=8)),
    "full tree": ("Eyes", plain(DecisionTreeClassifier)),
    "forest, 200 a leaf": ("Income", forest(min_samples_leaf=200)),
    "forest, 30 a leaf": ("Coverage", forest(min_samples_leaf=30)),
    "forest, 5 a leaf": ("Income", forest(min_samples_leaf=5)),
    "full forest": ("Adult", forest()),
    "calibrated frozen forest": ("Coverage", calibrated),
    "100 neighbours": ("Adult", plain(KNeighborsClassifier, n_neighbors=100)),
    "3 neighbours": ("Eyes", plain(KNeighborsClassifier, n_neighbors=3)),
    "boosted stumps": ("Income", plain(HistGradientBoostingClassifier, max_iter=30, max_depth=1)),
    "boosted trees": ("Eyes", plain(HistGradientBoostingClassifier, max_iter=50)),
    "XGBoost": ("Coverage", plain(xgboost.XGBClassifier, n_jobs=1)),
    "LightGBM, stopped early": ("Adult", stopped_early),
    "CatBoost": ("Income", boosted),
    "small MLP": ("Coverage", plain(MLPClassifier, hidden_layer_sizes=16, max_iter=15)),
    "torch, 10 steps": ("Adult", network(10)),
    "torch, 100 steps": ("Eyes", network(100)),
    # The stand-ins' ladders were written with the models above in view, and not these.
    "extra trees": ("Coverage", plain(ExtraTreesClassifier, n_estimators=40, min_samples_leaf=3)),
    "deep CatBoost": ("Adult", partial(boosted, rounds=200, depth=7)),
    "subsampled boosting": ("Income", SUBSAMPLED),
    "tanh MLP": ("Income", TANH_MLP),
    "AdaBoost": ("Eyes", plain(AdaBoostClassifier, estimator=DecisionTreeClassifier(max_depth=4))),
}  # fmt: skip
