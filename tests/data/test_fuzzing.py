"""Whatever a file holds, our readers give a result or an InputError."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, blobs, loans
from hypothesis import given
from hypothesis import strategies as st
from image_files import patterns, write_cifar, write_folder, write_idx

from mia.audits.files import Layout
from mia.data.io.table_file import TableFile
from mia.data.member_list import ListedSplit
from mia.data.sources.acs import Acs
from mia.data.sources.chmnist import ChMnist
from mia.data.sources.cifar import Cifar100
from mia.data.sources.cinic import Cinic10
from mia.data.sources.fashion_mnist import FashionMnist
from mia.data.sources.shokri import Location
from mia.data.sources.table import Table
from mia.errors import InputError
from mia.lab.cache import Cache, read_entry
from mia.lab.upkeep import Store
from mia.report.comparison import tables
from mia.report.comparison.comparison import Comparison
from mia.report.results import Results

RESULTS = ROOT / "tests" / "fixtures" / "format_1_audit"
NOWHERE = "none://"  # nothing is downloaded
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 2, 8, 10**6]), st.binary(max_size=8)),
    min_size=1,
    max_size=3,
)
CELLS = st.one_of(
    st.sampled_from(
        ["", "0", "1", "1", "0.5", "0,5", "-1", "1e999", "nan", "yes", "2020-13-01", '"']
    ),
    st.text(max_size=4),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**30) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


def damaged(content, edits):
    for place, removed, inserted in edits:
        at = int(place * len(content))
        content = content[:at] + (inserted[:removed] or inserted) + content[at + removed :]
    return content


def table(suffix):
    def make(folder):
        frame, file = loans(30), folder / f"table{suffix}"
        if suffix == ".npz":
            np.savez_compressed(file, x=np.eye(30, 3), y=np.arange(30) % 2)
        else:
            writers = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
            writers.get(suffix, frame.to_csv)(file, index=False)
        return file, lambda: Table(path=file).load(folder)

    return make


def bits(folder):
    (folder / "bangkok").write_text('"1",0,1\n"2",1,1\n' * 200)
    with tarfile.open(file := folder / "bits.tar", "w") as tar:  # not compressed, to reach the rows
        tar.add(folder / "bangkok", "bangkok")
    file.write_bytes(file.read_bytes().rstrip(b"\0") + bytes(1024))
    return file, lambda: Location(path=file).load(folder)


def cifar(folder):
    pixels, labels = patterns(1, size=32)
    files = write_cifar(folder, (pixels, labels), (pixels, labels), ["a", "b", "c"])
    return files / "test", lambda: Cifar100(path=files).load(folder)


def idx(folder):
    pixels, labels = patterns(4, size=2)
    files = write_idx(folder / "idx", *[(pixels[..., 0], labels)] * 2)
    for file in list(files.iterdir()):
        file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
        file.unlink()
    return files / "t10k-images-idx3-ubyte", lambda: FashionMnist(path=files).load(folder)


def tiles(folder):
    write_folder(folder / "tiles", *patterns(6, size=2))
    file = Path(shutil.make_archive(folder / "tiles", "zip", folder / "tiles"))
    return file, lambda: ChMnist(path=file).load(folder)


def cinic(folder):
    write_folder(folder / "source" / "train", *patterns(6, size=2))
    archive = shutil.make_archive(folder / "cinic10" / "CINIC-10", "gztar", folder / "source")

    def read():
        shutil.rmtree(folder / "cinic10" / "CINIC-10", ignore_errors=True)
        return Cinic10(url=NOWHERE).load(folder)

    return Path(archive), read


def survey(folder):
    import folktables

    names = sorted({*folktables.ACSIncome.features, "ESR", "PINCP", "PWGTP"})
    rows = pd.DataFrame(30, range(6), names).assign(PINCP=[200, 90_000] * 3)
    (file := folder / "acs/2018/csv_pny.zip").parent.mkdir(parents=True)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("psam_p36.csv", rows.to_csv(index=False))
    return file, lambda: Acs(url=NOWHERE).load(folder)


def members(folder):
    (file := folder / "members.txt").write_text("\n".join(map(str, range(0, 100, 3))))
    return file, lambda: ListedSplit(members=file).apply(blobs(100), 0)


def scores(folder):
    Results.load(RESULTS).save(folder)
    whole = Results.load(folder).scores["score"].tolist()

    def read():
        results = Results.load(folder)
        assert results.scores["score"].tolist() == whole

    return folder / "scores.parquet", read


def entry(folder):
    made = Cache(folder).get("models", {}, lambda: lambda into: (into / "a").write_text("1"))
    return made.folder / "entry.json", lambda: (read_entry(made.folder), Store(folder).items())


READERS = {suffix: table(suffix) for suffix in (".csv", ".csv.gz", ".parquet", ".npz", ".xlsx")} | {
    make.__name__: make for make in (bits, cifar, idx, tiles, cinic, survey, members, scores, entry)
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
@pytest.mark.slow
def test_damaged_bytes(tmp_path, name):
    file, read = READERS[name](tmp_path)
    whole = file.read_bytes()
    read()

    @given(EDITS)
    def check(edits):
        file.write_bytes(damaged(whole, edits))
        with suppress(InputError):
            read()

    check()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_odd_cells_in_saved_predictions(tmp_path):
    rows = [["m", "y", "p_0", "p_1", "x"]] + [[n % 2, n // 4, 0.25, 0.75, n] for n in range(8)]

    @given(st.dictionaries(st.tuples(st.integers(0, 8), st.integers(0, 4)), CELLS, max_size=6))
    def check(changes):
        text = io.StringIO()
        for at, row in enumerate(rows):
            print(*(changes.get((at, n), cell) for n, cell in enumerate(row)), sep=";", file=text)
        (file := tmp_path / "saved.csv").write_text(text.getvalue())
        with suppress(InputError):
            subject = Layout(label=["y"], probabilities=["p_*"]).of_members(
                TableFile(path=file), "m"
            )
            assert np.isfinite(subject.outputs).all()

    check()


@pytest.mark.filterwarnings("ignore")
def test_odd_values_in_results(tmp_path):
    text = (RESULTS.parent / "format_1" / "mlp" / "results.json").read_text()

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    @given(st.integers(0, len(list(places(json.loads(text)))) - 1), JSON)
    def check(place, value):
        node, key = list(places(summary := json.loads(text)))[place]
        node[key] = value
        (tmp_path / "results.json").write_text(json.dumps(summary))
        with suppress(InputError):
            comparison = Comparison.of([tmp_path])
            assert tables.Grid.of(comparison, "precision", "calibrated").rows
            tables.frame(comparison)

    check()
