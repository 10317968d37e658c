"""The one-run bound on epsilon: how high it gets, whether it holds, and which bugs it catches."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import opacus
import torch
from scipy import special

import mia
from mia.attacks.loss import Loss
from mia.attacks.surrogate import Surrogate
from mia.data.canaries import CanarySplit
from mia.data.sources.shokri import Location
from mia.defenses.dp_sgd import DpSgd
from mia.experiment import Experiment
from mia.models.mlp import Mlp
from scripts.benchmarks.attack_suite import ONE_CORE
from scripts.measure import markdown

RECIPES = {
    "Batches of 64, the default": Mlp(**ONE_CORE),
    "Batches of 512, rate 0.003": Mlp(batch_size=512, learning_rate=0.003, **ONE_CORE),
}
BUGS = ["none", "no noise", "noise divided by the batch size", "no clipping"]
BATCH, EPOCHS, MEMBERS = 256, 10, 1500


def spread(bounds: list[float]) -> str:
    return f"{np.mean(bounds):.2f} ({min(bounds):.2f} to {max(bounds):.2f})"


def bound_of(data: Path, out: Path, target: Mlp, seed: int, attack, epsilon=8.0, **split) -> float:
    experiment = Experiment(
        dataset=Location(),
        target=target,
        attacks=[attack],
        defense=DpSgd(epsilon=epsilon),
        split=CanarySplit(**split),
        seed=seed,
        data_dir=data,
        cache_dir=out,
    )
    return experiment.run().summary["epsilon"]["lower_bound"]


def power(data: Path, out: Path, seeds: int) -> str:
    default, rows = Surrogate(**ONE_CORE), []
    columns = {
        "Mislabelled": (Loss(), {"kind": "mislabelled"}),
        "Outliers": (Loss(), {"kind": "outliers"}),
        "Crafted": (Loss(), {}),
        "Twice as many": (Loss(), {"count": 4000}),
        "The defaults": (default, {}),
    }
    for name, target in RECIPES.items():
        bounds = [
            [bound_of(data, out, target, seed, attack, **split) for seed in range(seeds)]
            for attack, split in columns.values()
        ]
        ratio = np.mean(bounds[-1]) / np.mean(bounds[0])
        rows.append([name, *map(spread, bounds), f"{ratio:.1f}x"])
    header = ["Recipe", *columns, "Over mislabelled"]
    return markdown(header, rows)


def with_opacus(X: np.ndarray, y: np.ndarray, bug: str, seed: int) -> torch.nn.Module:
    """An owner's training at a claimed epsilon of 1, with none of mia in it."""
    torch.manual_seed(seed)
    network = torch.nn.Sequential(
        torch.nn.Linear(X.shape[1], 64), torch.nn.Tanh(), torch.nn.Linear(64, 30)
    )
    data = torch.utils.data.TensorDataset(torch.tensor(X).float(), torch.tensor(y))
    private, optimizer, loader = opacus.PrivacyEngine(accountant="rdp").make_private_with_epsilon(
        module=network,
        optimizer=torch.optim.Adam(network.parameters(), 0.01),
        data_loader=torch.utils.data.DataLoader(data, BATCH),
        target_epsilon=1,
        target_delta=1e-5,
        epochs=EPOCHS,
        max_grad_norm=1.0,
    )
    optimizer.noise_multiplier /= {BUGS[1]: np.inf, BUGS[2]: BATCH, BUGS[3]: 1e6}.get(bug, 1)
    if bug == "no clipping":  # the noise is their product, and stays as it was
        optimizer.max_grad_norm = 1e6
    for _ in range(EPOCHS):
        for inputs, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(private(inputs), labels).backward()
            optimizer.step()
    return private.to_standard_module()


def members_of(data: Path) -> tuple[np.ndarray, np.ndarray]:
    records = Location().load(data).take(slice(MEMBERS))
    return np.asarray(records.features, np.float32), records.labels


def bugs(data: Path, out: Path, seeds: int) -> str:
    rows = []
    for bug in BUGS:
        runs = [
            mia.audit_epsilon(
                partial(with_opacus, bug=bug, seed=seed), members_of(data), epsilon=1, seed=seed
            )
            for seed in range(seeds)
        ]
        bounds = [each.summary["epsilon"]["lower_bound"] for each in runs]
        rows.append([bug, spread(bounds), f"{sum(each.refutes_claim for each in runs)} of {seeds}"])
    return markdown(["Bug", "Bound", "Refuted"], rows)


def randomised_response(X: np.ndarray, y: np.ndarray, epsilon: float, seed: int):
    """A model that tells of each row whether it was trained on, and lies with the least chance."""
    seen, rng, told = {row.tobytes() for row in X}, np.random.default_rng([seed, 1]), {}

    def ask(batch: np.ndarray) -> np.ndarray:
        for key in map(np.ndarray.tobytes, batch):
            if key not in told:
                told[key] = (key in seen) == (rng.random() < special.expit(epsilon))
        return np.array([0.0 if told[row.tobytes()] else 9.0 for row in batch])

    return ask


def validity(data: Path, out: Path, seeds: int) -> str:
    runs, small = (
        range(20 * seeds),
        Mlp(hidden=[32], epochs=3, batch_size=1000, learning_rate=0.1, **ONE_CORE),
    )
    X = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    told = [
        mia.audit_epsilon(
            partial(randomised_response, epsilon=1.0, seed=seed),
            (X, X[:, 0] / 100),
            epsilon=1,
            n_canaries=1000,
            seed=seed,
            release="api",
        ).summary["epsilon"]["lower_bound"]
        for seed in runs
    ]
    trained = [
        bound_of(data, out, small, seed, Loss(), 0.5, count=500, member=0.05) for seed in runs
    ]
    rows = [
        [name, true, spread(bounds), f"{sum(each > true for each in bounds)} of {len(runs)}"]
        for name, true, bounds in [("Randomised response", 1, told), ("DP-SGD", 0.5, trained)]
    ]
    return markdown(["Mechanism", "True epsilon", "Bound", "Above it"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (power, bugs, validity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5, help="validity takes 20 times as many")
    parser.add_argument("--out", type=Path, default=Path("outputs/canaries"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name in arguments.only:
        print(parts[name](arguments.data, arguments.out, arguments.seeds), flush=True)


if __name__ == "__main__":
    main()
