"""The options that `mia audit` and `mia infer` share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from mia.cli.options import Many, Out


def _columns(help: str) -> Any:
    return Option(metavar="COLUMNS", help=help)


def _on_text(metavar: str | None, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Models on text")


@dataclass(frozen=True)
class TableOptions:
    label: Annotated[
        Many, _columns("The true class or value; several for multi-label or several outputs.")
    ] = None
    probabilities: Annotated[Many, _columns("Saved probabilities, such as 'p_*'.")] = None
    logits: Annotated[Many, _columns("Saved logits.")] = None
    predictions: Annotated[Many, _columns("A regression model's saved predictions.")] = None
    score: Annotated[
        str | None, Option(metavar="COLUMN", help="A score of your own. Higher means member.")
    ] = None
    lower_is_member: Annotated[
        bool, Option("--lower-is-member", help="For a --score such as a loss.")
    ] = False
    logprobs: Annotated[
        str | None, Option(metavar="COLUMN", help="A language model's saved log-probabilities.")
    ] = None
    base_logprobs: Annotated[str | None, Option(metavar="COLUMN", help="Those of its base.")] = None
    model: Annotated[
        Path | None,
        Option(
            help="To query instead: a .onnx, .skops or .cbm file, or a Hugging Face folder or name."
        ),
    ] = None
    run_code: Annotated[
        bool,
        Option(
            "--run-code-in-model",
            help="Allow a pickle, or a model with its own code. That RUNS CODE.",
        ),
    ] = False
    release: Annotated[
        Literal["weights", "api"],
        Option(help="Whether others get the model's file, or only query it."),
    ] = "weights"
    base: Annotated[str | None, _on_text("FOLDER|NAME", "The model that it was tuned from.")] = None
    tokenizer: Annotated[
        str | None, _on_text("FOLDER|NAME", "[default: the model's or the base's]")
    ] = None
    text: Annotated[
        str | None, _on_text("COLUMN", "Strings or messages. [default: told by name]")
    ] = None
    prompt: Annotated[Many, _on_text("COLUMNS", "With --answer, in place of --text.")] = None
    answer: Annotated[str | None, _on_text("COLUMN", "With --prompt.")] = None
    template: Annotated[str, _on_text("TEXT", "chat, or a text with {prompt} and {answer}.")] = (
        "auto"
    )
    loss_on: Annotated[
        Literal["auto", "answers", "all"], _on_text(None, "The tokens that it was trained on.")
    ] = "auto"
    max_tokens: Annotated[int | None, _on_text(None, "Where training cut the texts off.")] = None
    task: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="classification, regression or multilabel. [default: told from the model]",
        ),
    ] = None
    features: Annotated[Many, _columns("The model's inputs. [default: all other columns]")] = None
    drop: Annotated[Many, _columns("Not features. '*' leaves none.")] = None
    categorical: Annotated[Many, _columns("Categories that look like numbers.")] = None
    id: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="Names the records in the results.")
    ] = None
    classes: Annotated[
        Many, Option(metavar="NAMES", help="The class of each output, in order.")
    ] = None
    seed: Annotated[int, Option(help="Decides the folds and all fits.")] = 0
    decimal: Annotated[
        Literal["auto", "point", "comma"], Option(help="The file's decimal mark.")
    ] = "auto"
    encoding: Annotated[str, Option(help="Of a text file.")] = "utf-8-sig"
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None
    out: Out = None


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees each of them in place of the command's parameter `options`."""
    shared = inspect.signature(TableOptions).parameters
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (shared.values() if own.name == "options" else [own])
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(options=TableOptions(**{name: given.pop(name) for name in shared}), **given)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
