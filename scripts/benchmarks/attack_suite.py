"""Run every attack on one shadow pool per case and seed. attack_report.py reads the results.

A run that is on disk is not repeated, so several copies can share the work by --cases.
"""

import argparse
import dataclasses
import gzip
import json
import re
from pathlib import Path

from mia.attacks.bayesian import Base
from mia.attacks.classifier import Classifier
from mia.attacks.correctness import Correctness
from mia.attacks.entropy import Entropy
from mia.attacks.gaussian import Gaussian
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.backbones import Backbone, FeatureHead, Frozen
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.attacks.regressors.mlp import MlpRegressor
from mia.attacks.rmia import Rmia
from mia.attacks.surrogate import Surrogate
from mia.data.digits import Digits
from mia.data.sources.cifar import Cifar100
from mia.data.sources.shokri import Location
from mia.data.sources.table import Table
from mia.data.split import RandomSplit
from mia.defenses.label_only import LabelOnly
from mia.defenses.memguard import MemGuard
from mia.defenses.top_k import TopK
from mia.experiment import Experiment
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.models.vision.convnets import FastNet
from mia.runtime.hardware import Hardware

ONE_CORE = {"hardware": Hardware(threads=1)}
COUNTS = (2, 4, 8, 16, 32)
TUNING_SEED, TRIALS = 100, 10
IMAGE_SEEDS, IMAGE_SIZE = 2, 96

TARGETS = {
    "trees": CatBoost(**ONE_CORE),
    "small trees": CatBoost(iterations=100, depth=4, learning_rate=0.1, **ONE_CORE),
    "forest": RandomForest(**ONE_CORE),
    "pruned forest": RandomForest(min_samples_leaf=5, **ONE_CORE),
    "MLP": Mlp(**ONE_CORE),
    "ReLU MLP": Mlp(activation="relu", epochs=60, **ONE_CORE),
    "early MLP": Mlp(activation="relu", epochs=10, weight_decay=0.5, **ONE_CORE),
    "CNN": FastNet(**ONE_CORE),
}
SUITE = {
    "final": {
        "phoneme": ["trees", "forest", "small trees"],
        "kdd_ipums": ["trees", "ReLU MLP"],
        "ACS Income": ["trees", "pruned forest"],
        "Adult": ["forest", "early MLP", "small trees"],
        "digits": ["forest", "MLP"],
    },
    "images": {"CIFAR-100": ["CNN"]},
    "development": {
        "wine": ["trees"],
        "eye_movements": ["trees"],
        "ACS Mobility": ["pruned forest"],
        "Location": ["MLP"],
    },
}
HANDICAPS = {
    "phoneme, trees, MLP shadows": {"shadow": TARGETS["ReLU MLP"]},
    "Location, MLP, forest shadows": {"shadow": TARGETS["forest"]},
    "Location, MLP, top 3": {"defense": TopK(k=3)},
    "Location, MLP, label only": {"defense": LabelOnly()},
    "Location, MLP, MemGuard": {"defense": MemGuard(**ONE_CORE)},
}
FILES = {
    "wine": "openml/361057_wine.csv.gz",
    "kdd_ipums": "openml/361064_kdd_ipums_la_97-small.csv.gz",
    "phoneme": "openml/361067_phoneme.csv.gz",
    "eye_movements": "openml/361070_eye_movements.csv.gz",
    "ACS Income": "acs2018/income_ny.parquet",
    "ACS Mobility": "acs2018/mobility_ny.parquet",
}


def adult(data: Path, out: Path) -> Table:
    """UCI's two files have no header; the second has a comment, and stops after its labels."""
    texts = [
        gzip.decompress((data / f"adult/adult.{part}.gz").read_bytes()) for part in ("data", "test")
    ]
    rows = [row.rstrip(".") for row in b"".join(texts).decode().splitlines() if "," in row]
    header = ",".join(f"column {number}" for number in range(15))
    (out / "adult.csv").write_text("\n".join([header, *rows]))
    return Table(path=out / "adult.csv")


def setting(case: str, data: Path, out: Path) -> dict:
    name, target = case.split(", ")[:2]
    split = RandomSplit(subset=10_000)
    if name == "CIFAR-100":
        dataset = Cifar100()
        split = RandomSplit(member=0.1, nonmember=0.05, calibration=0.05, public=0.1)
    elif name in FILES:
        dataset = Table(path=data / FILES[name])
    else:
        dataset = (
            adult(data, out)
            if name == "Adult"
            else {"digits": Digits, "Location": Location}[name]()
        )
    common = {"dataset": dataset, "target": TARGETS[target], "split": split, "data_dir": data}
    return common | {"cache_dir": out / "cache"} | HANDICAPS.get(case, {})


def regression_attacks(common: dict, images: bool) -> dict:
    """With labels. On tables, each regressor is searched once, on a split of its own."""
    if images:
        frozen = Frozen(image_size=IMAGE_SIZE, head=FeatureHead(**ONE_CORE), **ONE_CORE)
        return {
            kind.name: kind(regressor=frozen, search_trials=TRIALS, queries=2)
            for kind in (Quantile, Gaussian)
        }
    attacks = {}
    for kind in (Quantile, Gaussian):
        for name, recipe in {"catboost": CatBoostRegressor, "mlp": MlpRegressor}.items():
            search = kind(regressor=recipe(**ONE_CORE), search_trials=TRIALS)
            results = Experiment(attacks=[search], seed=TUNING_SEED, **common).run()
            [best] = results.summary["tuned"].values()
            del best["type"]
            attacks[f"{kind.name} {name}"] = kind(regressor=recipe(**best, **ONE_CORE))
    return attacks


def attacks_for(group: str, common: dict) -> list[tuple[str, object]]:
    ours = {"backbone": Backbone(image_size=IMAGE_SIZE, **ONE_CORE), **ONE_CORE}
    attacks = [("marginal", Marginal()), ("surrogate", Surrogate(**ours))]
    pooled = {"lira": Lira(), "base": Base(), "rmia": Rmia(), "learned": Learned(**ours)}
    counts = (4,)
    if group != "handicaps":
        counts = COUNTS
        attacks += [("surrogate public", Surrogate(fit_on="public", **ours))]
        attacks += [
            ("correctness", Correctness()),
            *regression_attacks(common, group == "images").items(),
        ]
        attacks += [("entropy", Entropy()), ("classifier", Classifier(**ONE_CORE))]
        attacks += [("lira per_record", Lira(n_shadows=n, variance="per_record")) for n in (16, 32)]
        pooled |= {
            "lira_offline": OfflineLira(),
            "rmia offline": Rmia(offline=True),
            "base offline": Base(offline=True),
        }
    if group == "images":  # the authors' settings for CIFAR-100
        paper = {"gamma": 2, "offline_a": 0.6, "confidence": "taylor", "trim": 0.2}
        pooled |= {"rmia paper": Rmia(**paper), "rmia paper offline": Rmia(offline=True, **paper)}
    return attacks + [
        (name, dataclasses.replace(attack, n_shadows=n))
        for n in counts
        for name, attack in pooled.items()
    ]


def cases() -> list[tuple[str, str]]:
    return [
        (group, f"{dataset}, {target}")
        for group, datasets in SUITE.items()
        for dataset, targets in datasets.items()
        for target in targets
    ] + [("handicaps", case) for case in HANDICAPS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds location/, openml/, acs2018/, adult/, cifar100/"
    )
    parser.add_argument("--cases", default="", help="a pattern for 'group: dataset, target'")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("outputs/attack_suite"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for group, case in cases():
        if not re.search(arguments.cases, f"{group}: {case}"):
            continue
        for seed in range(IMAGE_SEEDS if group == "images" else arguments.seeds):
            if (file := arguments.out / f"{case}, {seed}.json").exists():
                continue
            common = setting(case, arguments.data, arguments.out)
            labels, attacks = zip(*attacks_for(group, common), strict=True)
            summary = Experiment(attacks=attacks, seed=seed, **common).run().to_dict()
            for label, row in zip(labels, summary["attacks"], strict=True):
                row["name"] = label
            file.write_text(json.dumps(summary | {"group": group, "case": case, "seed": seed}))
            print(f"{case}: seed {seed} done", flush=True)


if __name__ == "__main__":
    main()
