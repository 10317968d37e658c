"""Hand each model to the release gate in every form, and count the wrong passes."""

import argparse
import json
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from mia.analysis.gate import gate
from scripts.benchmarks.gate import models
from scripts.benchmarks.gate.forms import FULL, STAND_INS, forms_of
from scripts.measure import markdown

LIMITS = (0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5)
SPLITS = {"even": 0.5, "80/20": 0.8}
N_SPARE = 600


def case(arguments, name: str, split: str) -> dict:
    """The results of each form."""
    if (file := arguments.out / f"{name} {split.replace('/', '-')}.json").exists():
        return json.loads(file.read_text())
    warnings.simplefilter("ignore")
    source, fit = models.MODELS[name]
    features, labels = models.table(
        arguments.data, source, arguments.size + N_SPARE, arguments.seed
    )
    models.SPARE[:] = features[:N_SPARE], labels[:N_SPARE]
    features, labels, n = features[N_SPARE:], labels[N_SPARE:], int(SPLITS[split] * arguments.size)
    model = fit(features[:n], labels[:n])
    with tempfile.TemporaryDirectory() as folder:
        forms = forms_of(model, fit, features, labels, n, 0.05, Path(folder))
        results = {form: run() for form, run in forms.items() if re.search(arguments.forms, form)}
    file.write_text(json.dumps(results))
    return results


def passes(summary: dict, allow_weak: bool = False) -> np.ndarray:
    return np.array([gate(summary, limit, allow_weak)["outcome"] == "passed" for limit in LIMITS])


def report(cases: dict) -> None:
    limits, by_model, by_form = np.array(LIMITS), [], {}
    for (name, split), results in cases.items():
        cells = []
        for full in (results[form] for form in ("model", "model, weights")):
            (low, high), tpr = full["headline"]["tpr_interval"], full["headline"]["tpr"]
            cells += [f"{tpr:.1%} ({low:.1%} to {high:.1%})", full["gate"]["outcome"]]
        by_model.append([name, split, *cells])
        for form, summary in results.items():
            yardstick = results["model, weights" if summary["release"] == "weights" else "model"]
            low, high = yardstick["headline"]["tpr_interval"]
            passed, leaky, safe = passes(summary), low > limits, high < limits / 2
            counts = [1, leaky.sum(), (passed & leaky).sum(), safe.sum(), (passed & safe).sum()]
            untrusted = summary["verdict"]["outcome"] == "untrusted"
            if_allowed = (passes(summary, allow_weak=True) & leaky).sum()
            by_form.setdefault(form, []).append([*counts, untrusted, if_allowed])
    print(markdown(["Model", "Split", "API: TPR", "Gate at 5%", "Weights: TPR", "Gate"], by_model))
    rows = []
    for form, counts in by_form.items():
        n, leaky, wrong, safe, right, untrusted, if_allowed = np.sum(counts, axis=0)
        strength = "full" if form in FULL else "stand-ins" if form in STAND_INS else "weak"
        cells = n, f"{wrong} of {leaky}", if_allowed, f"{right} of {safe}", untrusted
        rows.append([form, strength, *map(str, cells)])
    counted = ["Leaky, passed", "With `allow_weak`", "Safe, passed", "Untrusted"]
    print(markdown(["Form", "Strength", "Models", *counted], rows))
    for form, yardstick in ("function", "model"), ("module, weights", "model, weights"):
        shortfall(form, [(each[form], each[yardstick]) for each in cases.values() if form in each])


def shortfall(form: str, pairs: list[tuple[dict, dict]]) -> None:
    """Of stand-ins against true shadows, on the models where those find over 3%."""
    pairs = [pair for pair in pairs if pair[1]["headline"]["tpr"] > 0.03]
    if not pairs:
        return
    own, true = np.array([[each["headline"]["tpr"] for each in pair] for pair in pairs]).T
    imitate = np.array([summary["attacker"]["full_strength"] for summary, _ in pairs])
    upper = np.array([summary["headline"]["tpr_interval"][1] for summary, _ in pairs])
    print(
        f"{form}: {stats.gmean(own.clip(min=0.01) / true):.2f} of the TPR on {len(pairs)} models. "
        f"On the {imitate.sum()} at full strength, the true excess over guessing is at most "
        f"{((true - 0.01) / (upper - 0.01))[imitate].max(initial=0):.2f} of the upper bound's."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmarks' folder")
    parser.add_argument("--out", type=Path, default=Path("outputs/gate"), help="kept between runs")
    parser.add_argument("--size", type=int, default=5000, help="members and non-members")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--forms", default="", help="a pattern, which must match 'model'")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    names = [(name, split) for name in models.MODELS for split in arguments.splits]
    results = Parallel(arguments.jobs)(delayed(case)(arguments, *each) for each in names)
    report(dict(zip(names, results, strict=True)))


if __name__ == "__main__":
    main()
