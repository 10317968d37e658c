"""Images written to disk in the layouts that the datasets are distributed in."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image


def patterns(n, n_classes=3, size=16, seed=0):
    """Noisy images whose class shows in their colour, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % n_classes)
    colours = np.random.default_rng(0).uniform(70, 190, (n_classes, 1, 1, 3))
    pixels = colours[labels] + rng.normal(0, 30, (n, size, size, 3))
    return pixels.clip(0, 255).astype(np.uint8), labels


def write_folder(root, pixels, labels, suffix=".png"):
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (root / f"class{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / f"class{label}" / f"{number:04}{suffix}")
    return root


def write_cifar(root, train, test, names, protocol=2):
    """`train` and `test` are (pixels, labels). Ten names give CIFAR-10's layout."""

    def batch(pixels, labels, key):
        return {"data": pixels.transpose(0, 3, 1, 2).reshape(len(pixels), -1), key: labels.tolist()}

    if len(names) == 10:
        folder = root / "cifar-10-batches-py"
        parts = zip(*(np.array_split(values, 5) for values in train), strict=True)
        files = {f"data_batch_{i + 1}": batch(*part, "labels") for i, part in enumerate(parts)}
        files |= {"test_batch": batch(*test, "labels"), "batches.meta": {"label_names": names}}
    else:
        folder = root / "cifar-100-python"
        files = {"train": batch(*train, "fine_labels"), "test": batch(*test, "fine_labels")}
        files["meta"] = {"fine_label_names": names}
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(pickle.dumps(content, protocol))
    return folder


def write_idx(root, train, test):
    root.mkdir(parents=True)
    for part, (pixels, labels) in (("train", train), ("t10k", test)):
        for name, values in (("images-idx3", pixels), ("labels-idx1", labels.astype(np.uint8))):
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            (root / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.tobytes()))
    return root


def cifar100_from_sheets(sheets, root):
    """The copy of CIFAR-100 in the real test data, as the official files."""

    def read(name):
        grid = np.asarray(Image.open(sheets / f"{name}.webp")).reshape(100, 32, 100, 32, 3)
        return grid.swapaxes(1, 2).reshape(-1, 32, 32, 3)

    labels = np.load(sheets / "labels.npz")
    train = np.concatenate([read(f"train_{number}") for number in range(5)]), labels["train_labels"]
    test = read("test"), labels["test_labels"]
    return write_cifar(root, train, test, labels["class_names"].tolist(), protocol=4)
