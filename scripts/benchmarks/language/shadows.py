"""`gradient` beside the attacks with 8 true shadows, on the small cases.

python -m scripts.benchmarks.language.shadows DATA FOLDER [CASE ...]
"""

import itertools
import sys

import mia
from mia.attacks.learned import Learned
from scripts.benchmarks.language import cases
from scripts.benchmarks.language.power import found

ATTACKS = ["surrogate", "gradient", "lira", "rmia", "base", Learned(n_shadows=4)]


def compare(data, folder, case):
    seeds = itertools.count(1)
    results = mia.audit(
        cases.saved(data, folder, case),
        *cases.sides(data, case),
        base=None if case.lora else case.base,
        train=lambda records: cases.tuned(case, records, next(seeds))[0],
        attacks=ATTACKS,
        n_shadows=8,
    )
    tpr = found(results, 0.01)
    cells = (
        f"{100 * tpr[r['name']]:.1f} in {r['seconds']:.0f} s" for r in results.summary["attacks"]
    )
    print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    data, folder, *names = sys.argv[1:]
    print("| Case | surrogate | gradient | lira 8 | rmia 8 | base 8 | learned 4 |")
    for own in [cases.CASES[name] for name in names] or cases.SMALL:
        compare(data, folder, own)
