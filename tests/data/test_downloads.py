"""The real download code, against a server on this machine."""

import hashlib
import io
import tarfile
import zipfile

import folktables
import numpy as np
import pandas as pd
import pytest

from mia.data.io.download import fetch
from mia.data.sources.acs import Acs
from mia.data.sources.openml import OpenML
from mia.data.sources.shokri import Location, Purchase100, Texas100
from mia.errors import InputError

CONTENT = b"0123456789" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def test_a_file_is_downloaded_once(server, tmp_path):
    server.files["/f"] = CONTENT
    for _ in range(2):
        assert fetch(f"{server.url}/f", tmp_path / "new" / "f", SHA256).read_bytes() == CONTENT
    assert server.requests == ["/f"]


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_an_interrupted_download_leaves_nothing_and_can_be_repeated(server, tmp_path, sha256):
    server.files["/f"], server.cut_short = CONTENT, True
    with pytest.raises(InputError, match="Could not download"):
        fetch(f"{server.url}/f", tmp_path / "f", sha256)
    assert not list(tmp_path.iterdir())
    server.cut_short = False
    assert fetch(f"{server.url}/f", tmp_path / "f", sha256).read_bytes() == CONTENT


def test_a_wrong_checksum_keeps_no_download_and_replaces_no_file(server, tmp_path):
    server.files["/f"] = b"other"
    with pytest.raises(InputError, match="checksum is wrong"):
        fetch(f"{server.url}/f", tmp_path / "f", SHA256)
    assert not list(tmp_path.iterdir())
    (tmp_path / "f").write_text("mine")
    with pytest.raises(InputError, match="damaged or is another file"):
        fetch(f"{server.url}/f", tmp_path / "f", SHA256)
    assert (tmp_path / "f").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "place"),
    [
        (Location, "location/dataset_location.tgz"),
        (Purchase100, "purchase100/dataset_purchase.tgz"),
        (Texas100, "texas100/dataset_texas.tgz"),
        (Acs, "acs/2018/csv_pny.zip"),
        (OpenML, "openml/361057.parquet"),
    ],
)
def test_offline_the_error_says_which_file_to_put_where(server, tmp_path, source, place):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=str(tmp_path / place)):
        source(url=f"{server.url}/api/v1/xml").load(tmp_path)


def tgz(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            tar.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("source", "members"),
    [
        (Purchase100, {"dataset_purchase": "2,0,1\n100,1,1\n1,0,0\n"}),
        (Texas100, {"./texas/100/feats": "0,1\n1,1\n0,0\n", "texas/100/labels": "2\n100\n1\n"}),
    ],
)
def test_archives_of_bits(server, tmp_path, source, members):
    server.files[f"/{source.archive}"] = tgz(members)
    records = source(url=server.url).load(tmp_path)
    assert records.features.tolist() == [[0, 1], [1, 1], [0, 0]]
    assert (records.labels.tolist(), records.classes) == ([1, 2, 0], ("1", "2", "100"))


@pytest.mark.parametrize(
    "content",
    [
        b"<html>",
        tgz({"other": "1,0"}),
        tgz({"bangkok": "1,a"}),
        tgz({"bangkok": "1,0\n" * 99})[:-40],
    ],
    ids=["not an archive", "wrong member", "not numbers", "truncated"],
)
def test_a_bad_archive_is_named(tmp_path, content):
    (tmp_path / "mine.tgz").write_bytes(content)
    with pytest.raises(InputError, match=r"Cannot read .*mine\.tgz"):
        Location(path=tmp_path / "mine.tgz").load(tmp_path)


def test_the_real_location_archive_passes_its_checksum(server, tmp_path, real_data):
    name = "dataset_location.tgz"
    server.files[f"/{name}"] = (real_data / "location" / name).read_bytes()
    records = Location(url=server.url).load(tmp_path)
    assert (records.features.shape, len(records.classes)) == ((5010, 446), 30)


ACS_TASKS = ["Income", "PublicCoverage", "TravelTime", "Mobility"]


def survey(n=300):
    rng = np.random.default_rng(0)
    names = {name for task in ACS_TASKS for name in getattr(folktables, f"ACS{task}").features}
    frame = pd.DataFrame({name: rng.integers(1, 3, n) for name in sorted(names)})
    return frame.assign(
        SERIALNO="2018HU1",
        AGEP=rng.integers(10, 80, n),
        PINCP=rng.integers(0, 90_000, n),
        JWMNP=rng.integers(1, 60, n),
        SCHL=rng.choice([16, 21, np.nan], n),
        PWGTP=1,
        PUBCOV=rng.integers(1, 3, n),
    )


def zipped(frame):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("psam_p36.csv", frame.to_csv(index=False))
        archive.writestr("README.pdf", "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("task", "kept", "label", "width"),
    [
        ("Income", "AGEP > 16 and PINCP > 100", "PINCP > 50000", 10),
        ("public_coverage", "AGEP < 65 and PINCP <= 30000", "PUBCOV == 1", 19),
        ("ACSTravelTime", "AGEP > 16 and ESR == 1", "JWMNP > 20", 16),
        ("Mobility", "18 < AGEP < 35", "MIG == 1", 21),
    ],
)
def test_acs_tasks_follow_their_published_definitions(server, tmp_path, task, kept, label, width):
    server.files["/2018/1-Year/csv_pny.zip"] = zipped(survey())
    records = Acs(task=task, state="ny", url=server.url).load(tmp_path)
    expected = survey().query(kept)
    assert records.features.shape == (len(expected), width)
    assert records.labels.tolist() == expected.eval(label).tolist()
    assert records.features["SCHL"].tolist() == expected["SCHL"].fillna(0).tolist()


def test_acs_for_the_whole_country_reads_every_state(server, tmp_path):
    archive = zipped(survey(40))
    for state in folktables.state_list:
        server.files[f"/2018/1-Year/csv_p{state.lower()}.zip"] = archive
    one, country = (Acs(state=state, url=server.url).load(tmp_path) for state in ("NY", "US"))
    assert len(country) == 51 * len(one)


ARFF = (
    b"""@relation toy
@attribute class {no,yes}
@attribute size numeric
@attribute colour {red,blue}
@data
"""
    + b"yes,1.5,red\nno,?,blue\n" * 6
)


def serve_openml(server, task_type=1):
    def xml(root, body):
        return f'<oml:{root} xmlns:oml="http://openml.org/openml">{body}</oml:{root}>'.encode()

    def tags(**values):
        return "".join(f"<oml:{tag}>{value}</oml:{tag}>" for tag, value in values.items())

    procedure = tags(id=1, type="holdout", data_splits_url=f"{server.url}/splits")
    procedure += '<oml:parameter name="number_repeats">1</oml:parameter>' * 2
    inputs = {
        "source_data": tags(data_set=tags(data_set_id=9, target_feature="class")),
        "estimation_procedure": tags(estimation_procedure=procedure),
    }
    task = tags(task_id=7, task_type_id=task_type, task_type="Supervised Regression")
    task += "".join(f'<oml:input name="{name}">{body}</oml:input>' for name, body in inputs.items())
    description = tags(
        id=9, name="toy", version=1, description="toy", format="ARFF", url=f"{server.url}/toy.arff",
        default_target_attribute="class", md5_checksum=hashlib.md5(ARFF).hexdigest(),
        status="active", parquet_url=f"{server.url}/bucket/unchecked.pq",
    )  # fmt: skip
    features = "".join(
        tags(
            feature=tags(index=index, name=name, data_type=kind, number_of_missing_values=0)
            + values
        )
        for index, (name, kind, values) in enumerate(
            [
                ("class", "nominal", tags(nominal_value="no") + tags(nominal_value="yes")),
                ("size", "numeric", ""),
                ("colour", "nominal", tags(nominal_value="red") + tags(nominal_value="blue")),
            ]
        )
    )
    server.files |= {
        "/api/v1/xml/task/7": xml("task", task),
        "/api/v1/xml/data/9": xml("data_set_description", description),
        "/api/v1/xml/data/features/9": xml("data_features", features),
        "/toy.arff": ARFF,
    }
    return OpenML(task_id=7, url=f"{server.url}/api/v1/xml")


def test_an_openml_task_is_fetched_once_and_kept(server, tmp_path):
    source = serve_openml(server)
    records = source.load(tmp_path / "data")
    assert (records.classes, records.labels[:2].tolist()) == (("no", "yes"), [1, 0])
    assert records.features.iloc[0].tolist() == [1.5, "red"]
    assert np.isnan(records.features["size"][1])
    server.files.clear()
    assert source.load(tmp_path / "data").fingerprint == records.fingerprint
    assert [file.name for file in (tmp_path / "data" / "openml").iterdir()] == ["7.parquet"]


def test_a_damaged_openml_download_is_not_kept(server, tmp_path):
    source = serve_openml(server)
    server.files["/toy.arff"] = ARFF[:-22]
    with pytest.raises(InputError, match="Could not download"):
        source.load(tmp_path)
    assert not list((tmp_path / "openml").iterdir())
    assert not any("bucket" in path for path in server.requests)


def test_an_openml_regression_task_is_refused(server, tmp_path):
    with pytest.raises(InputError, match="Choose a classification task"):
        serve_openml(server, task_type=2).load(tmp_path)


def test_a_silent_openml_server_times_out(server, tmp_path):
    import openml  # noqa: F401 (its import must not use up the timeout)

    server.stalled = True
    with pytest.raises(InputError, match="TimeoutError"):
        OpenML(url=f"{server.url}/api/v1/xml", timeout=0.5).load(tmp_path)
    assert server.requests
