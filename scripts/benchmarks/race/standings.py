"""The race's three goals, from its table of results."""

import argparse
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from scripts.measure import markdown

# What mia runs as the time allowed grows. It is fixed, so no result picks our attack.
LADDER = ["surrogate", *(f"learned {count}" for count in (4, 8, 16, 32, 64, 100))]
WITH_THE_FILE = ["combined", "combined 4"]  # the peers do not read it, so these stand apart
SAME = "lira 16 online fixed"


def text(row: pd.Series) -> str:
    name = row.name if isinstance(row.name, str) else row.name[-1]
    return f"{name}: {row.tpr:.1%} in {row.seconds:.1f} s"


def ratios(values: list[float]) -> str:
    return f"**{gmean(values):.2f}x** ({len(values)} cases)" if values else "-"


def time_to_power(cases: dict[str, pd.DataFrame]) -> str:
    lines, gains = [], []
    for name, runs in cases.items():
        peers, ours = runs.drop(index="mia", level="tool").loc[2], runs.loc[2, "mia"].loc[LADDER]
        best = peers.sort_values(["tpr", "seconds"], ascending=[False, True]).iloc[0]
        enough = ours[ours.tpr >= best.tpr]
        rung = enough.iloc[0] if len(enough) else ours.iloc[-1]
        gains += [best.seconds / rung.seconds] * bool(len(enough))
        gain = f"{best.seconds / rung.seconds:.1f}x" if len(enough) else "not reached"
        lines.append([name, text(best), text(rung), gain])
    return markdown(
        ["Case", "The peers' best", "mia", "Faster"], [*lines, ["", "", "", ratios(gains)]]
    )


def power_at_equal_time(cases: dict[str, pd.DataFrame]) -> str:
    lines, gains = [], []
    for name, runs in cases.items():
        peers = runs.drop(index="mia", level="tool").loc[2].droplevel("tool")
        sixteen = peers.filter(regex=r" 16\b", axis=0)
        peer, ours = sixteen.loc[sixteen.tpr.idxmax()], runs.loc[2, "mia"].loc[LADDER]
        in_time = ours[ours.seconds <= peer.seconds]
        rung = in_time.iloc[-1] if len(in_time) else ours.iloc[0]
        counts = peer.tpr < 0.4 and len(in_time) > 0
        gains += [rung.tpr / peer.tpr] * int(counts)
        gain = f"{rung.tpr / peer.tpr:.2f}x" if len(in_time) else "too slow"
        sides = map(text, (peer, rung))
        lines.append([name, *sides, gain if counts else f"({gain})"])
    header = ["Case", "The peers' best with 16", "mia in that time", "More members"]
    return markdown(header, [*lines, ["", "", "", ratios(gains)]])


def with_the_file(cases: dict[str, pd.DataFrame]) -> str:
    lines = []
    for name, runs in cases.items():
        peers, ours = runs.drop(index="mia", level="tool").loc[2], runs.loc[2, "mia"]
        best = peers.sort_values(["tpr", "seconds"], ascending=[False, True]).iloc[0]
        lines.append([name, text(best), *(text(ours.loc[each]) for each in WITH_THE_FILE)])
    return markdown(["Case", "The peers' best", "Without shadows", "With 4"], lines)


def same_attack(cases: dict[str, pd.DataFrame]) -> str:
    lines, gains = [], []
    for name, runs in cases.items():
        one, two, many = (
            (
                runs.loc[cores, "mia", f"lira {n}"],
                runs.loc[cores, "SACRO-ML", SAME.replace("16", n)],
            )
            for cores, n in [(1, "16"), (2, "16"), (2, "100")]
        )
        outside = (one[1].seconds - one[1].fitting) / (one[0].seconds - one[0].fitting)
        gains.append(
            [outside, *(theirs.seconds / ours.seconds for ours, theirs in (one, two, many))]
        )
        tprs = f"{two[0].tpr:.1%} / {two[1].tpr:.1%}"
        lines.append([name, tprs, *(f"{gain:.2f}x" for gain in gains[-1])])
    header = ["Case", "TPR, mia / peer", "Outside fitting", "One core", "Two", "Two, 100 shadows"]
    return markdown(header, [*lines, ["", "", *(f"**{mean:.2f}x**" for mean in gmean(gains))]])


def defaults(cases: dict[str, pd.DataFrame]) -> str:
    def best_of(runs: pd.DataFrame) -> pd.Series:
        return runs.loc[runs.tpr.idxmax()]

    lines = []
    for name, runs in cases.items():
        sacro, art, ours = (runs.loc[2, tool] for tool in ("SACRO-ML", "ART", "mia"))
        rows = [
            sacro.loc["lira 100 offline own"],
            sacro.loc["quantile"],
            art.loc["nn"],
            best_of(art),
        ]
        rows += [
            runs.loc[2, "PrivacyGuard", "rmia 16"],
            ours.loc["surrogate"],
            ours.loc["learned 16"],
        ]
        lines.append([name, *(f"{row.tpr:.1%}, {row.seconds:.1f} s" for row in rows)])
    header = ["SACRO-ML's LiRA", "Its quantile", "ART's default", "ART's best", "RMIA, 16"]
    return markdown(["Case", *header, "`surrogate`", "`learned`, 16"], lines)


def report(table: pd.DataFrame) -> str:
    keys, figures = ["cores", "tool", "attack"], ["tpr", "seconds", "fitting"]
    cases = {
        name: own.groupby(keys)[figures].mean() for name, own in table.groupby("case", sort=False)
    }
    parts = (time_to_power, power_at_equal_time, with_the_file, same_attack, defaults)
    return "\n".join(
        f"{part.__name__.replace('_', ' ').capitalize()}\n\n{part(cases)}" for part in parts
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="such as outputs/race.csv")
    print(report(pd.read_csv(parser.parse_args().results)))


if __name__ == "__main__":
    main()
