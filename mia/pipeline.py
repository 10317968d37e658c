"""Hide the roles, run attacks, and only then compare their scores with the roles."""

import functools
import importlib.metadata
import platform
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.base import Attack, ShadowAttack, ThresholdedScores
from mia.data.blinding import Blinded
from mia.data.images import ImageFiles
from mia.data.records import Records
from mia.data.split import CANDIDATE_ROLES, ROLES, Split
from mia.errors import InputError, MiaError
from mia.lab.handles import signal_of
from mia.lab.lab import Lab
from mia.lab.shadows import ShadowPlan, Shadows, train_shadows
from mia.models.base import Learner, Model
from mia.report import findings
from mia.report.results import Results
from mia.seeds import derive_seed
from mia.stats import calibration, operating_points
from mia.stats.pinball import pinball_loss
from mia.stats.roc import Roc, balanced_accuracy

_LIBRARIES = (
    "mia-lab", "catboost", "numpy", "optuna", "pandas", "pytorch-lightning", "scikit-learn",
    "scipy", "timm", "torch",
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
        self, target: Model, shadow: Callable[[Records], Learner], shadows_match: bool
    ) -> Results:
        """`shadow` gives the shadows' recipe from the public records, should an attack ask."""
        blinded = self._blinded
        correct = signal_of(
            target, blinded.candidates, lambda z, labels: z.argmax(axis=1) == labels
        )
        on_members, on_nonmembers, _ = blinded.by_role(correct)
        rows, tables = zip(
            *(self._run_attack(name, target, shadow) for name in self._attacks), strict=True
        )
        found = findings.shift(self._split) + findings.repeated_rows(self._split)
        found += findings.too_few_records(self._split, self._fpr)
        if any(row["n_shadows"] for row in rows):
            found += findings.shadow_mismatch(self._plan, shadows_match)
        summary = {
            "config": {},
            "versions": {"python": platform.python_version()} | _library_versions(),
            "records": {role: len(self._split[role]) for role in ROLES},
            "target": {
                "train_accuracy": float(on_members.mean()),
                "test_accuracy": float(on_nonmembers.mean()),
            },
            "tuned": self._lab.ledger.recipes,
            "models_trained": self._lab.ledger.models_trained,
            "findings": found,
            "attacks": list(rows),
        }
        return Results(summary, pd.concat(tables, ignore_index=True), self._lab.ledger.curves)

    def _run_attack(
        self, name: str, target: Model, shadow: Callable[[Records], Learner]
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        lab, blinded, n_shadows = self._lab, self._blinded, 0
        seed = derive_seed(self._seed, "attack")

        def shadows(count: int) -> Shadows:
            nonlocal n_shadows
            n_shadows = max(n_shadows, count)
            return train_shadows(lab, shadow(blinded.public), self._plan, count)

        attacker = Attacker(
            target=target,
            candidates=blinded.candidates,
            public=blinded.public,
            held_out=blinded.held_out,
            fpr=np.array(self._fpr),
            seed=seed,
            shadows=shadows,
            regress=lambda regressor, task, trials: lab.regress(
                f"{name} regressor", regressor, task, seed, trials
            ),
        )
        start, n_reused = time.perf_counter(), len(lab.ledger.reused)
        outcome = self._attacks[name].score(attacker)
        seconds = time.perf_counter() - start

        native = outcome if isinstance(outcome, ThresholdedScores) else None
        scores = np.asarray(native.candidates.scores if native else outcome, dtype=np.float64)
        if scores.shape != blinded.roles.shape or not np.isfinite(scores).all():
            raise MiaError(f"The attack '{name}' must give one finite score per candidate.")
        row = {
            "name": name,
            "n_shadows": n_shadows,
            "seconds": seconds + lab.ledger.seconds_saved(n_reused),
            "seconds_in_this_run": seconds,
        }
        return row | self._evaluate(scores, native), self._score_table(name, scores)

    def _evaluate(self, scores: Floats, native: ThresholdedScores | None) -> dict[str, Any]:
        members, nonmembers, calibrating = self._blinded.by_role(scores)
        roc = Roc.of(members, nonmembers)
        at_fpr: list[dict[str, Any]] = [
            {
                "level": level,
                "pinball_loss": None,
                "calibrated": operating_points.calibrated_point(
                    members, nonmembers, calibrating, level
                ),
                "roc": operating_points.roc_point(roc, len(nonmembers), level),
                "native": None,
            }
            for level in self._fpr
        ]
        if native:
            held_out, candidates = native.held_out, native.candidates
            losses = pinball_loss(held_out.thresholds, held_out.signal, np.array(self._fpr))
            flagged: Mask = candidates.signal[:, None] >= candidates.thresholds
            for at, flags, loss in zip(at_fpr, flagged.T, losses.mean(axis=0), strict=True):
                true, false, _ = self._blinded.by_role(flags)
                if point := operating_points.native_point(true, false, at["level"]):
                    at.update(native=point, pinball_loss=float(loss))
        accuracy = balanced_accuracy(members, nonmembers, calibrating)
        return {"auc": roc.auc, "accuracy": accuracy, "at_fpr": at_fpr}

    def _score_table(self, name: str, scores: Floats) -> pd.DataFrame:
        roles = self._blinded.roles
        calibrates = roles == CANDIDATE_ROLES.index("calibration")
        p_values = calibration.p_values(scores, scores[calibrates])
        p_values[calibrates] = calibration.leave_one_out_p_values(scores[calibrates])
        table = pd.DataFrame(
            {
                "record": self._blinded.record_ids,
                "role": pd.array(CANDIDATE_ROLES, dtype="str").take(roles),
                "attack": name,
                "score": scores,
                "p_value": p_values,
            }
        )
        if isinstance(images := self._blinded.candidates.features, ImageFiles):
            table["file"] = [name.decode(errors="backslashreplace") for name in images.names]
        return table.sort_values("record")


def _by_name(attacks: Sequence[Attack]) -> dict[str, Attack]:
    named: dict[str, Attack] = {}
    for position, attack in enumerate(attacks, start=1):
        name = getattr(attack, "name", type(attack).__name__)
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
