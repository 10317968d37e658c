"""What a report says of its subject, so that it cannot be taken for another model's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mia.attacks.base import Attack, attack_named, needs_of
from mia.attacks.needs import Means
from mia.data.records import digest
from mia.report.own_files import hash_of
from mia.report.results import Results
from mia.settings import name_of

_STRONGEST = ("surrogate", "learned", "gradient", "stored")


def identify(
    results: Results, model: Any, file: Path | None, answers: Any, name: str | None
) -> None:
    own = results.summary["subject"]
    assert own
    module = getattr(model, "module", model) if type(model).__module__.startswith("mia.") else model
    own["kind"] = "saved answers" if model is None else _kind_of(module)
    own["name"] = name or (file and file.name) or None
    if file and file.is_file():
        identify_by_file(results, file, name)
        return
    try:
        own["hash"], own["hashed"] = _of_weights(module.state_dict()), "weights"
    except Exception:  # it has none, or keeps them quantised or elsewhere
        own["hash"], own["hashed"] = digest(answers), "answers"


def identify_by_file(results: Results, file: Path, name: str | None) -> None:
    own = results.summary["subject"]
    assert own
    own["hash"], own["hashed"] = hash_of(file), "file"
    own["name"] = name or file.name


def not_run(attacks: Sequence[Attack], means: Means) -> dict[str, str]:
    """Of mia's strongest attacks, each with the reason."""
    ran, reasons = set(map(name_of, attacks)), {}
    for name in (each for each in _STRONGEST if each not in ran):
        lack = needs_of(attack_named(name)()).unmet(means)
        reasons[name] = f"It {lack.partition('. ')[0]}." if lack else "It was not chosen."
    return reasons


def _kind_of(model: Any) -> str:
    if steps := getattr(model, "steps", None):
        return f"{type(model).__name__} ending in {_kind_of(steps[-1][1])}"
    return "function" if callable(model) and hasattr(model, "__name__") else type(model).__name__


def _of_weights(state: Mapping[str, Any]) -> str:
    from mia.adapters.pytorch.tensors import as_array

    return digest(*(digest(name, as_array(weight)) for name, weight in state.items()))
