"""`mia audit`, `mia harden` and `mia infer`."""

import dataclasses
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from mia.cli.options import Many, items
from mia.cli.table_options import TableOptions, with_table_options
from mia.errors import InputError, exit_on_error
from mia.report import own_files

if TYPE_CHECKING:
    from mia.audits.audit import Audit
    from mia.audits.files import Layout
    from mia.audits.subject import Subject
    from mia.data.io.table_file import TableFile
    from mia.report.out_folder import OutFolder

File = Annotated[Path, Argument(help="A table: CSV, JSON Lines, Parquet, xlsx, npz or npy.")]
Member = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Whether the model was trained on the row. [default: member]"),
]
Nonmembers = Annotated[
    Path | None, Option(help="A table of the non-members, if FILE holds only the members.")
]
Group = Annotated[
    Many,
    Option(
        metavar="COLUMNS", help="Each of their values is a group, which the gate judges on its own."
    ),
]
Person = Annotated[
    str | None, Option(metavar="COLUMN", help="Names the person, where people have several rows.")
]
Name = Annotated[str | None, Option(help="Of the model, for the report. [default: its file's]")]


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
            sets = {"infer": own_files.DECISIONS, "harden": own_files.HARDENED}
            files = sets.get(str(self.name), own_files.RESULTS)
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


def _table(options: TableOptions, path: Path) -> "TableFile":
    from mia.data.io.table_file import TableFile

    return TableFile(
        path=path, decimal=options.decimal, encoding=options.encoding, sheet=options.sheet
    )


def _layout(options: TableOptions, **more: Any) -> tuple["Layout", type["Audit"]]:
    """With the kind of audit that its subjects get."""
    from mia.adapters.hugging_face import Companions, generates
    from mia.adapters.model_files import is_of_hugging_face
    from mia.audits.audit import Audit
    from mia.audits.files import Layout
    from mia.audits.given import OnText
    from mia.audits.language.audit import LanguageAudit
    from mia.audits.language.files import TextLayout

    companions = Companions(options.tokenizer, options.base, options.run_code)
    given: dict[str, Any] = (
        vars(options)
        | more
        | {
            "classes": items(options.classes),
            "prompt": items(options.prompt),
            "on_text": OnText.of(companions, options.template, options.loss_on, options.max_tokens),
        }
    )
    model = options.model
    is_language = options.logprobs or (model and is_of_hugging_face(model) and generates(model))
    kind, audit = (TextLayout, LanguageAudit) if is_language else (Layout, Audit)
    names = (field.name for field in dataclasses.fields(kind))
    return kind(**{name: given[name] for name in names if given.get(name) is not None}), audit


@with_table_options
def audit(
    file: File,
    member: Member = None,
    nonmembers: Nonmembers = None,
    *,
    options: TableOptions,
    group: Group = None,
    person: Person = None,
    name: Name = None,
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
    shadows: Annotated[
        Path | None,
        Option(help="An npz file of your own shadows' outputs, by the rows of the tables."),
    ] = None,
    export_shadows: Annotated[
        bool, Option("--export-shadows", help="Write each model's answers to shadows.npz.")
    ] = False,
) -> None:
    """Audit a trained model, from its saved predictions or from data and a model file."""
    inputs = [file, nonmembers, options.model, shadows]
    files = own_files.RESULTS.writing("shadows.npz", export_shadows)
    with exit_on_error(), _claimed(options.out, files, inputs) as folder:
        from mia.cli import commands

        with commands.in_terms_of_options():
            layout, kind = _layout(options, groups=group, person=person)
            checked = kind.checked(
                attacks=items(attack) or None, n_shadows=n_shadows, fpr=items(fpr) or kind.fpr,
                seed=options.seed, time_budget=time_budget, max_tpr=max_tpr, allow_weak=allow_weak,
                export_shadows=export_shadows, release=options.release, name=name,
            )  # fmt: skip
            subject = _subject(layout, options, file, member, nonmembers)
            status = commands.audit(checked, subject, folder, shadows)
    sys.exit(status)


def _subject(
    layout: "Layout", options: TableOptions, file: Path, member: str | None, nonmembers: Path | None
) -> "Subject":
    table = partial(_table, options)
    if member and nonmembers:
        raise InputError("Give --member or --nonmembers, and not both.")
    if nonmembers:
        return layout.of_two_files(table(file), table(nonmembers))
    return layout.of_members(table(file), member)


@with_table_options
def harden(
    file: File,
    member: Member = None,
    nonmembers: Nonmembers = None,
    *,
    options: TableOptions,
    group: Group = None,
    person: Person = None,
    name: Name = None,
    max_tpr: Annotated[str, Option(metavar="FRACTION", help="The gate's limit.")] = "0.05",
    fpr: Annotated[str, Option(metavar="FRACTION", help="The level of that limit.")] = "0.01",
    scoring: Annotated[
        str | None,
        Option(metavar="NAME", help="A scorer of scikit-learn. [default: roc_auc, accuracy or r2]"),
    ] = None,
    time_budget: Annotated[float, Option(help="Seconds. The search takes about half.")] = 300,
    n_trials: Annotated[int, Option(help="The most settings to try.")] = 30,
) -> None:
    """Find the most useful model that passes the gate. With the same --out, a search resumes."""
    model = options.model
    saved = model and own_files.MODEL_FILES.get(model.suffix.lower())
    files = own_files.HARDENED.writing(saved or "")
    with exit_on_error(), _claimed(options.out, files, [file, nonmembers, model]) as folder:
        from mia.cli import commands

        with commands.in_terms_of_options():
            if not saved:
                raise InputError(
                    "Give --model as a .skops or .cbm file, or a pickle. For other models, "
                    "call mia.harden in Python with a `train` function."
                )
            layout, kind = _layout(options, groups=group, person=person)
            checked = kind.checked(
                fpr=fpr, max_tpr=max_tpr, seed=options.seed, release=options.release, name=name
            )
            subject = _subject(layout, options, file, member, nonmembers)
            limits = {"time_budget": time_budget, "n_trials": n_trials}
            status = commands.harden(checked, subject, scoring, limits, folder, saved)
    sys.exit(status)


@with_table_options
def infer(
    file: File,
    nonmembers: Annotated[
        Path, Option(help="A table with the same columns, of known non-members.")
    ],
    *,
    options: TableOptions,
    fpr: Annotated[
        str, Option(metavar="FRACTION", help="The share of non-members to flag.")
    ] = "0.01",
    attack: Annotated[
        str | None, Option(metavar="NAME", help="[default: the strongest without shadows]")
    ] = None,
) -> None:
    """Decide for each record of a table whether the model was trained on it."""
    inputs = [file, nonmembers, options.model]
    with exit_on_error(), _claimed(options.out, own_files.DECISIONS, inputs) as folder:
        from mia.cli import commands

        with commands.in_terms_of_options():
            layout, kind = _layout(options)
            checked = kind.checked(
                attacks=attack, fpr=fpr, seed=options.seed, release=options.release
            )
            subject = layout.of_two_files(_table(options, file), _table(options, nonmembers))
            commands.infer(checked, subject, folder)
