"""What an experiment will cost on this machine, from short trainings of its networks.

python -m scripts.benchmarks.cost experiment=vision dataset=imagenet data_dir=DIR
"""

import argparse
import dataclasses
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra

from mia.attacks.regressors.backbones import FineTuned
from mia.cli.config import CONF, build, resolve
from mia.cli.sweeps.grid import jobs_of
from mia.data.records import Records
from mia.data.split import Split
from mia.experiment import Experiment
from mia.models.vision.convnets import ConvNet, Timm
from mia.training.base import Learner

PROBE_BATCHES = 3


def experiments(overrides: Sequence[str]) -> list[Experiment]:
    """One for each job."""
    chosen = [each for each in overrides if each.startswith("experiment=")]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("config", chosen, return_hydra_config=True)
        loader = GlobalHydra.instance().config_loader()
        jobs = jobs_of(loader, config, overrides)
        return [build(resolve(loader.load_sweep_config(config, list(job))))[0] for job in jobs]


def trainings(job: Experiment, split: Split) -> Iterator[tuple[tuple, Learner, Records, float]]:
    """What tells each apart, its recipe, its records, and how many whole trainings it is worth."""
    [attack], search_seed = job.attacks, job.seed if job.search_seed is None else job.search_seed
    yield ("target", job.seed), job.target, split.member, 1
    if trials := getattr(job.target, "search_trials", 0):
        yield ("search", search_seed), job.target, split.member, trials
    for index in range(getattr(attack, "n_shadows", 0)):
        yield ("shadow", index, job.seed), job.shadow or job.target, split.member, 1
    regressor, trials = getattr(attack, "regressor", None), getattr(attack, "search_trials", 0)
    if isinstance(regressor, FineTuned):
        fields = ("name", "image_size", "epochs", "batch_size", "hardware")
        twin = Timm(**{name: getattr(regressor, name) for name in fields})
        worth = 1 + trials * regressor.search_epochs / regressor.epochs
        yield (attack, job.target, job.seed), twin, split.public, worth
    elif trials:  # trees like the target's
        yield (attack, search_seed), job.target, split.public, trials


def probe(recipe: Learner, records: Records) -> tuple[float, int]:
    """The seconds and bytes of one model."""
    epochs, sample = 1, records
    if isinstance(recipe, ConvNet):
        sample = records.take(slice(PROBE_BATCHES * recipe.schedule.batch_size))
        epochs, recipe = recipe.schedule.epochs, dataclasses.replace(recipe, epochs=1)
    elif hasattr(recipe, "epochs"):
        epochs, recipe = recipe.epochs, dataclasses.replace(recipe, epochs=1)
    for _ in range(2):  # the first loads libraries and compiles
        start = time.perf_counter()
        model = recipe.fit(sample, 0)
        seconds = (time.perf_counter() - start) * epochs * len(records) / len(sample)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        return seconds, sum(file.stat().st_size for file in Path(folder).iterdir())


def statement(overrides: Sequence[str]) -> str:
    jobs, splits, probes, costs = experiments(overrides), {}, {}, {}
    for job in jobs:
        if job.dataset not in splits:
            splits[job.dataset] = job.split.apply(job.dataset.load(job.data_dir), 0)
        for key, recipe, records, worth in trainings(job, splits[job.dataset]):
            if (kind := (job.dataset, recipe, len(records))) not in probes:
                probes[kind] = probe(recipe, records)
            costs[*kind, *key] = probes[kind][0] * worth, probes[kind][1]
    seconds, size = map(sum, zip(*costs.values(), strict=True))
    return (
        f"{len(jobs):,} jobs need {len(costs):,} models and searches: about {seconds / 3600:,.1f} "
        f"hours on this machine and {size / 1e9:,.1f} GB of weights, on an empty cache. Queries, "
        "defenses and small attack models come on top, and a tuned recipe may be slower."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="as for run.py")
    print(statement(parser.parse_args().overrides))


if __name__ == "__main__":
    main()
