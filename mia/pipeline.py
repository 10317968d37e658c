"""Hide the roles, run attacks, and only then compare their scores with the roles."""

import functools
import importlib.metadata
import platform
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia import evaluation
from mia.adversary import Adversary, Knowledge
from mia.attacks.base import Attack, ShadowAttack, scores_of
from mia.data.blinding import Blinded
from mia.data.split import Split
from mia.errors import InputError, MiaError
from mia.lab.handles import LabModel
from mia.lab.lab import Lab
from mia.lab.shadows import ShadowPlan
from mia.report import findings
from mia.report.results import Results
from mia.seeds import derive_seed

_LIBRARIES = (
    "mia-lab", "catboost", "numpy", "opacus", "optuna", "pandas", "pytorch-lightning",
    "scikit-learn", "scipy", "timm", "torch",
)  # fmt: skip


class Pipeline:
    """Attacks on one split. Making one checks that they can run, and trains nothing."""

    def __init__(
        self, lab: Lab, split: Split, attacks: Sequence[Attack], fpr: Sequence[float], seed: int
    ) -> None:
        self._lab, self._split, self._fpr, self._seed = lab, split, fpr, seed
        self._attacks = _by_name(attacks)
        self._blinded = blinded = Blinded.of(split, seed)
        self._plan = ShadowPlan(
            blinded.candidates, blinded.public, len(split.member), derive_seed(seed, "shadows")
        )
        for name, attack in self._attacks.items():
            _check_shadow_count(name, attack, self._plan.group_size)

    def run(
        self, target: LabModel, knowledge: Knowledge, undefended: LabModel | None = None
    ) -> Results:
        split, blinded = self._split, self._blinded
        defense: dict[str, Any] | None = None
        accuracies = evaluation.accuracies(blinded, target)
        if undefended:
            defense = {"name": name_of(knowledge.defense), "informed": knowledge.informed}
            defense |= evaluation.utility(blinded, target, undefended)
        rows, tables = zip(
            *(self._run_attack(name, target, knowledge) for name in self._attacks), strict=True
        )
        found = findings.shift(split) + findings.repeated_rows(split)
        found += findings.too_few_records(split, self._fpr)
        if sizes := [row["shadow_size"] for row in rows if row["n_shadows"]]:
            found += findings.shadow_mismatch(
                min(sizes), len(split.member), knowledge.shadows_match
            )
            found += findings.uninformed_attacker(defense)
        summary = {
            "config": {},
            "versions": {"python": platform.python_version()} | _library_versions(),
            "records": {role: len(split[role]) for role in split.roles},
            "target": accuracies,
            "defense": defense,
            "tuned": self._lab.ledger.recipes,
            "models_trained": self._lab.ledger.models_trained,
            "findings": found + findings.useless_denoiser(rows),
            "attacks": list(rows),
        }
        return Results(summary, pd.concat(tables, ignore_index=True), self._lab.ledger.curves)

    def _run_attack(
        self, name: str, target: LabModel, knowledge: Knowledge
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        lab, blinded = self._lab, self._blinded
        adversary = Adversary(
            name, lab, self._plan, blinded.held_out, knowledge, self._fpr, self._seed
        )
        start, n_reused = time.perf_counter(), len(lab.ledger.reused)
        outcome = adversary.run(self._attacks[name], target)
        seconds = time.perf_counter() - start

        scores = scores_of(outcome)
        if scores.shape != blinded.roles.shape or not np.isfinite(scores).all():
            raise MiaError(f"The attack '{name}' must give one finite score per candidate.")
        row = {
            "name": name,
            "n_shadows": adversary.n_shadows,
            "shadow_size": min(adversary.shadow_sizes, default=None),
            "seconds": seconds + lab.ledger.seconds_saved(n_reused),
            "seconds_in_this_run": seconds,
            "denoise": adversary.denoising,
        }
        figures = evaluation.figures(blinded, outcome, self._fpr)
        return row | figures, evaluation.score_table(blinded, name, scores)


def name_of(part: object) -> str:
    return getattr(part, "name", type(part).__name__)


def _by_name(attacks: Sequence[Attack]) -> dict[str, Attack]:
    named: dict[str, Attack] = {}
    for position, attack in enumerate(attacks, start=1):
        name = name_of(attack)
        named[f"{name}#{position}" if name in named else name] = attack
    return named


def _check_shadow_count(name: str, attack: Attack, group_size: int) -> None:
    if isinstance(attack, ShadowAttack):
        needed = attack.shadows_needed(group_size)
        if attack.n_shadows < needed:
            raise InputError(
                f"attack.n_shadows={attack.n_shadows} is too few: with these settings {name} "
                f"needs {needed}, as each candidate is in 1 of every {group_size} shadows."
            )


@functools.cache
def _library_versions() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _LIBRARIES
        for distribution in importlib.metadata.distributions(name=name)
    }
