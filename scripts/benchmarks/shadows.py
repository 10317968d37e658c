"""Train MLP shadows with mia and with a plain Lightning loop, on the same rows and recipe."""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from mia.data.blinding import Blinded
from mia.data.digits import Digits
from mia.data.modalities.encoding import Encoder
from mia.data.records import Dataset, Records
from mia.data.sources.acs import Acs
from mia.data.sources.shokri import Location
from mia.data.split import RandomSplit
from mia.lab.lab import Lab
from mia.lab.shadows import ShadowPlan, train_shadows
from mia.models.mlp import Mlp
from mia.runtime.hardware import Hardware
from mia.training import loop
from mia.training.base import Model
from scripts.measure import markdown

RECIPE = Mlp()
HEADER = ["Data", "Rows per shadow", "Plain", "mia", "Ratio", "Accuracy, plain", "Accuracy, mia"]


class Plain(pl.LightningModule):
    """The baseline, with logging, checkpoints and bars turned off in its favour."""

    def __init__(self, records: Records, seed: int) -> None:
        super().__init__()
        loop.quieten()
        torch.manual_seed(seed)
        self.encoder = Encoder.fit(records.features)
        widths = [self.encoder.width, *RECIPE.hidden, len(records.classes)]
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.Tanh())]
        self.network = nn.Sequential(*layers[:-1])
        rows = TensorDataset(self.encode(records), torch.tensor(records.labels))
        trainer = pl.Trainer(
            devices=1,
            max_epochs=RECIPE.epochs,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(self, DataLoader(rows, RECIPE.batch_size, shuffle=True))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), RECIPE.learning_rate)

    def encode(self, records: Records) -> Tensor:
        return torch.from_numpy(self.encoder.transform(records.features))

    def logits(self, records: Records) -> np.ndarray:
        return self.network(self.encode(records)).detach().numpy()


def accuracy(models: list[Model], records: Records) -> str:
    each = [np.mean(model.logits(records).argmax(axis=1) == records.labels) for model in models]
    return f"{100 * np.mean(each):.1f} ± {100 * np.std(each, ddof=1) / len(each) ** 0.5:.1f}%"


def compare(
    name: str,
    dataset: Dataset,
    data: Path,
    repeats: int,
    count: int = 16,
    timed: int = 16,
    hardware: Hardware = RECIPE.hardware,
) -> list[str]:
    """The plain loop trains one model after another, so `timed` of them stand for all."""
    split = RandomSplit().apply(dataset.load(data), seed=0)
    blinded = Blinded.of(split, seed=0)
    plan = ShadowPlan(blinded.candidates, blinded.public, len(split.member), seed=0)
    jobs = [plan.job(index) for index in range(timed)]
    theirs, ours = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            plain = [Plain(job.records(), job.seed) for job in jobs]
            switch = time.perf_counter()
            shadows = train_shadows(
                Lab(Path(cache)), replace(RECIPE, hardware=hardware), plan, count
            )
            ours.append(time.perf_counter() - switch)  # writing the cache included
            theirs.append((switch - start) * count / timed)
            accuracies = [accuracy(models, blinded.held_out) for models in (plain, shadows.models)]
    slow, fast = statistics.median(theirs), statistics.median(ours)
    cells = [name, f"{plan.shadow_size:,}", f"{slow:.1f} s", f"{fast:.1f} s", f"{slow / fast:.1f}x"]
    return cells + accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="holds location/ and acs2018/income_ny.parquet"
    )
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    datasets: dict[str, Dataset] = {"digits": Digits()}
    if data := arguments.data:
        income = Acs(path=data / "acs2018" / "income_ny.parquet")
        datasets |= {"Location": Location(), "ACS Income NY": income}
    print(markdown(HEADER, []), end="")
    for name, dataset in datasets.items():
        print(f"| {' | '.join(compare(name, dataset, data, arguments.repeats))} |", flush=True)


if __name__ == "__main__":
    main()
