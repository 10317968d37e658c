"""What the attacks share that learn a rule from shadows, whose members they know."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from mia.arrays import Floats, Labels, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.data.records import Records
from mia.lab.handles import LabModel
from mia.runtime.seeds import derive_rng
from mia.settings import Count, settings

_MAX_EXAMPLES = 200_000
MAX_UNSEEN = 2000

# From a model, some records, and public ones that it never saw: a value or a row per record.
Observe = Callable[[LabModel, Records, Records], Floats]


class Examples(NamedTuple):
    values: Floats
    labels: Labels
    is_member: Mask


@settings
class ImitationAttack(NamedAttack):
    n_shadows: Count = 4
    # `pool`: those that all attacks share. `public`: each on half of the public records.
    shadows: Literal["pool", "public"] = "pool"

    @property
    def needs(self) -> Needs:
        return Needs(shadows=self.n_shadows, shared_pool=self.shadows == "pool")

    def examples(self, attacker: Attacker, observe: Observe) -> Examples:
        """Each shadow's answers on equally many of its members and non-members."""
        source = attacker.shadows if self.shadows == "pool" else attacker.public_shadows
        shadows = source(self.n_shadows)
        records, parts = shadows.plan.candidates, []
        public = attacker.public.take(slice(MAX_UNSEEN))
        public_seen = shadows.trained_on(public)
        for index, seen in enumerate(shadows.trained_on(records)):
            rng = derive_rng(attacker.seed, "examples", index)
            sides = [rng.permutation(np.flatnonzero(side)) for side in (seen, ~seen)]
            size = min(*map(len, sides), _MAX_EXAMPLES // (2 * self.n_shadows))
            rows = np.concatenate([np.sort(side[:size]) for side in sides])
            values = observe(
                shadows.models[index], records, public.take(np.flatnonzero(~public_seen[index]))
            )
            parts.append((values[rows], records.labels[rows], seen[rows]))
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))
