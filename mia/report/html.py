"""The report, and the private page beside it. Neither loads or runs anything."""

import base64
import io
import json
from typing import Any

from mia.analysis import exposure
from mia.analysis.canaries import claim_in_words, is_refuted
from mia.analysis.verdict import unit_of
from mia.analysis.words import epsilon_worth_stating, percent, scale_in_words
from mia.report import plots
from mia.report.answers import answers_of, how_to_repeat
from mia.report.measured import Measured
from mia.stats.calibration import records_needed

REPORT_FILE, PRIVATE_FILE = "report.html", "exposed.html"

_MAX_CLASSES, _MAX_JUDGED = 30, 10


def render(results: Measured) -> str:
    summary, best = results.summary, results.best_attack
    classes = sorted(
        (row for row in best["classes"] if row["members"]), key=lambda row: -(row["tpr"] or 0)
    )
    level, parts = best["at_fpr"][0]["level"], summary["exposure"]
    judged = [{"name": name, **own} for name, own in exposure.judged(parts)]
    return template("report.html.jinja").render(
        summary,
        best=best,
        level=level,
        group_name=exposure.group_name,
        unit=unit_of(summary),
        scale=scale_in_words(level),
        stated_epsilon=epsilon_worth_stating(summary["epsilon"]["lower_bound"]),
        judged=judged[:_MAX_JUDGED],
        n_judged=len(judged),
        n_unjudged=len(parts) - len(judged),
        needed=records_needed,
        classes=classes[:_MAX_CLASSES],
        n_classes=len(classes),
        answers=answers_of(summary),
        repeat=how_to_repeat(summary),
        claimed_epsilon=(summary["config"].get("defense") or {}).get("epsilon"),
        one_run=summary["canaries"] and claim_in_words(summary),
        is_refuted=is_refuted(summary),
        tradeoff="hardening" in summary
        and embedded(plots.trials_figure(summary["hardening"], level, summary["gate"]["max_tpr"])),
        roc=embedded(plots.roc_figure(results)),
        distributions=embedded(plots.score_figure(results, best["name"])),
    )


def render_private(results: Measured) -> str:
    exposed = results.most_exposed().to_dict("records")
    return template("exposed.html.jinja").render(
        results.summary, best=results.best_attack, exposed=exposed
    )


def template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mia.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda rate: "\N{EN DASH}" if rate is None else percent(rate),
        "from_json": json.loads,
        "count": lambda count: "\N{EN DASH}" if count is None else f"{count:,}",
    }
    return environment.get_template(name)


def embedded(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
