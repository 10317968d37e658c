"""Audit models that never saw their "members" by their files and with stand-in shadows."""

import argparse
import warnings
from collections import Counter
from pathlib import Path

from joblib import Parallel, delayed

import mia
from scripts.benchmarks.gate import models
from scripts.measure import markdown

SIZE = 250
FORMS = {
    "A torch network, without `train`": lambda *data: (models.network(100)(*data), {}),
    "Boosted trees": lambda *data: (models.MODELS["XGBoost"][1](*data), {"n_shadows": 0}),
    "A forest as a function": lambda *data: (
        models.forest()(*data).predict_proba,
        {"release": "api", "n_shadows": 4},
    ),
}


def verdict(data: Path, form: str, seed: int) -> str:
    warnings.simplefilter("ignore")
    features, labels = models.table(data, "Eyes", 3 * SIZE, seed)
    trained, *sides = ((features[at::3], labels[at::3]) for at in range(3))
    model, options = FORMS[form](*trained)
    summary = mia.audit(model, *sides, seed=seed, **options).summary
    # Such a model may fit its "members" so badly that it is not trusted. Its figures still count.
    return "leaks" if summary["tpr_lower_bound"] > 0.01 else summary["verdict"]["outcome"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmarks' folder")
    parser.add_argument("--audits", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    print(markdown([f"Of {arguments.audits} audits", "`leaks`", "`untrusted`"], []), end="")
    for form in FORMS:
        jobs = (delayed(verdict)(arguments.data, form, seed) for seed in range(arguments.audits))
        counts = Counter(Parallel(arguments.jobs)(jobs))
        print(f"| {form} | {counts['leaks']} | {counts['untrusted']} |", flush=True)


if __name__ == "__main__":
    main()
