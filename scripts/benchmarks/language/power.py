"""What each attack finds in the tuned models of `cases`, through `mia.audit`.

python -m scripts.benchmarks.language.power DATA FOLDER [CASE ...]

A case that FOLDER holds results for is not run again. It prints the tables of all that are there.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import mia
from mia.attacks.ez import ErrorZone
from mia.attacks.gaussian import Gaussian
from mia.attacks.regressors.language import LanguageRegressor
from mia.report.results import Results
from scripts.benchmarks.language import cases

PUBLISHED = ["loss", "zlib", "reference", "min_k", "min_k_pp", "ez", "wbc", "info_rmia"]
OURS = ["surrogate", "gradient"]
ENOUGH = 0.9  # a TPR that meets any ratio


def audit(data, folder, case):
    attacks = [*PUBLISHED, ErrorZone(undefined="zero"), *regression_attacks(), *OURS]
    model, base = cases.saved(data, folder, case), None if case.lora else case.base
    return mia.audit(model, *cases.sides(data, case), base=base, attacks=attacks)


def regression_attacks():
    """With a smaller model than their authors', which two cores can tune."""
    regressor = LanguageRegressor(name=cases.PYTHIA_14, ensemble=2)
    return [Gaussian(regressor=regressor)]


def found(results, level):
    """By attack, at the calibrated threshold."""
    points = {
        row["name"]: at["calibrated"]
        for row in results.summary["attacks"]
        for at in row["at_fpr"]
        if at["level"] == level
    }
    return {name: point["tpr"] for name, point in points.items() if point}


def table(results, level):
    print(
        f"\n| At {level:.1%} FPR | Best published | `surrogate` | `gradient` |\n|---|--:|--:|--:|"
    )
    ratios = []
    for name, own in results.items():
        if tpr := found(own, level):
            best = max(tpr.keys() - OURS, key=lambda attack: (tpr[attack], attack))
            cells = [f"{100 * tpr[best]:.1f} (`{best}`)", *(f"{100 * tpr[a]:.1f}" for a in OURS)]
            print(f"| {name} | {' | '.join(cells)} |")
            if cases.CASES[name] in cases.HELD_OUT:
                ratios.append([(tpr[a] / tpr[best], tpr[a] >= ENOUGH) for a in OURS])
    for attack, own in zip(OURS, np.transpose(ratios, (1, 2, 0)) if ratios else (), strict=False):
        ratio, is_enough = own[0], own[1].astype(bool)
        print(
            f"{attack}: {stats.gmean(ratio):.2f}x on {len(ratio)} held-out cases, and "
            f"{stats.gmean(ratio[~is_enough]):.2f}x on the {sum(~is_enough)} under {ENOUGH:.0%}"
        )


def main(data, folder, *names):
    places = {name: Path(folder, name, "audit") for name in cases.CASES}
    for name in names or [case.name for case in cases.HELD_OUT]:
        if not places[name].exists():
            audit(data, folder, cases.CASES[name]).save(places[name])
    results = {name: Results.load(place) for name, place in places.items() if place.exists()}
    for level in (0.01, 0.001):
        table(results, level)


if __name__ == "__main__":
    main(*sys.argv[1:])
