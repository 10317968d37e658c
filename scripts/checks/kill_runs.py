"""Kill runs at random points. Each rerun must lose no finished work and give the same scores."""

import argparse
import itertools
import random
import sys
import tempfile
from pathlib import Path

# `kills` imports the tests' helpers by their bare names, as under pytest.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

import kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, plan = random.Random(arguments.seed), itertools.product(kills.CASES, kills.PHASES)
    with tempfile.TemporaryDirectory() as name:
        wholes = {case: kills.undisturbed(case, Path(name, case)) for case in kills.CASES}
        for number, (case, phase) in zip(range(arguments.kills), itertools.cycle(plan)):
            whole, points = wholes[case]
            point = rng.randint(1, points[phase])
            kept = kills.kill_and_rerun(case, Path(name, str(number)), phase, point, whole)
            print(
                f"{case}, {phase}, point {point} of {points[phase]}: {kept} models kept", flush=True
            )
    print(f"All {arguments.kills} reruns gave the undisturbed scores.")


if __name__ == "__main__":
    main()
