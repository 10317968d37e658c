"""Inputs and Python calls for features.py, which starts this file by its path in other folders."""

import argparse
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import mia


def table(stem: str, size: str, census: str) -> None:
    pd.read_parquet(census).sample(int(size), random_state=0).to_csv(f"{stem}.csv", index=False)


def saved(stem: str, size: str, _: str) -> None:
    from scipy import special

    rng, rows = np.random.default_rng(0), int(size)
    member, label = rng.integers(2, size=rows), rng.integers(10, size=rows)
    logits = rng.normal(size=(rows, 10)) + np.eye(10)[label] * (2 + member[:, None] / 4)
    frame = pd.DataFrame(special.softmax(logits, axis=1).astype("float32")).add_prefix("p_")
    frame = frame.assign(member=member, label=label)
    frame.to_parquet(f"{stem}.parquet")
    frame.to_csv(f"{stem}.csv", index=False)


def model(stem: str, size: str, census: str) -> None:
    import skops.io
    from sklearn.ensemble import HistGradientBoostingClassifier

    frame = pd.read_parquet(census).sample(int(size), random_state=0)
    frame["member"] = np.arange(len(frame)) < 0.7 * len(frame)
    frame.to_parquet(f"{stem}.parquet")
    sides = []
    for is_member, part in frame.groupby("member"):
        part.to_parquet(f"{stem}{int(is_member)}.parquet")
        sides.insert(0, (part.iloc[:, :-2], part["PINCP"]))
    trees = HistGradientBoostingClassifier(early_stopping=False).fit(*sides[0])
    skops.io.dump(trees, f"{stem}.skops")
    Path(f"{stem}.pickle").write_bytes(pickle.dumps([trees, *sides]))


def _amounts(size: str, census: str, is_multilabel: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hours of work to predict, or three things that are true of some people."""
    frame = pd.read_parquet(census).sample(int(size), random_state=0).reset_index(drop=True)
    if not is_multilabel:
        return frame.drop(columns="WKHP"), frame[["WKHP"]].set_axis(["y0"], axis=1)
    labels = {
        "y0": frame.pop("WKHP") > 40,
        "y1": frame.pop("SEX") == 1,
        "y2": frame.pop("PINCP") > 0,
    }
    return frame, pd.DataFrame(labels).astype(int)


def regression(stem: str, size: str, census: str, is_multilabel: bool = False) -> None:
    """As a table, and as a forest with its two sides."""
    import skops.io
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    features, labels = _amounts(size, census, is_multilabel)
    table, is_member = features.join(labels), features.index < 0.7 * len(features)
    table.to_csv(f"{stem}.csv", index=False)
    table.assign(member=is_member).to_parquet(f"{stem}.parquet")
    for side in (0, 1):
        table[is_member == side].to_parquet(f"{stem}{side}.parquet")
    sides = [(features[rows], labels[rows].squeeze(axis=1)) for rows in (is_member, ~is_member)]
    kind = RandomForestClassifier if is_multilabel else RandomForestRegressor
    forest = kind(20, min_samples_leaf=5, random_state=0).fit(*sides[0])
    skops.io.dump(forest, f"{stem}.skops")
    Path(f"{stem}.pickle").write_bytes(pickle.dumps([forest, *sides]))


def multilabel(stem: str, size: str, census: str) -> None:
    regression(stem, size, census, is_multilabel=True)


def words(stem: str, size: str, _: str) -> None:
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    rng, n = np.random.default_rng(0), int(size)
    places = np.arange(n).repeat(100), rng.integers(100_000, size=100 * n)
    counts, labels = sparse.csr_matrix((np.ones(100 * n), places)), rng.integers(2, size=n)
    sides = [(counts[rows], labels[rows]) for rows in (slice(n // 2), slice(n // 2, None))]
    line = LogisticRegression().fit(*sides[0])
    Path(f"{stem}.pickle").write_bytes(pickle.dumps([line, *sides]))


def runs(stem: str, size: str, census: str) -> None:
    """Copies of one run on 20,000 rows, labelled as ten settings with their seeds."""
    table(stem, "20000", census)
    experiment(stem, f"{stem}/0")
    summary = json.loads(Path(stem, "0", "results.json").read_text())
    for number in range(1, int(size)):
        shutil.copytree(Path(stem, "0"), folder := Path(stem, str(number)))
        summary["config"]["seed"], extra = divmod(number, 10)
        summary["config"]["attacks"][0]["n_shadows"] = 8 + extra
        (folder / "results.json").write_text(json.dumps(summary))


def cache(stem: str, size: str, _: str) -> None:
    from mia.lab.lab import Lab

    lab = Lab(Path(stem))
    for number in range(int(size)):
        lab.remember(str(number), lambda: np.zeros(12_500))


def experiment(stem: str, out: str = "out") -> None:
    from mia.attacks.lira import Lira
    from mia.data.sources.table import Table
    from mia.experiment import Experiment
    from mia.models.boosting import CatBoost

    parts = {"dataset": Table(path=f"{stem}.csv"), "target": CatBoost(), "attacks": [Lira()]}
    Experiment(**parts, cache_dir=Path(out, "..", "cache").resolve()).run().save(out)


def audit(stem: str) -> None:
    mia.audit(*pickle.loads(Path(f"{stem}.pickle").read_bytes())).save("out")


def audit_people(stem: str) -> None:
    model, *sides = pickle.loads(Path(f"{stem}.pickle").read_bytes())
    person = [[f"{side} {row // 5}" for row in range(len(sides[side][1]))] for side in (0, 1)]
    mia.audit(model, *sides, person=person).save("out")


def audit_labels(stem: str) -> None:
    model, *sides = pickle.loads(Path(f"{stem}.pickle").read_bytes())
    mia.audit(lambda batch: model.predict(batch), *sides, release="api").save("out")


def audit_epsilon(stem: str) -> None:
    from sklearn.base import clone

    model, members, _ = pickle.loads(Path(f"{stem}.pickle").read_bytes())
    mia.audit_epsilon(clone(model).fit, members, epsilon=1).save("out")


def audit_scores(stem: str) -> None:
    table = pd.read_parquet(f"{stem}.parquet", columns=["member", "p_0"])
    mia.audit_scores(*(table["p_0"][table["member"] == side] for side in (1, 0))).save("out")


def infer(stem: str) -> None:
    mia.infer(*pickle.loads(Path(f"{stem}.pickle").read_bytes()), fpr=0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("function")
    parser.add_argument("values", nargs="+", help="its arguments")
    arguments = parser.parse_args()
    globals()[arguments.function](*arguments.values)


if __name__ == "__main__":
    main()
