"""Tables and a plot from the runs of attack_suite.py."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

LEVEL = 0.01
CLEARLY_ABOVE_CHANCE = 0.03  # some attack's mean TPR, with its 95% interval above the level
REGRESSION, PUBLISHED = "quantile|gaussian", "lira|rmia|base"
RESAMPLES = 2000
METRICS = {"tpr": "TPR at 1% FPR", "rare_tpr": "TPR at 0.1% FPR", "auc": "AUC"}
CURVES = {
    "learned": ("surrogate$|learned", "#c0392b"),
    "lira": ("lira( |$)", "#2471a3"),
    "rmia": ("rmia", "#229954"),
    "base": ("base", "#b9770e"),
}
PLOTTED = {"final": "Held-out tables", "images": "CIFAR-100"}
POINTS = {"quantile, gaussian": (REGRESSION, "s"), "marginal": ("marginal", "x")}


def load(folder: Path) -> pd.DataFrame:
    rows = []
    for file in sorted(folder.glob("*.json")):
        run = json.loads(file.read_text())
        for attack in run["attacks"]:
            usual, rare = (at["calibrated"] or {} for at in attack["at_fpr"])
            rows.append(
                {key: run[key] for key in ("group", "case", "seed")}
                | {key: attack[key] for key in ("name", "n_shadows", "auc", "seconds")}
                | {"tpr": usual["tpr"], "fpr": usual["fpr"], "rare_tpr": rare.get("tpr")}
                | run["target"]
            )
    return pd.DataFrame(rows).astype({"rare_tpr": float})


def best(runs: pd.DataFrame, names: str, n_shadows: int = 0) -> pd.DataFrame:
    """Per case, the runs of the matching attack with the highest mean TPR."""
    runs = runs[runs["name"].str.match(names) & (runs["n_shadows"] == n_shadows)]
    winners = runs.groupby(["case", "name"])["tpr"].mean().groupby("case").idxmax()
    chosen = runs.set_index(["case", "name"]).index.isin(list(winners))
    return runs[chosen].set_index(["case", "seed"]).sort_index()


def margin(values: pd.Series) -> float:
    """Half the width of the 95% interval of a mean over seeds."""
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def leaky(runs: pd.DataFrame) -> pd.DataFrame:
    tpr = runs.groupby(["case", "name", "n_shadows"])["tpr"].agg(["mean", margin])
    clear = (tpr["mean"] >= CLEARLY_ABOVE_CHANCE) & (tpr["mean"] - tpr["margin"] > LEVEL)
    return runs[runs["case"].isin(tpr[clear].index.get_level_values("case"))]


def geometric_means(values: pd.Series, floor: float) -> np.ndarray:
    """Over the cases, of their means over seeds: as measured, then with the seeds resampled."""
    rng, logs = np.random.default_rng(0), []
    for _, seeds in values.dropna().groupby("case"):
        draws = rng.integers(len(seeds), size=(RESAMPLES, len(seeds)))
        means = np.r_[seeds.mean(), seeds.to_numpy()[draws].mean(axis=1)]
        logs.append(np.log(means.clip(min=floor)))
    return np.exp(np.mean(logs, axis=0))


def ratio(ours: pd.DataFrame, theirs: pd.DataFrame) -> str:
    # An attack below chance counts as at chance, so that it does not flatter the ratio.
    first, *draws = geometric_means(ours["tpr"], LEVEL) / geometric_means(theirs["tpr"], LEVEL)
    return "{:.2f}x ({:.2f} to {:.2f})".format(first, *np.quantile(draws, [0.025, 0.975]))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def print_ratios(groups: dict[str, pd.DataFrame]) -> None:
    comparisons = {
        "`surrogate` / best of `quantile`, `gaussian`": (("surrogate$",), (REGRESSION,)),
        "The same with `fit_on=public`": (("surrogate public",), (REGRESSION,)),
        "`surrogate` / `lira` 16": (("surrogate$",), ("lira( |$)", 16)),
    } | {
        f"`learned` {ours} / best published {theirs}": (("learned", ours), (PUBLISHED, theirs))
        for ours, theirs in [(4, 8), (4, 16), (8, 16), (8, 32)]
    }
    rows = [
        [label, *(ratio(best(runs, *ours), best(runs, *theirs)) for runs in groups.values())]
        for label, (ours, theirs) in comparisons.items()
    ]
    counts = (f"{name} ({runs['case'].nunique()})" for name, runs in groups.items())
    print_table(["Ratio of TPR", *counts], rows)


def print_cases(runs: pd.DataFrame, columns: dict[str, tuple]) -> None:
    chosen, rows = [best(runs, *choice)["tpr"] for choice in columns.values()], []
    for case, own in runs.groupby("case"):
        accuracy = f"{own['train_accuracy'].mean():.0%} / {own['test_accuracy'].mean():.0%}"
        cells = [f"{100 * each[case].mean():.1f} ± {100 * each[case].sem():.1f}" for each in chosen]
        rows.append([case, accuracy, *cells])
    print_table(["Case", "Accuracy", *columns], rows)


def print_attacks(runs: pd.DataFrame) -> None:
    rows = []
    for (n_shadows, name), own in runs.groupby(["n_shadows", "name"]):
        own, cells = own.set_index(["case", "seed"]), []
        for metric in METRICS:
            first, *draws = geometric_means(own[metric], 1e-4)
            cells.append(
                "{:.3f} ({:.3f} to {:.3f})".format(first, *np.quantile(draws, [0.025, 0.975]))
            )
        cost = geometric_means(own["seconds"], 1e-3)[0]
        rows.append([name, str(n_shadows), *cells, f"{own['fpr'].mean():.2%}", f"{cost:.1f}"])
    print_table(["Attack", "Shadows", *METRICS.values(), "Real FPR", "Seconds"], rows)


def print_losses(runs: pd.DataFrame) -> None:
    print("\nWhere `learned` is below the best published attack at the same count:")
    for n in sorted(set(runs.loc[runs["name"] == "learned", "n_shadows"])):
        gaps = best(runs, "learned", n)["tpr"] - best(runs, PUBLISHED, n)["tpr"]
        for case, gap in gaps.groupby("case"):
            if gap.mean() < 0:
                print(f"- {case}, {n}: {gap.mean():+.1%} ± {margin(gap):.1%} (95%)")


def plot(groups: dict[str, pd.DataFrame], file: Path) -> None:
    figure = Figure(figsize=(11, 5.6 * len(groups)), dpi=90, layout="constrained")
    parts = figure.subfigures(len(groups), squeeze=False).flat
    for part, (title, runs) in zip(parts, groups.items(), strict=True):
        part.suptitle(title, fontweight="bold")
        grid = part.subplots(2, len(METRICS), sharey="col")
        styles = {
            label: (names, {"color": colour, "marker": "o"})
            for label, (names, colour) in CURVES.items()
        }
        styles |= {
            label: (names, {"color": "grey", "marker": mark})
            for label, (names, mark) in POINTS.items()
        }
        for label, (names, style) in styles.items():
            counts = sorted(set(runs.loc[runs["name"].str.match(names), "n_shadows"]))
            chosen = [best(runs, names, n) for n in counts]
            seconds = [geometric_means(each["seconds"], 0.1)[0] for each in chosen]
            for column, (metric, name) in zip(grid.T, METRICS.items(), strict=True):
                means = np.array([geometric_means(each[metric], 1e-4) for each in chosen])
                errors = np.abs(np.quantile(means, [0.025, 0.975], axis=1) - means[:, 0])
                shown = "surrogate (0), learned" if label == "learned" else label
                for axes, x in zip(column, (counts, seconds), strict=True):
                    axes.errorbar(x, means[:, 0], errors, label=shown, markersize=4, **style)
                    axes.set_ylabel(name)
        for by_count, by_time in grid.T:
            by_count.set_xscale("symlog", linthresh=2, base=2, linscale=0.5)
            by_count.set_xticks([0, 2, 4, 8, 16, 32], ["0", "2", "4", "8", "16", "32"])
            by_count.set_xlabel("Shadows")
            by_time.set(xscale="log", xlabel="Seconds on one core")
        part.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("outputs/attack_suite"))
    folder = parser.parse_args().folder
    runs = load(folder)
    groups = dict(list(runs.groupby("group")))
    handicaps = groups.pop("handicaps", None)
    clear = {name: leaky(own) for name, own in groups.items()}
    print_ratios(clear)
    ours = {"`surrogate`": ("surrogate$",), "`learned` 4": ("learned", 4)}
    for name, own in groups.items():
        print(f"\n## {name}\n\nAt chance: {set(own['case']) - set(clear[name]['case']) or 'none'}")
        others = {f"Published {n}": (PUBLISHED, n) for n in (4, 16, 32)}
        public = {"Regression": (REGRESSION,), "`fit_on=public`": ("surrogate public",)}
        print_cases(
            own,
            public
            | ours
            | {"`learned` 8": ("learned", 8), "`lira` 16": ("lira( |$)", 16)}
            | others,
        )
        print_attacks(clear[name])
        print_losses(own)
    if handicaps is not None:
        print_cases(handicaps, {"`marginal`": ("marginal",), "Published 4": (PUBLISHED, 4)} | ours)
    if shown := {title: clear[name] for name, title in PLOTTED.items() if name in clear}:
        plot(shown, folder / "attacks.png")


if __name__ == "__main__":
    main()
