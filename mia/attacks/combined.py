import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from mia.arrays import Floats
from mia.attacks import gradient, retrained
from mia.attacks.attacker import Attacker
from mia.attacks.contrast import contrast, summed
from mia.attacks.learned import Learned
from mia.attacks.needs import Means, Needs
from mia.attacks.stored import traces_of
from mia.attacks.surrogate import NeighbourAttack
from mia.attacks.surrogate.evidence import Evidence, TargetEvidence
from mia.data.modalities.texts import Texts
from mia.errors import InputError
from mia.runtime.hardware import one_blas_thread
from mia.settings import Natural, settings

_SHADOWS_WEIGHT, _RETRAINED_WEIGHT = 0.6, 0.4  # the file knows much of what they do


@settings
class Combined(NeighbourAttack):
    """`learned`, with all that the model's file adds to its answers.

        score = contrast(surrogate, gradient, stored) + v contrast(retrained) + w trust imitation

    Args:
        n_shadows: 0 for none.
        gradient: Whether to read a network's weights. By default, where they are released.
        stored: The same for traces of the training rows.
        retrain: Whether to retrain a network's last stage. By default, where there are no shadows.
        contrast: False weighs the parts equally, for candidates with few members.
    """

    n_shadows: Natural = 4
    gradient: bool | None = None
    stored: bool | None = None
    retrain: bool | None = None
    contrast: bool = True

    name: ClassVar[str] = "combined"

    def __post_init__(self) -> None:
        if self.n_shadows == 1:
            raise InputError("The attack 'combined' needs at least 2 shadows, or none.")

    def within(self, means: Means) -> Self:
        """With what was left open decided."""
        opens = not (means.without_file or means.without_gradients)
        n_shadows = self.n_shadows * (means.shadows and means.online)
        able: dict[str, Any] = {
            "gradient": opens,
            "stored": means.stored_rows and not means.without_file,
            "retrain": opens and not n_shadows,
        }
        decided = {name: value for name, value in able.items() if getattr(self, name) is None}
        return dataclasses.replace(self, n_shadows=n_shadows, **decided)

    @property
    def needs(self) -> Needs:
        opens = bool(self.gradient or self.retrain)
        return dataclasses.replace(
            self._learned.needs if self.n_shadows else Needs(features=True),
            outputs="records",
            weights=opens or bool(self.stored),
            gradients=opens,
            stored_rows=bool(self.stored),
        )

    @property
    def _learned(self) -> Learned:
        return Learned(n_shadows=self.n_shadows, **self.shared)

    def score(self, attacker: Attacker) -> Floats:
        if self.n_shadows and not self.needs.weights:
            return self._learned.score(attacker)
        with one_blas_thread():
            if self.n_shadows:
                asked, imitation, trust = self._learned.imitated(attacker)
                by_shadows = _SHADOWS_WEIGHT * trust * imitation
            else:
                asked = TargetEvidence(*self.gather(attacker, [lambda own: own.target_evidence()]))
                by_shadows = np.zeros(len(attacker.candidates))
        return self._by_file(attacker, asked) + self._by_retraining(attacker) + by_shadows

    def _by_file(self, attacker: Attacker, asked: TargetEvidence) -> Floats:
        """Of the surrogate's columns only two join: with more, the contrast fits noise."""
        guesses, context = [asked.plain], [asked.plain, Evidence(asked.values).signal]
        if attacker.public.modality.has_pixels:  # that was averaged with the mirror's
            context.append(attacker.signals())
        if self.stored:
            guesses.append(traces_of(attacker))
            context.append(guesses[-1])
        if self.gradient:
            context.append(values := gradient.columns_of(attacker))
            is_text = isinstance(attacker.public.features, Texts)
            guesses.append(values if is_text else gradient.NetworkEvidence(values).scores)
        guess = summed(attacker, np.column_stack(guesses), self.contrast)
        return self._weighed(
            attacker, guess, asked.values if len(guesses) == 1 else np.column_stack(context)
        )

    def _by_retraining(self, attacker: Attacker) -> Floats | float:
        if not (
            self.retrain and (own := attacker.from_file(retrained.NAME, retrained.retrained)).size
        ):
            return 0.0
        return _RETRAINED_WEIGHT * self._weighed(attacker, retrained.Retrained(*own.T).excess, own)

    def _weighed(self, attacker: Attacker, guess: Floats, context: Floats) -> Floats:
        if not self.contrast:
            return guess[: len(attacker.candidates)] / (guess.std() + 1e-30)
        with one_blas_thread():
            return contrast(attacker, np.column_stack([guess, context]))
