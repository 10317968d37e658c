"""The ROC on log-log axes, where the low false positive rates can be read."""

from pathlib import Path

from mia.report.results import Results

PLOT_FILE = "roc.png"


def save_roc_plot(results: Results, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5), dpi=150, layout="constrained")
    axes = figure.subplots()
    sizes = results.summary["records"]
    lowest = 1 / max(sizes["member"], sizes["nonmember"])  # the finest rate that was measured
    for attack in results.summary["attacks"]:
        roc = results.roc(attack["name"])
        label = f"{attack['name']} (AUC {attack['auc']:.3f})".replace("$", r"\$")
        # Steps: a line through tied scores would show rates that no threshold gives.
        axes.step(roc.fpr, roc.tpr, where="post", label=label)
    axes.plot([lowest, 1], [lowest, 1], color="grey", linestyle=":", label="chance")
    axes.set(
        xscale="log",
        yscale="log",
        xlim=(1 / sizes["nonmember"], 1),
        ylim=(lowest, 1.05),
        xlabel="False positive rate",
        ylabel="True positive rate",
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(file)
