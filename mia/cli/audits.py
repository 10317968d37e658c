"""`mia audit` and `mia infer`."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from mia.cli.options import Many, Out, items
from mia.errors import InputError, exit_on_error
from mia.report import own_files

if TYPE_CHECKING:
    from mia.report.out_folder import OutFolder


class Command(TyperCommand):
    """Sets the earlier results in --out aside even if the options cannot be parsed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [w for each in args for w in (each.split("=", 1) if each[:2] == "--" else [each])]
        try:
            return super().parse_args(ctx, args)
        except Exit:  # after --help
            raise
        except Exception:
            outs = [Path(value) for flag, value in pairwise(words) if flag == "--out"]
            if not outs or not outs[-1].is_dir():
                raise
            files = own_files.DECISIONS if self.name == "infer" else own_files.RESULTS
            # Any word may name an input. The error to report is the parser's.
            with suppress(InputError), _claimed(outs[-1], files, list(map(Path, words))):
                raise
            raise


def _claimed(
    out: Path | None, files: own_files.FileSet, inputs: Sequence[Path | None]
) -> AbstractContextManager["OutFolder"]:
    """Comes before the slow imports, so that an early kill leaves no stale outcome either."""
    from mia.report.out_folder import claimed

    return claimed(out, files, list(filter(None, inputs)), set_aside=True)


def _columns(*flags: str, help: str) -> Any:
    return Option(*flags, metavar="COLUMNS", help=help)


File = Annotated[Path, Argument(help="A table: CSV, Parquet, xlsx, npz or npy.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The true class.")]
Probabilities = Annotated[Many, _columns(help="Saved probabilities, such as 'p_*'.")]
Logits = Annotated[Many, _columns(help="Saved logits.")]
Model = Annotated[Path | None, Option(help="A .onnx, .skops or .cbm file to query instead.")]
RunCode = Annotated[
    bool, Option("--run-code-in-model", help="Allow a pickle as --model. Loading it RUNS CODE.")
]
FeatureColumns = Annotated[Many, _columns(help="The model's inputs. [default: all other columns]")]
Drop = Annotated[Many, _columns(help="Not features. '*' leaves none.")]
Categorical = Annotated[Many, _columns(help="Categories that look like numbers.")]
Id = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="Names the records in the results.")
]
Classes = Annotated[Many, Option(metavar="NAMES", help="The class of each output, in order.")]
Seed = Annotated[int, Option(help="Decides the folds and all fits.")]
Decimal = Annotated[Literal["auto", "point", "comma"], Option(help="The file's decimal mark.")]
Encoding = Annotated[str, Option(help="Of a text file.")]
Sheet = Annotated[str | None, Option(help="Of a workbook.")]


def audit(
    file: File,
    member: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Whether the model was trained on the row. [default: member]"
        ),
    ] = None,
    nonmembers: Annotated[
        Path | None, Option(help="A table of the non-members, if FILE holds only the members.")
    ] = None,
    label: Label = None,
    probabilities: Probabilities = None,
    logits: Logits = None,
    model: Model = None,
    run_code: RunCode = False,
    features: FeatureColumns = None,
    drop: Drop = None,
    categorical: Categorical = None,
    id: Id = None,
    group: Annotated[Many, _columns(help="Also hold the FPR within each of their values.")] = None,
    person: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Names the person, where people have several rows."),
    ] = None,
    classes: Classes = None,
    fpr: Annotated[
        Many, Option(metavar="FRACTIONS", help="Levels to report. [default: 0.01,0.001]")
    ] = None,
    max_tpr: Annotated[
        str | None,
        Option(
            metavar="FRACTION",
            help="Exit 1 unless the TPR at the first level is shown to be within this.",
        ),
    ] = None,
    allow_weak: Annotated[
        bool,
        Option("--allow-weak", help="Let the gate pass on an audit that is not full strength."),
    ] = False,
    attack: Annotated[
        Many, Option(metavar="NAMES", help="[default: the strongest that fit the time]")
    ] = None,
    n_shadows: Annotated[
        int | None, Option(help="How often to refit a .skops, .cbm or pickled model.")
    ] = None,
    time_budget: Annotated[float, Option(help="Seconds for the default attacks.")] = 300,
    seed: Seed = 0,
    decimal: Decimal = "auto",
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
    out: Out = None,
) -> None:
    """Audit a trained model, from its saved predictions or from data and a model file."""
    with exit_on_error(), _claimed(out, own_files.RESULTS, [file, nonmembers, model]) as folder:
        from mia.audits.audit import Audit
        from mia.audits.files import Layout
        from mia.cli import commands
        from mia.data.io.table_file import TableFile

        with commands.in_terms_of_options():
            options = Audit.checked(
                attacks=items(attack) or None, n_shadows=n_shadows, fpr=items(fpr) or Audit.fpr,
                seed=seed, time_budget=time_budget, max_tpr=max_tpr, allow_weak=allow_weak,
            )  # fmt: skip
            layout = Layout(
                label=label, probabilities=probabilities or (), logits=logits or (), model=model,
                run_code=run_code, features=features or (), drop=drop or (), id=id,
                groups=group or (), categorical=categorical or (), classes=items(classes),
                person=person,
            )  # fmt: skip
            table = partial(TableFile, decimal=decimal, encoding=encoding, sheet=sheet)
            if member and nonmembers:
                raise InputError("Give --member or --nonmembers, and not both.")
            if nonmembers:
                subject = layout.of_two_files(table(path=file), table(path=nonmembers))
            else:
                subject = layout.of_members(table(path=file), member)
            status = commands.audit(options, subject, folder)
    sys.exit(status)


def infer(
    file: File,
    nonmembers: Annotated[
        Path, Option(help="A table with the same columns, of known non-members.")
    ],
    label: Label = None,
    probabilities: Probabilities = None,
    logits: Logits = None,
    model: Model = None,
    run_code: RunCode = False,
    features: FeatureColumns = None,
    drop: Drop = None,
    categorical: Categorical = None,
    id: Id = None,
    classes: Classes = None,
    fpr: Annotated[
        str, Option(metavar="FRACTION", help="The share of non-members to flag.")
    ] = "0.01",
    attack: Annotated[str | None, Option(metavar="NAME", help="[default: surrogate]")] = None,
    seed: Seed = 0,
    decimal: Decimal = "auto",
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
    out: Out = None,
) -> None:
    """Decide for each record of a table whether the model was trained on it."""
    with exit_on_error(), _claimed(out, own_files.DECISIONS, [file, nonmembers, model]) as folder:
        from mia.audits.audit import Audit
        from mia.audits.files import Layout
        from mia.cli import commands
        from mia.data.io.table_file import TableFile

        with commands.in_terms_of_options():
            options = Audit.checked(attacks=attack, fpr=fpr, seed=seed)
            layout = Layout(
                label=label, probabilities=probabilities or (), logits=logits or (), model=model,
                run_code=run_code, features=features or (), drop=drop or (), id=id,
                categorical=categorical or (), classes=items(classes),
            )  # fmt: skip
            unknown, known = (
                TableFile(path=path, decimal=decimal, encoding=encoding, sheet=sheet)
                for path in (file, nonmembers)
            )
            commands.infer(options, layout.of_two_files(unknown, known), folder)
