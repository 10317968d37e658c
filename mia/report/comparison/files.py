"""A comparison as Markdown, CSV, LaTeX, pictures and one page."""

from pathlib import Path

from mia.report.comparison import figures, pairs, tables
from mia.report.comparison.cells import AT_LEVEL
from mia.report.comparison.comparison import Comparison
from mia.report.comparison.latex import latex
from mia.report.html import embedded, template
from mia.report.plots import save_figure

_CAPTIONS = {
    "roc": "ROC curves, averaged over seeds at each FPR.",
    "power": "Power against compute. Lines join an attack's runs with more and more shadows.",
    "budget": "The attack's accuracy against the defense's budget.",
    "tradeoff": "Utility against leakage, under each model's strongest attack.",
}


def save(comparison: Comparison, folder: Path, threshold: str = "calibrated") -> None:
    drawn = {
        "roc": figures.roc_overlays(comparison),
        "power": figures.power_against_compute(comparison, threshold),
        "budget": figures.accuracy_against_budget(comparison),
        "tradeoff": figures.utility_against_leakage(comparison, threshold),
    }
    grids = [tables.Grid.of(comparison, figure, threshold) for figure in tables.TITLES]
    grids = [grid for grid in grids if not grid.is_empty or grid.figure in AT_LEVEL]
    page = template("comparison.html.jinja").render(
        grids=grids,
        notes=comparison.notes,
        pictures={_CAPTIONS[name]: embedded(figure) for name, figure in drawn.items() if figure},
    )
    texts = {
        "md": tables.markdown(grids, comparison.notes),
        "tex": latex(grids, comparison.notes),
        "csv": tables.csv(tables.frame(comparison)),
        "html": page,
    }
    for suffix, text in texts.items():
        (folder / f"comparison.{suffix}").write_text(text, "utf-8")
    paired = tables.csv(pairs.frame(comparison, threshold))
    (folder / "comparison_pairs.csv").write_text(paired, "utf-8")
    for name, figure in drawn.items():
        if figure:
            save_figure(figure, folder / f"comparison_{name}")
