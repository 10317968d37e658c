"""Commands on finished runs: `mia compare` and `mia wandb`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mia.cli.options import Many, Out, items
from mia.errors import InputError, exit_on_error

wandb = typer.Typer(help="Send runs to Weights & Biases.", no_args_is_help=True)

Folders = Annotated[list[Path], Argument(help="Runs, sweeps, or any folders above them.")]
Project = Annotated[str, Option(help="In W&B.")]
Entity = Annotated[str | None, Option(help="A user or a team. [default: the login's]")]


def compare(
    folders: Folders,
    threshold: Annotated[
        Literal["calibrated", "roc", "native"], Option(help="Papers report roc.")
    ] = "calibrated",
    show: Annotated[
        Many,
        Option(
            metavar="FIGURES",
            help="Of precision, tpr, gain, fpr, auc, accuracy, seconds, test_accuracy and "
            "test_score. The files hold them all. [default: precision,tpr]",
        ),
    ] = None,
    across: Annotated[
        Many, Option(metavar="GROUPS", help="Put these beside the datasets, such as target.")
    ] = None,
    spread: Annotated[
        Literal["interval", "sd"] | None,
        Option(help="A 95% interval or the standard deviation. [default: sd for two seeds]"),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="ATTACK", help="The row that gains are measured from. [default: the first]"),
    ] = None,
    out: Out = None,
) -> None:
    """Average runs over their seeds, and compare them in tables and plots."""
    from mia.report.comparison import files, tables
    from mia.report.comparison.comparison import Comparison
    from mia.report.out_folder import claimed
    from mia.report.own_files import COMPARISON
    from mia.runtime import progress

    with exit_on_error():
        figures = [figure.lower() for figure in items(show)] or [
            "precision",
            "tpr",
            *["gain"] * bool(against),
        ]
        if unknown := set(figures) - set(tables.TITLES):
            known = ", ".join(tables.TITLES)
            raise InputError(f"--show {min(unknown)} is unknown. Choose from {known}.")
        with claimed(out, COMPARISON) as folder:
            comparison = Comparison.of(folders, items(across), spread, against)
            tables.print_comparison(comparison, figures, threshold)
            files.save(comparison, folder.drafts, threshold)
            folder.replace()
        progress.say(f"The tables and plots are in {folder.path}")


@wandb.command()
def upload(
    folders: Folders,
    project: Project = "mia",
    entity: Entity = None,
    offline: Annotated[
        bool, Option("--offline", help="Write the runs to disk, for `wandb sync`.")
    ] = False,
) -> None:
    """Log finished runs that are not in the project yet. No record or score is sent."""
    from mia.report.wandb import WandbLogger

    with exit_on_error():
        mode: Literal["auto", "offline"] = "offline" if offline else "auto"
        WandbLogger(project=project, entity=entity, mode=mode).upload(folders)


@wandb.command()
def dashboard(
    project: Project = "mia",
    entity: Entity = None,
    sweep: Annotated[str | None, Option(help="Show only the runs of this W&B group.")] = None,
) -> None:
    """Create a saved view that compares the project's runs. It needs a login."""
    from mia.report.dashboard import create

    with exit_on_error():
        print(create(project, entity, sweep))
