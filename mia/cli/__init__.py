"""The `mia` command. It imports the rest only once a command runs, so that help is quick."""

import sys

import typer

from mia.cli import audits, cache, runs
from mia.runtime.startup import collect_seldom

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def mia() -> None:
    """Measure how much a model reveals about who was in its training data."""
    collect_seldom()


def experiment() -> None:
    collect_seldom()
    from mia.cli.hydra_app import main

    main()


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,  # Hydra's help lists the settings
)
def run(context: typer.Context) -> None:
    """Run an experiment, as in: mia run dataset=location attack=lira"""
    sys.argv = ["mia run", *context.args]
    experiment()


app.command(cls=audits.Command)(audits.audit)
app.command(cls=audits.Command)(audits.harden)
app.command(cls=audits.Command)(audits.infer)
app.command()(runs.compare)
app.add_typer(cache.app, name="cache")
app.add_typer(runs.wandb, name="wandb")
