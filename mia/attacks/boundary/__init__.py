import dataclasses
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.boundary.votes import tuned_noise, voting
from mia.attacks.contrast import contrast, summed
from mia.attacks.learned import Learned
from mia.attacks.needs import Needs
from mia.attacks.surrogate import NeighbourAttack, Surrogate
from mia.attacks.surrogate.evidence import Evidence, TargetEvidence
from mia.data.modalities.distortions import Distortion
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime.hardware import one_blas_thread
from mia.settings import Natural, settings

FEWEST_QUERIES = 30
_USUAL_QUERIES = {"tables": 1000, "images": 100, "texts": FEWEST_QUERIES}
_FEW_ANSWERS = 4  # right or wrong, in each of two views
_SHADOWS_WEIGHT = 0.7  # for the answers themselves, and again for the votes


@settings
class Boundary(Surrogate):
    """For answers that are labels, or coarse: ask about noisy copies of each record.

    A record far from the decision boundary keeps its label under noise. So the shares of the
    copies' labels stand in for probabilities, and `surrogate` reads them beside the answers.

    Args:
        budget: The most queries a record. By default 1,000 on tables, 100 on images, 30 on text.
        n_shadows: With some, they get the same queries, and `learned` reads the shares too.
    """

    budget: Annotated[int, Field(ge=FEWEST_QUERIES)] | None = None
    n_shadows: Natural = 0

    name: ClassVar[str] = "boundary"

    def __post_init__(self) -> None:
        if self.n_shadows == 1:
            raise InputError("The attack 'boundary' needs at least 2 shadows, or none.")

    @property
    def needs(self) -> Needs:
        usual = self._reader(Learned).needs if self.n_shadows else Needs(features=True)
        return dataclasses.replace(usual, outputs="classes", live_queries=True)

    def queries_for(self, records: Records) -> int:
        return self.budget or _USUAL_QUERIES[records.modality.name]

    def score(self, attacker: Attacker) -> Floats:
        records, _ = attacker.by_id()
        # An audit has two folds, each of which asks about the views of an image.
        plain = 1 + 2 * (len(self.views(records)[1:]) + len(self.distortions(records)))
        left = self.queries_for(records) - plain
        if left < FEWEST_QUERIES // 3:
            raise InputError("attack.queries leaves too little of attack.budget. Raise the budget.")
        noises = tuned_noise(attacker.target, records, left, attacker.seed)
        with one_blas_thread():
            asked, by_answers = self._read(Learned, attacker, self.n_shadows)
        pooled = voting(attacker, noises)
        with one_blas_thread():
            voted, by_votes = self._read(_OnVotes, pooled, self.n_shadows)
            levels = [self._read(_OnVotes, voting(attacker, [each]), 0)[0] for each in noises]
            scores = self._weighed(attacker, asked, [voted, *levels])
        return scores + _SHADOWS_WEIGHT * (by_answers + by_votes)

    def _reader(self, kind: type[Learned]) -> Learned:
        shared: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(NeighbourAttack)
        }
        return kind(n_shadows=self.n_shadows or 2, **shared)

    def _read(
        self, kind: type[Learned], attacker: Attacker, n_shadows: int
    ) -> tuple[TargetEvidence, Floats | float]:
        """The surrogate's evidence, and the log-odds by the shadows."""
        if n_shadows:
            evidence, imitation, trust = self._reader(kind).imitated(attacker)
            return evidence, trust * imitation
        [values] = self._reader(kind).gather(
            attacker, [lambda own: own.target_evidence()], self.fit_on == "all"
        )
        return TargetEvidence(values), 0.0

    def _weighed(
        self, attacker: Attacker, asked: TargetEvidence, voted: list[TargetEvidence]
    ) -> Floats:
        """One contrast of all the columns would fit noise, so several narrow ones are averaged."""
        is_mixed, parts = self.contrast and self.fit_on == "all", [asked, *voted]
        guess = summed(attacker, np.column_stack([each.plain for each in parts]), is_mixed)
        if not is_mixed:
            return guess[: len(attacker.candidates)] / (guess.std() + 1e-30)

        def of(*columns: Floats) -> Floats:
            return contrast(attacker, np.column_stack(columns))

        briefs = [np.column_stack([each.plain, Evidence(each.values).signal]) for each in parts]
        singly = np.mean([of(each.plain_first, briefs[0]) for each in voted], axis=0)
        scores = [of(guess, *briefs), singly]
        if len(np.unique(Evidence(asked.values).signal.round(3))) > _FEW_ANSWERS:
            scores.append(of(asked.plain_first))  # they are more than labels, and may say the most
        return np.mean(scores, axis=0)


@settings
class _OnVotes(Learned):
    """There are votes only for the records as they are."""

    def views(self, records: Records) -> tuple[Any, ...]:
        return records.modality.views[:1]

    def distortions(self, records: Records) -> tuple[Distortion, ...]:
        return ()
