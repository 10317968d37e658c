import hashlib
import io
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import cifar100_from_sheets, patterns, write_cifar, write_folder, write_idx
from PIL import Image

from mia.data.blinding import Blinded
from mia.data.io import decoding
from mia.data.member_list import ListedSplit
from mia.data.modalities.images import VIEWS, View
from mia.data.sources import cinic
from mia.data.sources.cifar import Cifar10, Cifar100
from mia.data.sources.cinic import Cinic10
from mia.data.sources.fashion_mnist import FashionMnist
from mia.data.sources.image_folder import ImageFolder
from mia.data.sources.imagenet import ImageNet
from mia.data.split import ROLES, OfficialSplit, RandomSplit
from mia.errors import InputError
from mia.lab.lab import Lab

HALF = RandomSplit(member=0.5, nonmember=0.1, calibration=0.1)


def load(path, **settings):
    return ImageFolder(path=path, **settings).load(None)


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "images", *patterns(120))


@pytest.fixture
def tree(tmp_path):
    write_folder(tmp_path / "imagenet" / "train", *patterns(120))
    write_folder(tmp_path / "imagenet" / "val", *patterns(45, seed=1))
    return tmp_path / "imagenet"


@pytest.mark.parametrize(
    ("mode", "format", "size"),
    [
        ("RGB", "JPEG", (500, 375)),
        ("RGB", "PNG", (3, 900)),
        ("RGB", "WEBP", (1, 1)),
        ("CMYK", "JPEG", (64, 80)),
        ("CMYK", "TIFF", (64, 80)),
        ("RGBA", "PNG", (20, 20)),
        ("P", "GIF", (20, 20)),
        ("L", "JPEG", (300, 300)),
        ("LA", "PNG", (20, 20)),
    ],
)
def test_any_image_decodes_to_its_colour_under_any_name(mode, format, size, tmp_path):
    colour = (128,) * 3 if mode[0] == "L" else (204, 102, 51)
    Image.new("RGB", size, colour).convert(mode).save(tmp_path / "a.JPEG", format)
    pixels = decoding.decode(tmp_path / "a.JPEG", 24)
    assert pixels.shape == (24, 24, 3)
    assert np.abs(pixels - np.array(colour)).max() <= 4


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.full((8, 8), 0x4000, np.uint16)).save(tmp_path / "a.png")
    assert (decoding.decode(tmp_path / "a.png", 8) == 0x40).all()


@given(st.sampled_from(["JPEG", "PNG", "GIF", "TIFF", "BMP"]), st.integers(0, 400), st.binary())
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_decodes_or_is_named(tmp_path_factory, format, at, junk):
    stream, file = io.BytesIO(), tmp_path_factory.getbasetemp() / "damaged"
    Image.fromarray(patterns(1)[0][0]).save(stream, format)
    file.write_bytes(stream.getvalue()[:at] + junk)
    try:
        outcome = decoding.decode(file, 16).shape
    except InputError as error:
        outcome = str(file) in str(error)
    assert outcome in ((16, 16, 3), True)


def test_a_folder_gives_its_pixels_and_labels(folder):
    pixels, labels = patterns(120)
    records, order = load(folder), np.argsort(labels, kind="stable")
    assert (records.classes, records.features.size) == (("class0", "class1", "class2"), 16)
    np.testing.assert_array_equal(records.labels, labels[order])
    np.testing.assert_array_equal(records.features.pixels(), pixels[order])


def test_stray_files_and_odd_names_change_nothing(folder):
    clean = load(folder).fingerprint
    first, second, third, *_ = sorted((folder / "class0").iterdir())
    for stray in ("README.md", "class0/Thumbs.db", "class0/._0001.png", "notes/todo.txt"):
        (folder / stray).parent.mkdir(exist_ok=True)
        (folder / stray).write_text("no image")
    os.mkfifo(folder / "class0" / "pipe")
    for hidden in (".ipynb_checkpoints", "class1/.ipynb_checkpoints", "__MACOSX"):
        shutil.copytree(folder / "class2", folder / hidden)
    first.rename(first.with_suffix(""))
    second.rename(second.with_suffix(".JPG"))
    third.rename(third.with_name(os.fsdecode(third.stem.encode() + b"\xff \xc3\xa9.png")))
    assert load(folder).fingerprint == clean


def test_train_and_val_are_sets_and_not_classes(tree):
    (tree / "train").rename(tree / "Train")
    records = load(tree)
    assert (len(records.classes), records.n_train, len(records)) == (3, 120, 165)
    (tree / "val" / "class1").rename(tree / "val" / "other")
    with pytest.raises(InputError, match="other is no class"):
        load(tree)


def test_a_class_may_be_called_train(folder):
    (folder / "class0").rename(folder / "train")
    assert load(folder).classes == ("class1", "class2", "train")


def test_a_missing_or_flat_folder_is_explained(folder, tmp_path):
    with pytest.raises(InputError, match="two or more folders"):
        load(folder / "class0")
    with pytest.raises(InputError, match="There is no folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match=r"image-net\.org"):
        ImageNet().load(tmp_path)


def test_unreadable_images_are_all_named_and_only_their_classes_are_read_again(
    folder, tmp_path, monkeypatch
):
    noise = Image.fromarray(patterns(1, size=200)[0][0])
    noise.save(cut := folder / "class1" / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-3000])  # its header is whole
    (dangling := folder / "class1" / "dangling.png").symlink_to(tmp_path / "gone")
    lab = Lab(tmp_path / "cache")
    with pytest.raises(InputError, match=r"cut\.jpg.*dangling\.png"):
        lab.inspect(HALF.apply(load(folder), 0))

    cut.unlink(), dangling.unlink()
    read, inspect = [], decoding.inspect
    monkeypatch.setattr(decoding, "inspect", lambda file: read.append(file) or inspect(file))
    split = lab.inspect(HALF.apply(load(folder), 1))
    assert {file.parent.name for file in read} == {"class1"}
    assert split.public.fingerprint == HALF.apply(load(folder), 1).public.fingerprint


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    folder = write_folder(tmp_path / "a", *patterns(120), suffix=".bmp")

    def fingerprints(path):
        split = Lab(tmp_path / "cache").inspect(HALF.apply(load(path), 0))
        return [split[role].fingerprint for role in ROLES]

    before = fingerprints(folder)
    assert fingerprints(shutil.copytree(folder, tmp_path / "b")) == before
    file = next((folder / "class0").iterdir())
    status = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b"\0")  # the same size, and then the same time
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprints(folder) != before


def test_views_are_mirrors_and_shifts_alike_for_files_and_arrays(folder):
    records = load(folder, image_size=32).take(slice(3))
    pixels = records.features.pixels()
    np.testing.assert_array_equal(View(mirrored=True).apply(pixels), pixels[:, :, ::-1])
    np.testing.assert_array_equal(
        View(down=1, right=-1).apply(pixels)[:, 2:, :-2], pixels[:, :-2, 2:]
    )
    for view in VIEWS:
        np.testing.assert_array_equal(records.viewed(view).features.pixels(), view.apply(pixels))
    assert len({records.viewed(view).fingerprint for view in VIEWS}) == 18


@pytest.mark.parametrize(("dataset", "protocol"), [(Cifar10, 2), (Cifar100, 4), (Cifar10, 5)])
def test_cifar_reads_as_torchvision_does(dataset, protocol, tmp_path, monkeypatch):
    from torchvision.datasets import cifar

    n = 10 if dataset is Cifar10 else 100
    parts = patterns(50, n, 32), patterns(20, n, 32, seed=1)
    unpacked = write_cifar(tmp_path / dataset.name, *parts, list(map(str, range(n))), protocol)
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)
    theirs = getattr(cifar, f"CIFAR{n}")
    train, test = (theirs(unpacked.parent, train=train) for train in (True, False))
    assert (dataset.md5, f"{dataset().url}/{dataset.archive}") == (theirs.tgz_md5, theirs.url)

    records = dataset().load(tmp_path)
    np.testing.assert_array_equal(records.features, np.concatenate([train.data, test.data]))
    assert (records.labels.tolist(), records.n_train) == (train.targets + test.targets, 50)
    archive = shutil.make_archive(tmp_path / "packed", "gztar", unpacked.parent)
    assert dataset(path=archive).load(None).fingerprint == records.fingerprint


@pytest.mark.slow
def test_the_real_cifar100_has_its_published_channel_means(real_data, tmp_path):
    records = Cifar100(path=cifar100_from_sheets(real_data / "cifar100", tmp_path)).load(None)
    means = records.features[: records.n_train].reshape(-1, 3).T.copy().mean(axis=1) / 255
    np.testing.assert_allclose(means, [0.5071, 0.4865, 0.4409], atol=1e-4)
    split = OfficialSplit().apply(records, 0)
    assert [len(split[role]) for role in ROLES] == [25_000, 5_000, 5_000, 25_000]


def test_a_cifar_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = write_cifar(tmp_path, patterns(5, size=32), patterns(5, size=32), list("abc"))
    for content in (Trap(), np.array([None])):
        (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": content}))
        with pytest.raises(InputError, match=r"it would run|other than integers"):
            Cifar100(path=folder).load(None)
    assert not (tmp_path / "ran").exists()


def test_a_download_with_the_wrong_checksum_is_refused(server, tmp_path):
    server.files["/cifar-10-python.tar.gz"] = server.files["/train-images-idx3-ubyte.gz"] = b"no"
    for dataset in (Cifar10, FashionMnist):
        with pytest.raises(InputError, match="checksum is wrong"):
            dataset(url=server.url).load(tmp_path)
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_fashion_mnist_reads_as_torchvision_does(tmp_path):
    from torchvision.datasets import mnist, utils

    pixels, labels = patterns(30, 10, 28)
    grey = pixels[..., 0]
    raw = tmp_path / "fashion_mnist" / "FashionMNIST" / "raw"
    write_idx(raw, (grey[:20], labels[:20]), (grey[20:], labels[20:]))
    records = FashionMnist().load(tmp_path)
    for file in list(raw.iterdir()):
        utils.extract_archive(file, remove_finished=True)
    theirs = mnist.FashionMNIST(tmp_path / "fashion_mnist", train=False)
    np.testing.assert_array_equal(records.features[records.n_train :, ..., 0], theirs.data)
    assert (records.labels[20:].tolist(), list(records.classes)) == (
        theirs.targets.tolist(),
        theirs.classes,
    )
    assert FashionMnist().load(tmp_path).fingerprint == records.fingerprint


def test_cinic_is_downloaded_once_and_trains_on_train_and_valid(server, tmp_path, monkeypatch):
    for seed, part in enumerate(("train", "valid", "test")):
        write_folder(tmp_path / "source" / part, *patterns(9, size=32, seed=seed))
    shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "source")
    content = server.files["/CINIC-10.tar.gz"] = (tmp_path / "packed.tar.gz").read_bytes()
    monkeypatch.setattr(cinic, "_MD5", f"md5:{hashlib.md5(content).hexdigest()}")
    for _ in range(2):
        records = Cinic10(url=server.url).load(tmp_path / "data")
    assert (records.n_train, len(records), len(server.requests)) == (18, 27, 1)
    assert Cinic10(path=tmp_path / "source").load(None).fingerprint == records.fingerprint


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "cinic10").mkdir()
    with tarfile.open(tmp_path / "cinic10" / "CINIC-10.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../../../escaped"))
    with pytest.raises(InputError, match="Cannot unpack"):
        Cinic10().load(tmp_path)
    assert not list(tmp_path.rglob("escaped"))


def test_which_set_each_split_takes_its_roles_from(tree):
    records = ImageNet().load(tree.parent)

    def from_test_set(split):
        assert len(np.unique(np.concatenate([split[r].ids for r in ROLES]))) == sum(
            len(split[role]) for role in ROLES
        )
        return [float(np.mean(split[role].ids >= 120)) for role in ROLES], split.may_be_shifted

    assert from_test_set(HALF.apply(records, 0)) == ([0, 0, 0, 0], False)
    assert from_test_set(OfficialSplit().apply(records, 0)) == ([0, 1, 1, 0], True)
    assert from_test_set(ListedSplit(members="train").apply(records, 0)) == ([0, 1, 1, 1], True)
    assert len(HALF.apply(records, 0).member) == len(OfficialSplit().apply(records, 0).member) == 60
    assert not hasattr(Blinded.of(OfficialSplit().apply(records, 0), 0).candidates, "n_train")
    with pytest.raises(InputError, match="needs a test set"):
        OfficialSplit().apply(load(tree / "train"), 0)


def test_a_subset_keeps_the_proportions(tree):
    records = load(tree)
    split = OfficialSplit(subset=83).apply(records, 0)
    assert [len(split[role]) for role in ROLES] == [30, 11, 11, 30]
    with pytest.raises(InputError, match=r"Raise split\.subset"):
        OfficialSplit(subset=40).apply(records, 0)


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: name,
        lambda name: f"./{name}\r",
        lambda name: f'"/elsewhere/data/{name}"\n',
        lambda name: name.replace("/", "\\"),
        lambda name: f" {name.removeprefix('train/')} ",
    ],
)
def test_a_member_list_as_people_write_it(spell, tree, tmp_path):
    records = load(tree)
    rows = [row for row in range(0, 120, 2) if records.features.names[row][-8:] > b"0045.png"]
    names = [records.features.names[row].decode() for row in rows]
    (tmp_path / "list").write_text("\n".join(map(spell, names)), encoding="utf-8-sig")
    split = ListedSplit(members=tmp_path / "list").apply(records, 0)
    assert sorted(split.member.ids) == rows
    assert not split.may_be_shifted


def test_a_line_that_names_no_single_record_is_an_error(tree, tmp_path):
    arrays = Cifar10(path=write_cifar(tmp_path, *[patterns(50, size=32)] * 2, list("0123456789")))
    for records, good, bad in [
        (load(tree), "train/class0", "nobody.png"),
        (load(tree), "train/class0", "0001.png"),  # in train and in val
        (arrays.load(None), "7", "100"),
    ]:
        good = good if good == "7" else next((tree / good).iterdir())
        (tmp_path / "list").write_text(f"{good}\n\n{bad}\n")
        with pytest.raises(InputError, match=f"Line 3 .*'{bad}'"):
            ListedSplit(members=tmp_path / "list").apply(records, 0)
