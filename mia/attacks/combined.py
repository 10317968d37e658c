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
from mia.attacks.surrogate.evidence import TargetEvidence
from mia.data.modalities.texts import Texts
from mia.errors import InputError
from mia.runtime.hardware import one_blas_thread
from mia.settings import Natural, settings

_SHADOWS_WEIGHT = 0.6  # beside the file, which knows much of what they do


@settings
class Combined(NeighbourAttack):
    """`learned`, with all that the model's file adds to its answers.

        score = contrast(surrogate, gradient, stored, retrained last stage) + w trust imitation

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
        shared = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(NeighbourAttack)
        }
        return Learned(n_shadows=self.n_shadows, **shared)

    def score(self, attacker: Attacker) -> Floats:
        if self.n_shadows and not self.needs.weights:
            return self._learned.score(attacker)
        guesses, context = self._from_file(attacker)
        n = len(attacker.candidates)
        with one_blas_thread():
            if self.n_shadows:
                asked, imitation, trust = self._learned.imitated(attacker)
            else:
                imitation, trust = np.zeros(n), 0.0
                asked = TargetEvidence(*self.gather(attacker, [lambda own: own.target_evidence()]))
            guess = summed(attacker, np.column_stack([*guesses, asked.plain]), self.contrast)
            own = guess[:n] / (guess.std() + 1e-30)
            if self.contrast:
                own = contrast(attacker, np.column_stack([guess, *context, asked.values]))
        return own + _SHADOWS_WEIGHT * trust * imitation

    def _from_file(self, attacker: Attacker) -> tuple[list[Floats], list[Floats]]:
        """Columns that rise with membership, and all columns."""
        guesses, context = [], []
        if self.stored:
            guesses.append(traces_of(attacker))
            context.append(guesses[-1])
        if self.gradient:
            context.append(values := gradient.columns_of(attacker))
            is_text = isinstance(attacker.public.features, Texts)
            guesses.append(values if is_text else gradient.NetworkEvidence(values).scores)
        if (
            self.retrain
            and (values := attacker.from_file(retrained.NAME, retrained.retrained)).size
        ):
            guesses.append(retrained.Retrained(*values.T).excess)
            context.append(values)
        return guesses, context
