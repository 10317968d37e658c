import dataclasses
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.boundary.votes import polled, tuned_noise, voting
from mia.attacks.contrast import contrast, summed
from mia.attacks.learned import Learned
from mia.attacks.needs import Needs
from mia.attacks.surrogate import Surrogate
from mia.attacks.surrogate.evidence import Evidence, TargetEvidence
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.images import View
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
        as_given = 1 + 2 * (len(self.views(records)[1:]) + len(self.distortions(records)))
        left = self.queries_for(records) - as_given
        if left < FEWEST_QUERIES // 3:
            raise InputError("attack.queries leaves too little of attack.budget. Raise the budget.")
        noises = tuned_noise(attacker.target, records, left, attacker.seed)
        pooled, transductive = voting(attacker, records, noises), self.fit_on == "all"
        levels = [polled(attacker.target, records, [each]) for each in noises]
        plain, on_votes = self._reader(Learned), self._reader(_OnVotes)
        with one_blas_thread():
            [asked] = plain.gather(attacker, [lambda own: own.target_evidence()], transductive)
            voted, by_level = on_votes.gather(
                pooled,
                [lambda own: own.target_evidence(), lambda own: own.shadow_evidence(levels)],
                transductive,
            )
            parts = [TargetEvidence(each).plain_first for each in (asked, voted)]
            signals = [Evidence(each).signal for each in (asked, voted)]
            scores = self._weighed(
                attacker,
                [*parts, *by_level.swapaxes(0, 1)],
                [*signals, *Evidence(by_level).signal.T],
            )
        for reader, own in [(plain, attacker), (on_votes, pooled)] * bool(self.n_shadows):
            with one_blas_thread():
                _, imitation, trust = reader.imitated(own)
            scores += _SHADOWS_WEIGHT * trust * imitation
        return scores

    def _reader(self, kind: type[Learned]) -> Learned:
        return kind(n_shadows=self.n_shadows or 2, **self.shared)

    def _weighed(self, attacker: Attacker, parts: list[Floats], signals: list[Floats]) -> Floats:
        """Each part begins with its best guess, and the first is of the answers themselves.

        One contrast of all their columns would fit noise, so several narrow ones are averaged.
        """
        is_mixed, guesses = self.contrast and self.fit_on == "all", [each[:, 0] for each in parts]
        guess = summed(attacker, np.column_stack(guesses), is_mixed)
        if not is_mixed:
            return guess[: len(attacker.candidates)] / (guess.std() + 1e-30)

        def of(*columns: Floats) -> Floats:
            return contrast(attacker, np.column_stack(columns))

        singly = np.mean([of(each, guesses[0], signals[0]) for each in parts[1:]], axis=0)
        scores = [of(guess, *guesses, *signals), singly]
        if len(np.unique(signals[0].round(3))) > _FEW_ANSWERS:
            scores.append(of(parts[0]))  # they are more than labels, and may say the most
        return np.mean(scores, axis=0)


@settings
class _OnVotes(Learned):
    """There are votes only for the records as they are."""

    def views(self, records: Records) -> tuple[View, ...]:
        return records.modality.views[:1]

    def distortions(self, records: Records) -> tuple[Distortion, ...]:
        return ()
