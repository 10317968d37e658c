import gzip

import pandas as pd
import pytest
from helpers import ONE_THREAD, run

from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.data.sources.acs import Acs
from mia.data.sources.openml import OpenML
from mia.data.sources.shokri import Location
from mia.data.sources.table import Table
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp


@pytest.mark.slow
def test_lira_on_location(real_data, tmp_path):
    summary = run(
        tmp_path,
        dataset=Location(),
        data_dir=real_data,
        target=Mlp(hardware=ONE_THREAD),
        attacks=[Lira(n_shadows=4)],
        fpr=0.01,
    ).summary
    assert summary["target"]["train_accuracy"] > 0.99
    assert 0.5 < summary["target"]["test_accuracy"] < 0.7
    [lira] = summary["attacks"]
    assert lira["auc"] > 0.95
    assert lira["at_fpr"][0]["calibrated"]["tpr"] > 0.35


@pytest.mark.parametrize(
    ("source", "file", "shape", "positive"),
    [
        (OpenML, "openml/361057_wine.csv.gz", (2554, 11), 0.5),
        (OpenML, "openml/361064_kdd_ipums_la_97-small.csv.gz", (5188, 20), 0.5),
        (OpenML, "openml/361067_phoneme.csv.gz", (3172, 5), 0.5),
        (OpenML, "openml/361070_eye_movements.csv.gz", (7608, 20), 0.5),
        (Acs, "acs2018/income_ny.parquet", (41208, 10), 0.4139),
        (Acs, "acs2018/mobility_ny.parquet", (16185, 21), 0.7787),
        (Acs, "acs2018/public_coverage_ny.parquet", (27022, 18), 0.3999),
    ],
)
def test_prepared_tables(real_data, tmp_path, source, file, shape, positive):
    records = source(path=real_data / file).load(tmp_path)
    assert records.features.shape == shape
    assert (records.features.dtypes == "float64").all()
    assert records.labels.mean() == pytest.approx(positive, abs=1e-4)


@pytest.mark.slow
def test_regression_attacks_beat_the_marginal_one_on_a_real_table(real_data, tmp_path):
    dataset = OpenML(path=real_data / "openml" / "361064_kdd_ipums_la_97-small.csv.gz")
    attacks = [Marginal(), Quantile(), Gaussian()]
    marginal, *others = run(tmp_path, dataset=dataset, target=CatBoost(), attacks=attacks).summary[
        "attacks"
    ]
    for other in others:
        assert other["auc"] > marginal["auc"]
        assert other["at_fpr"][0]["pinball_loss"] < marginal["at_fpr"][0]["pinball_loss"]


def test_adult_with_its_text_columns_and_gaps(real_data, tmp_path):
    rows = gzip.decompress((real_data / "adult" / "adult.data.gz").read_bytes()).decode()
    file = tmp_path / "adult.csv"
    file.write_text(",".join("abcdefghijklmno") + "\n" + rows)
    records = Table(path=file, label="o").load(tmp_path)
    expected = pd.read_csv(file, skipinitialspace=True, na_values="?").drop(columns="o")
    assert records.features.isna().equals(expected.isna())
    assert records.features.nunique().equals(expected.nunique())
    summary = run(tmp_path, records, target=CatBoost(iterations=30)).summary
    assert summary["target"]["test_accuracy"] > 0.84
