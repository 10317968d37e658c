"""Pack all that `make gpu` needs on a machine with torch, Lightning and timm but no network.

The archive holds this checkout and `.gpu/`: the small wheels that such machines lack, Location, and
half of CIFAR-10 as one lossless picture.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from mia.data.records import Records
from mia.data.sources.cifar import Cifar10
from mia.data.sources.shokri import Location

ROOT = Path(__file__).resolve().parents[3]
FOLDER = ROOT / ".gpu"
N_TRAIN, N_TEST, PER_ROW, MAX_BYTES = 25_000, 5_000, 200, 64 << 20
_PACKED = [f".gpu/{name}" for name in ("wheels", "location", "cifar10.webp", "cifar10_labels.npy")]
WITH_THEIR_NEEDS = ["pydantic", "optuna"]
COMMON = ["numpy", "packaging", "pyyaml", "tqdm", "markupsafe", "typing_extensions", "greenlet"]
PURE_PYTHON = [
    "antlr4-python3-runtime==4.9.3", "hydra-core<1.4", "hydra-joblib-launcher<1.3", "omegaconf<2.4",
    "opacus", "platformdirs", "pooch",
]  # fmt: skip


def pack_wheels(python: str) -> None:
    shutil.rmtree(wheels := FOLDER / "wheels", ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, *PURE_PYTHON], check=True)
    machine = ["--python-version", python, "--only-binary", ":all:"]
    machine += [f"--platform=manylinux{each}_x86_64" for each in ("2014", "_2_17", "_2_28")]
    subprocess.run([*pip, "download", *machine, "--dest", wheels, *WITH_THEIR_NEEDS], check=True)
    for wheel in wheels.iterdir():
        if wheel.name.partition("-")[0].lower() in COMMON:  # the machine's own must not be hidden
            wheel.unlink()


def pack_cifar(data: Path) -> None:
    whole, rng = Cifar10().load(data), np.random.default_rng(0)
    test = whole.n_train + rng.permutation(len(whole) - whole.n_train)[:N_TEST]
    records = whole.take(np.r_[rng.permutation(whole.n_train)[:N_TRAIN], test])
    sheet = records.features.reshape(-1, PER_ROW, 32, 32, 3).swapaxes(1, 2)
    picture = Image.fromarray(sheet.reshape(-1, 32 * PER_ROW, 3))
    picture.save(FOLDER / "cifar10.webp", lossless=True)
    np.save(FOLDER / "cifar10_labels.npy", records.labels.astype(np.uint8))


def cifar() -> tuple[Records, Records]:
    """Training and test images."""
    sheet = np.asarray(Image.open(FOLDER / "cifar10.webp")).reshape(-1, 32, PER_ROW, 32, 3)
    pixels = sheet.swapaxes(1, 2).reshape(-1, 32, 32, 3)
    records = Records.from_labels(pixels, np.load(FOLDER / "cifar10_labels.npy"))
    return records.take(slice(N_TRAIN)), records.take(slice(N_TRAIN, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10/ and location/")
    parser.add_argument("--python", default="3.12", help="its version on the GPU machine")
    arguments = parser.parse_args()
    (FOLDER / "location").mkdir(parents=True, exist_ok=True)
    Location().load(arguments.data)  # which downloads it if need be
    shutil.copy(arguments.data / "location" / "dataset_location.tgz", FOLDER / "location")
    pack_wheels(arguments.python)
    pack_cifar(arguments.data)
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    (archive := ROOT / "dist" / "mia-gpu.tar.gz").parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for name in [*filter(None, tracked.split("\0")), *_PACKED]:
            tar.add(ROOT / name, f"mia-gpu/{name}")
    size = archive.stat().st_size
    print(f"{archive}: {size / 2**20:.1f} MiB")
    sys.exit(f"That is over {MAX_BYTES >> 20} MiB." if size > MAX_BYTES else 0)


if __name__ == "__main__":
    main()
