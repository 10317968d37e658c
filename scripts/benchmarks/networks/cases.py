"""Image networks, each trained 18 times on halves of one set of records.

Any of the 18 can be the target. Those of the other eight pairs are then its true shadows.
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mia.data.sources.cifar import Cifar10, Cifar100
from mia.lab.lab import Lab
from mia.lab.shadows import ShadowPlan, Shadows, train_shadows
from mia.models.vision.convnets import ConvNet, FastNet, HistologyCnn, ResNet, Timm
from mia.runtime.hardware import Hardware

N_MODELS = 18
ONE_CORE = {"hardware": Hardware(threads=1)}
TUNED = {"pretrained": True, "image_size": 64, "epochs": 4, **ONE_CORE}
FASTNET = FastNet(width=16, **ONE_CORE)
PLAIN = HistologyCnn(recipe="adamw", epochs=15, learning_rate=2e-3, augment=False, **ONE_CORE)
RESNET = ResNet(
    depth=10, stem="imagenet", recipe="lira", epochs=10, batch_size=128, augment=False, **ONE_CORE
)
TUNED_RESNET = Timm(name="resnet18.a1_in1k", learning_rate=1e-3, **TUNED)
TUNED_VIT = Timm(name="vit_tiny_patch16_224.augreg_in21k_ft_in1k", learning_rate=2e-4, **TUNED)


class Case(NamedTuple):
    dataset: Cifar10 | Cifar100
    recipe: ConvNet
    n_members: int
    is_held_out: bool = True

    def models(self, data: Path, out: Path, count: int = N_MODELS) -> Shadows:
        records = self.dataset.load(data)
        rows = np.random.default_rng(0).permutation(len(records))[: 2 * self.n_members]
        pool = records.take(rows)
        plan = ShadowPlan(pool, pool.take(slice(0)), self.n_members, seed=0)
        return train_shadows(Lab(out / "cache"), self.recipe, plan, count)


CASES = {
    "fastnet, CIFAR-100": Case(Cifar100(), FASTNET, 2000, is_held_out=False),
    "fastnet, CIFAR-10": Case(Cifar10(), FASTNET, 2000),
    "plain CNN, CIFAR-100": Case(Cifar100(), PLAIN, 2000, is_held_out=False),
    "ResNet-10, CIFAR-10": Case(Cifar10(), RESNET, 2000),
    "tuned ResNet-18, CIFAR-10": Case(Cifar10(), TUNED_RESNET, 1000),
    "tuned ViT-Tiny, CIFAR-100": Case(Cifar100(), TUNED_VIT, 1000),
}


def parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds cifar10/ and cifar100/")
    parser.add_argument("--cases", default="", help="a pattern for their names")
    parser.add_argument("--out", type=Path, default=Path("outputs/networks"))
    return parser


def chosen(pattern: str) -> dict[str, Case]:
    return {name: case for name, case in CASES.items() if re.search(pattern, name)}
