import html.parser
import json
import os
import re
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, Kernel, blobs, mia, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.defenses.top_k import TopK
from mia.errors import InputError
from mia.report.comparison import labels
from mia.report.comparison.comparison import Comparison
from mia.report.comparison.figures import power_against_compute
from mia.report.comparison.latex import latex
from mia.report.comparison.tables import Grid
from mia.stats.averages import mean_gain, mean_of, mean_precision, mean_rate

ATTACKS = [Marginal(), Lira(n_shadows=2), Lira(n_shadows=4)]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two datasets, one with two defenses, each with three seeds."""
    folder = tmp_path_factory.mktemp("sweep")
    cases = [(blobs(), TopK(k=1)), (blobs(), TopK(k=2)), (blobs(seed=1), TopK(k=2))]
    for case, (records, defense) in enumerate(cases):
        for seed in range(3):
            results = run(folder / "cache", records, attacks=ATTACKS, defense=defense, seed=seed)
            results.save(folder / f"{case}-{seed}")
    return folder


def summary(folder):
    return json.loads((folder / "results.json").read_text())


def edited(source, folder, change):
    shutil.copytree(source, folder)
    change(content := summary(folder))
    (folder / "results.json").write_text(json.dumps(content))


@pytest.mark.slow
def test_seeds_are_averaged_into_every_format(sweep, tmp_path):
    result = mia("compare", sweep, sweep / "0-0", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "comparison.csv").query("threshold == 'calibrated'")
    assert (len(table), set(table["seeds"]), table["dataset"].nunique()) == (9, {3}, 2)
    row = table.query("attack == 'lira n_shadows=4' and `defense.k` == 2").iloc[0]
    attacks = [summary(sweep / f"1-{seed}")["attacks"][2] for seed in range(3)]
    aucs = [attack["auc"] for attack in attacks]
    assert row["auc"] == pytest.approx(np.mean(aucs))
    interval = np.clip(stats.ttest_1samp(aucs, 0).confidence_interval(), 0, 1)
    assert [row["auc_low"], row["auc_high"]] == pytest.approx(interval)
    tpr, fpr = (np.mean([a["at_fpr"][0]["calibrated"][r] for a in attacks]) for r in ("tpr", "fpr"))
    assert (row["tpr"], row["precision"]) == pytest.approx((tpr, tpr / (tpr + fpr)))

    cell = f"{100 * tpr:.1f} ({100 * row['tpr_low']:.1f}"
    assert cell in result.output
    for suffix in ("md", "html"):
        assert cell in (tmp_path / f"comparison.{suffix}").read_text()
    for suffix in ("png", "pdf"):
        pictures = {file.stem for file in tmp_path.glob(f"*.{suffix}")}
        assert pictures == {f"comparison_{name}" for name in ("roc", "power", "budget", "tradeoff")}
    assert b"/Type3" not in (tmp_path / "comparison_roc.pdf").read_bytes()
    assert row["auc_sd"] == pytest.approx(np.std(aucs, ddof=1))

    pairs = pd.read_csv(tmp_path / "comparison_pairs.csv")
    pairs = pairs.query("attack == 'lira n_shadows=4' and against == 'marginal'")
    pair = pairs.query("figure == 'auc' and setting == 'defense=TopK k=2'").iloc[0]
    paired = stats.ttest_rel(
        aucs, [summary(sweep / f"1-{s}")["attacks"][0]["auc"] for s in range(3)]
    )
    expected = [*paired.confidence_interval(), paired.pvalue]
    assert [pair["gain_low"], pair["gain_high"], pair["p_value"]] == pytest.approx(expected)


def test_two_seeds_get_a_standard_deviation_and_gains_pair_the_shared_ones(sweep, tmp_path):
    tprs = [
        [100 * row["at_fpr"][0]["calibrated"]["tpr"] for row in summary(folder)["attacks"]]
        for folder in (sweep / "1-0", sweep / "1-1")
    ]
    edited(sweep / "1-2", tmp_path / "more", lambda s: s.update(attacks=s["attacks"][:1]))
    folders = sweep / "1-0", sweep / "1-1"
    two = Comparison.of(folders)
    expected = f"{np.mean(tprs, axis=0)[2]:.1f} ± {np.std(tprs, axis=0, ddof=1)[2]:.1f}"
    assert Grid.of(two, "tpr", "calibrated").rows[2] == [expected]
    uneven = Comparison.of([*folders, tmp_path / "more"], against="lira n_shadows=4")
    gains = Grid.of(uneven, "gain", "calibrated").means
    assert gains[0] == pytest.approx([np.mean([row[0] - row[2] for row in tprs]) / 100])
    assert gains[2] == [None]
    with pytest.raises(InputError, match="Choose from: marginal; lira n_shadows=2"):
        Comparison.of(folders, against="lira")


def test_equal_gains_are_no_surer_than_the_counts_allow():
    (mean, low, high), p_value = mean_gain([0.01, 0.01], step=0.01)
    assert (mean, low < 0 < high, p_value > 0.05) == (0.01, True, True)


def test_the_latex_is_ready_for_a_paper(tmp_path):
    results = run(tmp_path / "cache", attacks=ATTACKS, fpr=[0.05, 0.001])
    results.summary["config"]["dataset"] = {"type": "Location", "path": "dataset_location.tgz"}
    results.save(tmp_path / "run")
    comparison = Comparison.of([tmp_path / "run"])
    text = latex([Grid.of(comparison, "tpr", "calibrated")], [])
    best = max(row["at_fpr"][0]["calibrated"]["tpr"] for row in results.summary["attacks"])
    assert set(re.findall(r"textbf\{(.*?)\}", text)) == {f"{100 * best:.1f}"}
    for part in (r"\label{tab:mia-tpr}", "{lr}", "{Location}", "LiRA (4 shadows) &"):
        assert part in text


@pytest.mark.parametrize("seconds", [(2.1, 2.6, 3.9), (0.01, 3, 40), (0.002, 5, 9000)])
def test_the_power_plots_labels_do_not_overlap(sweep, tmp_path, seconds):
    def timed(content):
        for attack, each in zip(content["attacks"], seconds, strict=True):
            attack["seconds"] = each

    for case in "12":
        edited(sweep / f"{case}-0", tmp_path / case, timed)
    figure = power_against_compute(Comparison.of([tmp_path]), "calibrated")
    figure.draw_without_rendering()
    low, high = figure.axes[0].get_xlim()
    ticks = figure.axes[0].get_xticklabels(which="both")
    boxes = [
        t.get_window_extent() for t in ticks if t.get_text() and low <= t.get_position()[0] <= high
    ]
    assert len(boxes) >= 2
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_group_can_go_across(sweep):
    comparison = Comparison.of([sweep], across=["defense"])
    assert [row[1] for row in comparison.rows] == [
        "marginal",
        "lira n_shadows=2",
        "lira n_shadows=4",
    ]
    assert [column.partition(", ")[2] for column in comparison.columns] == [
        f"defense=TopK k={k}" for k in (1, 2, 2)
    ]


@pytest.mark.parametrize(
    ("change", "cells"),
    [
        (lambda s: s["config"].update(cache_dir="x", data_dir="y", logger={"type": "W"}), 3),
        (lambda s: s["config"]["target"].update(sharpness=2), 6),
        (lambda s: s["config"]["split"].update(member=0.31), 6),
        (lambda s: s["config"]["attacks"][1].update(variance="per_record"), 4),
        (lambda s: s["config"].update(informed=False), 6),
        (lambda s: s["config"].update(added_later=1), 6),
        (lambda s: s["config"].update(shadow={"type": "Kernel", "sharpness": 1.0}), 6),
        (lambda s: s.update(data="the same file, edited"), 6),
        (lambda s: s["versions"].update({"mia-lab": "9"}), 6),
    ],
)
def test_runs_are_averaged_only_if_just_the_seed_differs(sweep, tmp_path, change, cells):
    edited(sweep / "0-1", tmp_path / "other", change)
    comparison = Comparison.of([sweep / "0-0", tmp_path])
    assert len({(cell.row, cell.column) for cell in comparison.cells}) == cells
    assert sum(len(cell.trials()) for cell in comparison.cells) == 6


def test_models_that_no_config_describes_are_never_averaged(tmp_path):
    class Own:
        fit = Kernel().fit

    for seed in (0, 1):
        run(tmp_path, target=Own(), seed=seed).save(tmp_path / "runs" / str(seed))
        audit = ROOT / "tests" / "fixtures" / "format_1_audit"
        edited(audit, tmp_path / f"audit{seed}", lambda s, seed=seed: s["config"].update(seed=seed))
    comparison = Comparison.of([tmp_path])
    assert comparison.columns == ["audit0", "audit1", "0", "1"]
    assert {len(cell.runs) for cell in comparison.cells} == {1}


def test_a_repeated_seed_counts_once_by_its_newest_run(sweep, tmp_path):
    edited(sweep / "0-0", tmp_path / "old", lambda s: s["attacks"][0].update(auc=0.123))
    os.utime(tmp_path / "old" / "results.json", (0, 0))
    marginal = Comparison.of([sweep / "0-0", tmp_path]).cells[0]
    assert marginal.overall("auc") == (summary(sweep / "0-0")["attacks"][0]["auc"], None, None)


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(["target", "target.a", "target.a.b", "target.c", "informed"]),
            st.sampled_from(["x", "y", 1, None]),
        ),
        max_size=5,
    )
)
def test_different_setups_never_get_the_same_named_settings(setups):
    named = labels.varying(setups, [0] * len(setups))
    seen = {}
    for setup, keys in zip(setups, named, strict=True):
        assert seen.setdefault(frozenset((key, setup[key]) for key in keys), setup) == setup


def test_damaged_and_failed_runs_are_named_and_left_out(sweep, tmp_path):
    edited(sweep / "0-0", tmp_path / "in" / "odd", lambda s: s["attacks"][1].update(auc=None))
    edited(sweep / "0-0", tmp_path / "in" / "newer", lambda s: s.update(format=2))
    for name, file, text in [("cut", "results.json", "{"), ("failed", "error.txt", "")]:
        (tmp_path / "in" / name).mkdir()
        (tmp_path / "in" / name / file).write_text(text)
    comparison = Comparison.of([sweep / "0-1", tmp_path / "in"])
    assert {len(cell.runs) for cell in comparison.cells} == {1}
    for name in ("odd", "newer", "cut", "failed"):
        assert any(str(tmp_path / "in" / name) in note for note in comparison.notes)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "is not a folder"),
        (["cache"], "There are no results"),
        (["0-0", "--show", "recall"], "Choose from precision"),
        (["0-0", "--across", "targets"], "Choose from"),
    ],
)
def test_bad_input_is_refused(sweep, monkeypatch, arguments, cause):
    monkeypatch.chdir(sweep)
    result = mia("compare", *arguments)
    assert (result.exit_code, cause in result.output) == (2, True)


@pytest.mark.slow
def test_results_of_earlier_releases_are_compared(tmp_path):
    result = mia("compare", ROOT / "tests" / "fixtures", "--out", tmp_path)
    assert (result.exit_code, "Left out" in result.output) == (0, False), result.output
    assert "target=RandomForest" in (tmp_path / "comparison.md").read_text()


def test_a_files_name_stays_text(tmp_path):
    name = r"=1+1 <img src=x> [red] $\oops$ a|b_%&"
    results = run(tmp_path)
    results.summary["config"]["dataset"] = {"type": "Table", "path": f"data/{name}.csv"}
    results.save(tmp_path / "run")
    result = mia("compare", tmp_path / "run", "--out", tmp_path)
    assert name in result.output
    assert pd.read_csv(tmp_path / "comparison.csv")["dataset"][0] == f"'{name}"
    texts, parser = [], html.parser.HTMLParser()
    parser.handle_data = texts.append
    parser.feed((tmp_path / "comparison.html").read_text())
    assert name in texts
    assert r"\<img src=x\> \[red\] \$\\oops\$ a\|b\_%\&" in (tmp_path / "comparison.md").read_text()
    assert (
        r"\$\textbackslash{}oops\$ a\textbar{}b\_\%\&" in (tmp_path / "comparison.tex").read_text()
    )


def test_one_seeds_precision_has_the_exact_binomial_interval():
    _, *ends = mean_precision([0.3], [0.02], 100, 200)
    exact = stats.binomtest(30, 34).proportion_ci()
    assert ends == pytest.approx([2 * share / (1 + share) for share in exact])
    assert mean_precision([0, 0], [0, 0], 100, 200) is None
    assert mean_of([0.4]) == (0.4, None, None)


@pytest.mark.parametrize(("seeds", "tpr", "spread"), [(3, 0.01, 0), (3, 0.3, 0.3), (10, 0.05, 0.3)])
def test_intervals_over_seeds_cover_the_truth(seeds, tpr, spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        tprs = rng.binomial(1000, tpr * (1 + spread * rng.uniform(-2, 2, seeds))) / 1000
        fprs = rng.binomial(250, rng.beta(2, 198, seeds)) / 250
        estimates = (
            mean_rate(tprs, 1000),
            mean_rate(fprs, 250),
            mean_precision(tprs, fprs, 1000, 250),
        )
        truths = tpr, 0.01, tpr / (tpr + 0.01)
        covered.append([e.low <= t <= e.high for e, t in zip(estimates, truths, strict=True)])
    assert (np.mean(covered, axis=0) > 0.92).all()
