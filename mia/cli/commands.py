"""What `mia audit`, `mia harden` and `mia infer` do once their options are parsed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mia.adapters.model_files import save_model
from mia.analysis.words import percent
from mia.audits.audit import Audit
from mia.audits.identity import identify_by_file
from mia.audits.subject import Subject
from mia.errors import InputError
from mia.report.html import REPORT_FILE
from mia.report.out_folder import OutFolder
from mia.report.own_files import DECISIONS
from mia.report.spreadsheet import inert
from mia.report.table import print_results
from mia.runtime import progress
from mia.settings import checked

DECISIONS_FILE = DECISIONS.main
GATE_FAILED = 1


def audit(options: Audit, subject: Subject, folder: OutFolder, shadows: Path | None) -> int:
    results = options.run(subject, shadows)
    results.save(folder)
    print_results(results)
    progress.say(f"The report is {folder.path / REPORT_FILE}")
    passed = options.max_tpr is None or results.summary["gate"]["outcome"] == "passed"
    return 0 if passed else GATE_FAILED


def harden(
    options: Audit,
    subject: Subject,
    scoring: str | None,
    limits: dict[str, Any],
    folder: OutFolder,
    model_file: str,
) -> int:
    from mia.hardening.api import bench_for
    from mia.hardening.hardening import Hardening

    hardened = checked(Hardening, **limits).run(bench_for(subject, options, scoring), folder.path)
    if hardened.passed:
        (draft := folder.drafts / model_file).touch(0o600)
        save_model(hardened.model, draft)
        identify_by_file(hardened.results, draft, options.name)
    hardened.save(folder)
    print(hardened)
    model = f", and the model {folder.path / model_file}" * hardened.passed
    progress.say(f"The report is {folder.path / REPORT_FILE}{model}")
    return 0 if hardened.passed else GATE_FAILED


def infer(options: Audit, subject: Subject, folder: OutFolder) -> None:
    table = options.infer(subject)
    if "id" in table:
        table["id"] = inert(table["id"])
    (draft := folder.drafts / DECISIONS_FILE).touch(0o600)
    table.to_csv(draft, index=False)
    folder.replace()
    level = options.fpr[0]
    print(
        f"{table['member'].sum():,} of {len(table):,} records are flagged as members at "
        f"{percent(level)} FPR. If none were members, about {level * len(table):,.0f} would be."
    )
    p_value = table.attrs["collection_p_value"]
    sign = "evidence" if p_value <= level else "no evidence"
    print(f"As a whole, there is {sign} that these records were trained on (p = {p_value:.2g}).")
    progress.say(f"The decisions are in {folder.path / DECISIONS_FILE}")


@contextmanager
def in_terms_of_options() -> Iterator[None]:
    """Errors name settings as a config or Python spells them."""
    try:
        yield
    except InputError as error:
        message = re.sub(
            r"dataset\.(decimal|encoding|sheet|drop|categorical|text|prompt|answer)(=?)",
            lambda m: f"--{m[1]}{m[2] and ' '}",
            str(error),
        )
        message = re.sub(
            r"^(?:attack\.)?(fpr|max_tpr|n_shadows|time_budget|n_trials|seed|template|max_tokens)=",
            lambda m: f"--{m[1].replace('_', '-')} ",
            message,
        )
        raise InputError(message) from error
