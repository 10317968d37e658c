"""The ROC on log-log axes, where the low false positive rates can be read, and the scores."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mia.analysis.summary import HardeningRecord
from mia.report.measured import Measured

if TYPE_CHECKING:
    from matplotlib.figure import Figure


PLOT_FILE = "roc.png"

_MAX_POINTS, _BINS = 600, 40
_CHOSEN = {"color": "#1f5f99", "label": "chosen", "marker": "*", "markersize": 14}


def save_figure(figure: "Figure", stem: Path) -> list[Path]:
    """As a picture, and as a PDF for a paper. Publishers refuse Matplotlib's usual Type 3 fonts."""
    from matplotlib import rc_context

    picture, pdf = stem.with_suffix(".png"), stem.with_suffix(".pdf")
    figure.savefig(picture, dpi=200)
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(pdf, metadata={"Creator": "mia", "CreationDate": None})
    return [picture, pdf]


def roc_picture(results: Measured) -> bytes:
    roc_figure(results).savefig(picture := io.BytesIO())
    return picture.getvalue()


def roc_figure(results: Measured) -> "Figure":
    figure, axes = _canvas()
    sizes = results.summary["people"] or results.summary["records"]
    for attack in results.summary["attacks"]:
        roc = results.roc(attack["name"])
        levels = np.r_[0, np.geomspace(1 / sizes["nonmember"], 1, _MAX_POINTS)]
        shown = np.unique(np.searchsorted(roc.fpr, levels, side="right") - 1)
        label = as_text(f"{attack['name']} (AUC {attack['auc']:.3f})")
        # Steps: a line through tied scores would show rates that no threshold gives.
        axes.step(roc.fpr[shown], roc.tpr[shown], where="post", label=label)
    log_roc_axes(axes, sizes["member"], sizes["nonmember"])
    axes.legend(loc="lower right")
    return figure


def as_text(label: str) -> str:
    """Matplotlib reads mathematics between dollar signs."""
    return label.replace("$", r"\$")


def log_roc_axes(axes: Any, n_members: int, n_nonmembers: int) -> None:
    lowest = 1 / max(n_members, n_nonmembers)  # the finest rate that was measured
    axes.plot([lowest, 1], [lowest, 1], color="grey", linestyle=":", label="chance")
    axes.set(
        xscale="log",
        yscale="log",
        xlim=(1 / n_nonmembers, 1),
        ylim=(lowest, 1.05),
        xlabel="False positive rate",
        ylabel="True positive rate",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda rate, _: f"{rate * 100:g}%")
    axes.minorticks_off()  # they take longer to draw than all the rest


def score_figure(results: Measured, attack: str) -> "Figure":
    figure, axes = _canvas()
    sides = results.members_and_nonmembers(attack)
    low, high = np.quantile(np.concatenate(sides), [0.001, 0.999])
    edges = np.histogram_bin_edges([low, high], _BINS)
    for scores, label, colour in zip(
        sides, ("members", "non-members"), ("#b3261e", "#1f5f99"), strict=True
    ):
        shares = np.histogram(scores.clip(low, high), edges)[0] / len(scores)
        axes.stairs(shares, edges, fill=True, alpha=0.45, color=colour, label=label)
    axes.set(xlabel="Score (higher means member)", ylabel="Share of the records")
    axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    axes.legend()
    return figure


def trials_figure(hardening: HardeningRecord, level: float, limit: float) -> "Figure":
    figure, axes = _canvas()
    for chosen, look in (False, {"color": "#8a929a", "label": "tried"}), (True, _CHOSEN):
        points = [
            (each["tpr"], each["utility"])
            for each in hardening["trials"]
            if each["chosen"] == chosen
        ]
        axes.plot(
            *np.reshape(points, (-1, 2)).T,
            **{"marker": "o", "linestyle": "", "markersize": 4} | look,
        )
    axes.axvline(limit, color="#b3261e", linestyle="--", label="limit")
    tradeoff_axes(axes, level, hardening["metric"])
    axes.legend(loc="lower right")
    return figure


def tradeoff_axes(axes: Any, level: float, metric: str) -> None:
    """Utility against leakage. The best models are at the top left."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axes.set(xscale="log", xlabel=f"Members found at {level * 100:g}% FPR", ylabel=as_text(metric))
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, level * 0.8), max(high, 5 * level))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if low > high / 300 else (1,)))
    axes.xaxis.set_major_formatter(lambda rate, _: f"{rate * 100:g}%")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _canvas() -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.4, 4), dpi=170)
    figure.subplots_adjust(left=0.19, right=0.94, bottom=0.13, top=0.97)
    axes = figure.subplots()
    axes.grid(alpha=0.3)
    return figure, axes
