"""Folders of images at scale: the time to index them, and memory as their number grows.

The trees are in ImageNet's layout, with 1,000 classes, and hold links to a few real photos.
"""

import argparse
import itertools
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from mia.data.blinding import Blinded
from mia.data.sources.imagenet import ImageNet
from mia.data.split import RandomSplit
from mia.lab.lab import Lab
from scripts.measure import RUN_PY, measure

N_CLASSES, IMAGENET_TRAIN = 1000, 1_281_167
HALF = RandomSplit(member=0.5, nonmember=0.1, calibration=0.1)
# Small networks on small crops, so that what grows with the number of images stands out.
SMALL = ["target=fastnet", "target.width=8", "target.image_size=16", "target.epochs=1"]
BACKBONE = ["regressor.name=test_convnext", "regressor.image_size=32", "attack.queries=1"]
RUNS = {
    "`quantile`, `finetuned`": [*BACKBONE, "regressor.epochs=1", "regressor.batch_size=128"],
    "`lira`, 2 shadows": ["attack=lira", "attack.n_shadows=2", "attack.queries=1"],
    "`combined`, no shadows": ["attack=combined", "attack.n_shadows=0", "attack.backbone=null"],
}


def link_tree(root: Path, photos: list[Path], count: int) -> Path:
    for number, photo in zip(range(count), itertools.cycle(photos)):
        folder = root / "train" / f"n{number % N_CLASSES:08}"
        if number < N_CLASSES:
            folder.mkdir(parents=True)
        os.link(photo, folder / f"{folder.name}_{number // N_CLASSES}.JPEG")
    return root


def indexing(scratch: Path, photos: list[Path]) -> None:
    root = link_tree(scratch / "full", photos, IMAGENET_TRAIN)
    start = time.perf_counter()
    Blinded.of(HALF.apply(ImageNet(path=root).load(scratch), 0), 0)
    print(f"Indexing and splitting {IMAGENET_TRAIN:,} files: {time.perf_counter() - start:.1f} s")
    sample = RandomSplit(subset=50_000).apply(ImageNet(path=root).load(scratch), 0)
    for occasion in ("first", "second"):
        start = time.perf_counter()
        Lab(scratch / "cache").inspect(sample)
        rate = 50_000 / (time.perf_counter() - start)
        print(f"Checking 50,000 of them, the {occasion} time: {rate:,.0f} a second", flush=True)


def memory(scratch: Path, photos: list[Path], counts: list[int], pattern: str) -> None:
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("test_convnext").state_dict(), weights := scratch / "b.safetensors")
    print("| Attack | Images | Time | Peak memory | Cache |\n|---|--:|--:|--:|--:|")
    roots = {count: link_tree(scratch / str(count), photos, count) for count in counts}
    runs = [each for each in RUNS.items() if re.search(pattern, each[0])]
    for (name, overrides), count in itertools.product(runs, counts):
        cache = tempfile.mkdtemp(dir=scratch)
        places = [f"cache_dir={cache}", f"hydra.run.dir={scratch / 'out'}"]
        data = ["dataset=imagenet", f"dataset.path={roots[count]}", f"regressor.weights={weights}"]
        seconds, gigabytes = measure([*RUN_PY, *data, *SMALL, *overrides, *places])
        stored = sum(file.stat().st_size for file in Path(cache).rglob("*") if file.is_file())
        figures = f"{seconds:.0f} s | {gigabytes:.2f} GB | {stored / 1e9:.2f} GB"
        print(f"| {name} | {count:,} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs anywhere below it")
    parser.add_argument("--counts", type=int, nargs="+", default=[12_800, 128_000])
    parser.add_argument(
        "--only", default="", help="a pattern for the attacks; it skips the indexing"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        photos = sorted(shutil.copytree(arguments.photos, scratch / "photos").rglob("*.JPEG"))
        memory(scratch, photos, arguments.counts, arguments.only)
        if not arguments.only:
            indexing(scratch, photos)


if __name__ == "__main__":
    main()
