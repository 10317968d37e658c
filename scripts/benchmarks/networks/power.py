"""Attacks without the recipe, beside those with true shadows. Runs on disk are not repeated."""

import json
from dataclasses import dataclass

import numpy as np
from scipy import stats

from mia.attacks.bayesian import Base
from mia.attacks.combined import Combined
from mia.attacks.gradient import Gradient
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.rmia import Rmia
from mia.attacks.surrogate import Surrogate
from mia.data.records import Records
from mia.data.split import Split
from mia.engine.adversary import ThreatModel
from mia.engine.pipeline import Pipeline
from mia.lab.handles import LabModel, MemoryModel
from mia.lab.lab import Lab
from mia.lab.shadows import GivenPlan
from scripts.benchmarks.networks import cases
from scripts.measure import markdown

OWN = {"backbone": None, **cases.ONE_CORE}
ATTACKS = {
    "surrogate": Surrogate(**OWN),
    "gradient": Gradient(),
    "combined 0": Combined(n_shadows=0, gradient=True, retrain=True, **OWN),
    "learned 4": Learned(**OWN),
    "combined 4": Combined(gradient=True, **OWN),
    "lira 16": Lira(n_shadows=16),
    "base 16": Base(n_shadows=16),
    "rmia 16": Rmia(n_shadows=16),
}


@dataclass(frozen=True)
class AskedOnce:
    """A shadow's answers on all images and their mirrors, which every target's split reuses."""

    model: LabModel
    pool: Records
    rows: np.ndarray

    def outputs(self, records: Records):
        rows = self.rows[records.ids]
        is_plain = np.array_equal(records.features, self.pool.features[rows])
        return self.model.outputs(self.pool.viewed(self.pool.modality.views[not is_plain]))[rows]


def attacked(models, number: int, lab: Lab) -> dict:
    pool = models.plan.pool
    seen, none = models.trained_on(pool), pool.take(slice(0))
    sides = (pool.take(np.flatnonzero(side)) for side in (seen[number], ~seen[number]))
    pipeline = Pipeline(lab, Split(*sides, none, none), [0.01], number)
    rows = np.argsort(pool.ids)[np.searchsorted(np.sort(pool.ids), pipeline.blinded.record_ids)]
    others = [each for each in range(len(seen)) if each // 2 != number // 2]
    blinded = pipeline.blinded
    pipeline.plan = GivenPlan(
        blinded.candidates, blinded.public, len(pool) // 2, 0, included=seen[others][:, rows]
    )
    given = [MemoryModel(None, AskedOnce(models.models[each], pool, rows), 0) for each in others]
    threat = ThreatModel(shadow=lambda _: None, shadows_match=True, given=given)
    summary = pipeline.run(list(ATTACKS.values()), models.models[number], threat).summary
    named = dict(zip(ATTACKS, summary["attacks"], strict=True))
    return {
        "accuracy": [summary["target"][f"{side}_accuracy"] for side in ("train", "test")],
        # The quickest of them, as other work may have slowed the rest.
        "training": min(model.entry.seconds for model in models.models),
        "tpr": {name: row["at_fpr"][0]["calibrated"]["tpr"] for name, row in named.items()},
        "fpr": {name: row["at_fpr"][0]["calibrated"]["fpr"] for name, row in named.items()},
        "seconds": {name: row["seconds"] for name, row in named.items()},
    }


def report(results: dict[str, list[dict]]) -> None:
    rows = []
    for name, runs in results.items():
        train, test = np.mean([run["accuracy"] for run in runs], axis=0)
        tprs = ([100 * run["tpr"][attack] for run in runs] for attack in ATTACKS)
        times = (
            min(run["seconds"][attack] / run["training"] for run in runs)
            for attack in ("gradient", "combined 0")
        )
        rows.append(
            [
                name + " (development)" * (not cases.CASES[name].is_held_out),
                f"{train:.0%} / {test:.0%}",
                *(f"{np.mean(each):.1f} ± {stats.sem(each):.1f}" for each in tprs),
                f"{runs[0]['training']:.0f} s",
                *(f"{each:.1f}" for each in times),
            ]
        )
    print(markdown(["Case", "Accuracy", *ATTACKS, "Training", "gradient", "combined 0"], rows))
    rates = [rate for runs in results.values() for run in runs for rate in run["fpr"].values()]
    print(f"Mean real FPR: {np.mean(rates):.2%}")


def main() -> None:
    parser = cases.parser(__doc__)
    parser.add_argument("--targets", type=int, default=3)
    arguments, results = parser.parse_args(), {}
    for name, case in cases.chosen(arguments.cases).items():
        models = case.models(arguments.data, arguments.out)
        for number in range(0, 2 * arguments.targets, 2):
            if not (file := arguments.out / f"{name}, {number}.json").exists():
                file.write_text(json.dumps(attacked(models, number, Lab(arguments.out / "cache"))))
            results.setdefault(name, []).append(json.loads(file.read_text()))
    report(results)


if __name__ == "__main__":
    main()
