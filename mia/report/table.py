"""The precision-at-FPR table."""

from collections.abc import Iterator
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mia.analysis.canaries import claim_in_words
from mia.analysis.exposure import group_name
from mia.analysis.summary import GroupRow, LevelFigures, Summary
from mia.analysis.verdict import level_of, unit_of
from mia.analysis.words import epsilon_worth_stating, scale_in_words
from mia.report.results import Results
from mia.stats.calibration import records_needed

OPERATING_POINTS: tuple[Literal["calibrated", "roc", "native"], ...] = (
    "calibrated",
    "roc",
    "native",
)

_HEADERS = ("FPR level", "Threshold", "Precision", "TPR", "95% interval", "Real FPR", "Pinball")


def print_results(results: Results) -> None:
    with terminal() as console:  # one write, as parallel jobs share the terminal
        _print(console, results.summary)


def terminal() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = max(console.width, 80)  # narrower would cut numbers short
    return console


def _print(console: Console, summary: Summary) -> None:
    target, sizes = summary["target"], summary["records"]
    members, others = f"{sizes['member']:,} members", f"{sizes['nonmember']:,} non-members"
    if planted := summary["canaries"]:
        members = f"{planted['real_members']:,} real members"
        others = f"{planted['real_nonmembers']:,} non-members"
    if target["train_accuracy"] is not None:
        members = f"accuracy {target['train_accuracy']:.1%} on {members}"
        others = f"{target['test_accuracy']:.1%} on {others}"
    elif target["train_score"] is not None:
        members = f"{target['metric']} {target['train_score']:.3f} on {members}"
        others = f"{target['test_score']:.3f} on {others}"
    if not planted or planted["real_nonmembers"]:
        console.print(f"\nTarget: {members}, {others}")
    if planted:
        console.print(
            f"Canaries: {sizes['member']:,} trained on and {sizes['nonmember']:,} left out, by a "
            "fair coin. The rates below count those."
        )
    if people := summary["people"]:
        console.print(
            f"Those are the rows of {people['member']:,} and {people['nonmember']:,} people. "
            "The rates below count people."
        )
    if (defense := summary["defense"]) and defense["l1_distortion"] is None:
        without = f"{target['metric']} {defense['undefended']['test_score']:.3f}"
        console.print(f"Defense: {defense['name']}; without it, {without} on non-members")
    elif defense:
        console.print(
            f"Defense: {defense['name']}, mean L1 distortion {defense['l1_distortion']:.3f}, "
            f"{defense['labels_changed']:.1%} of labels changed; without it, accuracy "
            f"{defense['undefended']['test_accuracy']:.1%} on non-members"
        )
    for attack in summary["attacks"]:
        console.print(
            f"Attack: {attack['name']}, AUC {attack['auc']:.3f}, "
            f"accuracy {attack['accuracy']:.1%}, "
            f"cost {attack['seconds']:.1f} s with {attack['n_shadows']} shadows"
        )
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for header in _HEADERS:
            table.add_column(header, justify="left" if header == "Threshold" else "right")
        for at in attack["at_fpr"]:
            for row in _rows(at, summary["folds"], unit_of(summary)):
                table.add_row(*row, style="bold" if row[1] == "calibrated" else None)
        console.print(table)
        if groups := attack.get("groups"):
            console.print(_group_table(groups))
    for finding in summary["findings"]:
        console.print(f"Note: {finding['message']}")
    console.print(f"Targets and shadows trained in this run: {summary['models_trained']}")
    console.print((verdict := summary["verdict"])["message"])
    if verdict["severity"]:
        console.print(scale_in_words(level_of(summary)))
    bound = epsilon_worth_stating(summary["epsilon"]["lower_bound"])
    if planted:
        console.print(claim_in_words(summary))
    elif verdict["outcome"] == "leaks" and bound:
        console.print(f"The model's epsilon is at least {bound}, with 95% confidence.")
    if gate := summary.get("gate"):
        console.print(f"Gate: {gate['outcome']}. {gate['message']}")


def _group_table(groups: list[GroupRow]) -> Table:
    level = f"{groups[0]['at_fpr'][0]['level'] * 100:g}%"
    table = Table(f"Group, at {level}", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in ("Members", "Common TPR", "FPR", "Conditional TPR", "FPR"):
        table.add_column(header, justify="right")
    for group in groups:
        points = group["at_fpr"][0]["common"], group["at_fpr"][0]["conditional"]
        rates = (rate for at in points for rate in ((at["tpr"], at["fpr"]) if at else (None, None)))
        cells = ["-" if rate is None else f"{rate:.2%}" for rate in rates]
        size = "-" if group["members"] is None else f"{group['members']:,}"
        table.add_row(Text(group_name(group)), size, *cells)
    return table


def _rows(at: LevelFigures, folds: int, unit: str) -> Iterator[list[str]]:
    level = f"{at['level'] * 100:g}%"
    if at["calibrated"] is None:
        yield [
            level,
            "calibrated",
            "-",
            "-",
            f"needs {records_needed(at['level']) * folds:,} {unit}",
        ]
    for name in OPERATING_POINTS:
        if point := at[name]:
            interval = point.get("tpr_interval")
            yield [
                level if name == "calibrated" else "",
                name,
                "-" if point["precision"] is None else f"{point['precision']:.1%}",
                f"{point['tpr']:.2%}",
                f"{interval[0]:.2%} to {interval[1]:.2%}" if interval else "",
                f"{point['fpr']:.2%}",
                f"{at['pinball_loss']:.4f}" if name == "native" else "",
            ]
