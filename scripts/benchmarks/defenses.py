"""MemGuard's phase I and non-local means, against loops over single records."""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mia.data.records import Records
from mia.data.sources.shokri import Location
from mia.data.split import MemGuardSplit
from mia.defenses.memguard import MemGuard
from mia.defenses.nlm import NonLocalMeans
from mia.lab.lab import Lab
from mia.models.mlp import SgdMlp

# Not `from tests import`: folktables installs a package of that name.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
import plain_defenses

DENOISER = NonLocalMeans(t=15, f=1, h=0.25)
LOOPED = 60  # records; the loops are timed on a sample


def each(work: Callable[[np.ndarray], object], rows: np.ndarray) -> float:
    """Seconds per row, the best of two runs."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work(rows)
        times.append(time.perf_counter() - start)
    return min(times) / len(rows)


def looped(work: Callable[[np.ndarray], object], rows: np.ndarray) -> float:
    return each(lambda sample: list(map(work, sample)), rows[:LOOPED])


def memguard(data: Path, cache: Path) -> None:
    lab, split = Lab(cache), MemGuardSplit().apply(Location().load(data), 0)
    target = lab.fit("target", SgdMlp(), split.member, 0)
    queries = Records.concatenate([split.member, split.nonmember])
    ranked = np.random.default_rng(0).permutation(-np.sort(-target.logits(queries)))
    print("| Defense classifier | Per record, looped | Batched | Ratio |\n|---|--:|--:|--:|")
    for hidden in [(256, 128, 64), (512, 256, 128, 64)]:
        defense = MemGuard(hidden=hidden)
        examples = defense.examples(target.logits(split.member), target.logits(split["defender"]))
        stored = lab.fit("defense", defense.learner, examples, 0, "helpers")
        search = defense.learner.load(stored.entry.folder)
        fast = each(
            lambda z, s=search: s.predict(Records(z, queries.labels, queries.ids, ())), ranked
        )
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the loop is faster on one
        slow = looped(partial(plain_defenses.phase_one, search.classifier.weights), ranked)
        torch.set_num_threads(threads)
        name = "-".join(map(str, hidden))
        print(f"| {name} | {1e3 * slow:.0f} ms | {1e3 * fast:.2f} ms | {slow / fast:.0f}x |")


def denoising() -> None:
    rng = np.random.default_rng(0)
    print("\n| Classes | Per record, looped | Vectorised | Ratio |\n|--:|--:|--:|--:|")
    for width in (8, 30, 100):
        vectors = rng.dirichlet(np.full(width, 0.1), 20_000)
        slow = looped(partial(plain_defenses.non_local_means, t=15, f=1, h=0.25), vectors)
        fast = each(DENOISER.denoise, vectors)
        print(f"| {width} | {1e6 * slow:,.0f} µs | {1e6 * fast:.1f} µs | {slow / fast:.0f}x |")
    for n in (100_000, 1_000_000):
        vectors = rng.dirichlet(np.full(100, 0.1), n)
        tracemalloc.start()
        start = time.perf_counter()
        size = DENOISER.denoise(vectors).nbytes
        seconds, extra = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] - size
        tracemalloc.stop()
        print(f"{n:,} x 100: {seconds:.1f} s, {extra / 1e6:.1f} MB beside the input and the output")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("--cache", type=Path, default=Path("outputs/bench_defenses"))
    arguments = parser.parse_args()
    memguard(arguments.data, arguments.cache)
    denoising()


if __name__ == "__main__":
    main()
