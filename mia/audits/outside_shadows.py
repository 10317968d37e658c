"""Shadows that were trained elsewhere, known by their outputs and by the records that each saw."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from mia.adapters.predictions import read_outputs
from mia.analysis.summary import Finding
from mia.arrays import Floats, Mask
from mia.attacks.base import Attack, needs_of
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.needs import Means
from mia.attacks.queries import QueryingAttack
from mia.attacks.reference import ReferenceAttack
from mia.attacks.rmia import Rmia
from mia.audits import choice
from mia.audits.answering import Answered
from mia.audits.subject import Subject
from mia.data.io.array_files import read_arrays
from mia.engine.pipeline import Pipeline
from mia.errors import InputError, first_line
from mia.lab.handles import LabModel, MemoryModel
from mia.lab.shadows import GivenPlan, ShadowPlan
from mia.settings import name_of
from mia.tasks.scores import Scores

_KEYS = ("shadow_outputs", "trained_on")
_SURE = 4.5  # standard errors
FINDING: Finding = {
    "kind": "outside_shadows",
    "message": "The shadows were made elsewhere, so mia cannot tell whether they follow the "
    "model's recipe. For a full-strength audit, let mia refit the model.",
}


@dataclass(frozen=True, eq=False)
class OutsideShadows:
    subject: Subject
    outputs: list[Floats]
    trained_on: Mask  # (shadows, the subject's rows)

    @classmethod
    def of(cls, given: Any, subject: Subject) -> Self:
        outputs, trained_on = _arrays(given)
        if not np.isin(trained_on, (0, 1)).all():
            raise InputError("trained_on must hold 1 where a shadow saw a record, and 0 elsewhere.")
        shape = len(outputs), len(subject.records)
        if len(outputs) < 2 or outputs.shape[:2] != shape or trained_on.shape != shape:
            raise InputError(
                f"The shadows' outputs have the shape {outputs.shape} and trained_on "
                f"{trained_on.shape}. Both must begin with (shadows, {shape[1]}): two shadows or "
                "more, and all records in the order in which they are audited."
            )
        read = [_read(each, subject, number) for number, each in enumerate(outputs, start=1)]
        shadows = cls(subject, read, trained_on.astype(bool))
        shadows._check_blind()
        return shadows

    @cached_property
    def are_online(self) -> bool:
        """Nearly every record is in some shadow and out of another."""
        return bool(np.mean(self.trained_on.any(axis=0) & ~self.trained_on.all(axis=0)) > 0.8)

    def usual_attack(self, means: Means, plan: ShadowPlan, n_shadows: int | None) -> Attack:
        count = max(n_shadows or len(self.outputs), 2)
        if not self.are_online:
            return OfflineLira(n_shadows=count)
        if self._counts_tell_roles or isinstance(means.task, Scores):
            return Lira(n_shadows=count)
        return choice.with_shadows(means, plan, count)

    def fitted(self, attacks: Sequence[Attack]) -> list[Attack]:
        """Checked against these shadows, which answer only for the records as they are."""
        fitted = []
        for attack in attacks:
            if (needs := needs_of(attack)).shadows and needs.shared_pool:
                if needs.shadows > len(self.outputs):
                    raise InputError(
                        f"The attack '{name_of(attack)}' wants {needs.shadows} shadows, and "
                        f"{len(self.outputs)} are given. Lower n_shadows."
                    )
                if self._counts_tell_roles and not isinstance(attack, ReferenceAttack | Rmia):
                    raise InputError(
                        "How many shadows saw a record depends on whether it is a member, as when "
                        f"the model was one of a balanced pool, and '{name_of(attack)}' would read "
                        "that as leakage. Choose lira, lira_offline or rmia."
                    )
                if isinstance(attack, QueryingAttack):
                    attack = dataclasses.replace(attack, queries=1)
            fitted.append(attack)
        return fitted

    def join(self, pipeline: Pipeline) -> list[LabModel]:
        """Become the pipeline's shared pool."""
        plan, rows = pipeline.plan, pipeline.blinded.record_ids
        pipeline.plan = GivenPlan(
            plan.candidates, plan.public, plan.target_size, 0, included=self.trained_on[:, rows]
        )
        return [MemoryModel(None, Answered(self.subject, rows, each), 0) for each in self.outputs]

    @cached_property
    def _counts_tell_roles(self) -> bool:
        return self._gap(self.trained_on.sum(axis=0)) > 0

    def _check_blind(self) -> None:
        """An attack must not learn the roles from what the shadows were trained on."""
        seen, counts = self.trained_on, self.trained_on.sum(axis=0)
        has_both_sides = (counts > 0) & (counts < len(seen))
        if max(map(self._gap, seen)) > 0.5 or self._gap(has_both_sides) or self._gap(counts) > 1.5:
            raise InputError(
                "The shadows' training sets show who the model's members are. Draw them without "
                "regard to that, and leave the model itself out of the shadows."
            )

    def _gap(self, values: np.ndarray) -> float:
        """Between the members' mean and the others', or 0 if it could be chance."""
        people = self.subject.records.people.first_rows
        values, is_member = values[people].astype(float), self.subject.is_member[people]
        gap = abs(values[is_member].mean() - values[~is_member].mean())
        error = values.std() * np.sqrt(1 / is_member.sum() + 1 / (~is_member).sum())
        return float(gap) if gap > _SURE * error else 0.0


def _arrays(given: Any) -> list[np.ndarray]:
    try:
        if isinstance(given, str | os.PathLike):
            given = read_arrays(Path(given))
        outputs, trained_on = (given[key] for key in _KEYS) if isinstance(given, Mapping) else given
        return [np.atleast_2d(np.asarray(part, np.float64)) for part in (outputs, trained_on)]
    except Exception as error:  # a damaged file, or anything else in place of arrays
        raise InputError(
            f"Cannot read the shadows ({first_line(error)}). Give the arrays {_KEYS[0]} and "
            f"{_KEYS[1]}, in an npz file or as a pair."
        ) from error


def _read(outputs: Floats, subject: Subject, number: int) -> Floats:
    task, labels = subject.records.task, subject.records.labels
    try:
        predictions = read_outputs(outputs, task, "auto", None, subject.records.classes)
        if predictions.outputs.shape[1] not in (subject.n_known_classes, subject.outputs.shape[1]):
            raise InputError(f"It needs the model's {subject.n_known_classes} outputs a record.")
    except InputError as error:
        raise InputError(f"Shadow {number}: {error}") from error
    aligned = subject.aligned(predictions)
    if subject.has_labels and task.fit(aligned, labels).is_by_chance:
        unseen = ~subject.is_member
        if not task.fit(subject.outputs[unseen], labels[unseen]).is_by_chance:
            raise InputError(
                f"The outputs of shadow {number} are unrelated to the labels. Give the records in "
                "the order in which they are audited, and the classes in the model's order."
            )
    return aligned
