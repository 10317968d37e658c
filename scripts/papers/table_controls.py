"""Why the tabular table differs from the paper's: one departure at a time, over three seeds."""

import argparse
import dataclasses
from pathlib import Path

import joblib

from mia.attacks.lira_offline import OfflineLira
from mia.experiment import Experiment
from mia.report.comparison.tables import estimate_text
from mia.stats.averages import mean_precision
from scripts.benchmarks import cost
from scripts.measure import markdown
from scripts.papers import published, reproduce

LIRA = ["attack=lira_offline", "attack.n_shadows=16"]
UNTUNED = ["attack=gaussian", "attack.search_trials=0"]
CONTROLS = {
    "`lira_offline`, 16": LIRA,
    "with a variance per record": [*LIRA, "attack.variance=per_record"],
    "with shadows of the default recipe": [*LIRA, "shadow=catboost"],
    "with shadows on half the public records": [*LIRA, "attack._target_=__main__.PublicLira"],
    "`gaussian`, tuned": ["attack=gaussian"],
    "untuned": UNTUNED,
    "untuned, with the label": [*UNTUNED, "attack.use_label=true"],
    "untuned, on the default target": [*UNTUNED, "target.search_trials=0"],
    "untuned, with 39% public": [*UNTUNED, "split.calibration=0.01"],
}


class PublicLira(OfflineLira):
    def score(self, attacker):
        return super().score(dataclasses.replace(attacker, shadows=attacker.public_shadows))


def precision(jobs: list[Experiment], level: float) -> str:
    summaries = [job.run().summary for job in jobs]
    points = [
        at["roc"] for s in summaries for at in s["attacks"][0]["at_fpr"] if at["level"] == level
    ]
    rates = ([point[rate] for point in points] for rate in ("tpr", "fpr"))
    sizes = summaries[0]["records"]
    return estimate_text(mean_precision(*rates, sizes["member"], sizes["nonmember"]), digits=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*", help="such as cache_dir=DIR")
    arguments = parser.parse_args()
    present = reproduce.present(published.TABLES, arguments.data)
    common = [
        "experiment=tables",
        "seed=range(3)",
        f"data_dir={arguments.data}",
        *arguments.overrides,
    ]
    texts = joblib.Parallel(-1)(
        joblib.delayed(precision)(
            cost.experiments([*common, *reproduce.sweeps_of([source])[0], *control]),
            *published.TABLES[name],
        )
        for control in CONTROLS.values()
        for name, source in present.items()
    )
    rows = ([name, *texts[at * len(present) :][: len(present)]] for at, name in enumerate(CONTROLS))
    print(markdown(["", *present], rows))


if __name__ == "__main__":
    main()
