"""The target's and the shadows' answers by record, as arrays for a notebook."""

import numpy as np

from mia.data.blinding import Blinded
from mia.data.split import CANDIDATE_ROLES
from mia.lab.handles import LabModel, signal_of
from mia.lab.shadows import Shadows

MAX_OUTPUT_CELLS = 1 << 28  # of all shadows together: 2 GB


def exported(blinded: Blinded, target: LabModel, shadows: Shadows | None) -> dict[str, np.ndarray]:
    """In the order of the score table. Too many outputs are left out, and their signals stay."""
    records, order = blinded.candidates, np.argsort(blinded.record_ids)
    signal, models = records.task.signal, shadows.models if shadows else []
    none = np.empty((0, len(records)))
    arrays = {
        "record": blinded.record_ids[order],
        "role": np.array(CANDIDATE_ROLES)[blinded.roles[order]],
        "label": records.labels[order],
        "classes": np.array(records.classes),
        "target_signal": signal_of(target, records, signal)[order],
        "shadow_signals": (shadows.signals(records, signal) if shadows else none)[:, order],
        "trained_on": (shadows.trained_on(records) if shadows else none.astype(bool))[:, order],
    }
    shape = 1 + len(models), len(records), len(records.classes)
    if np.prod(shape) <= MAX_OUTPUT_CELLS:
        outputs = np.empty(shape)
        for own, model in zip(outputs, [target, *models], strict=True):
            own[:] = model.outputs(records)[order]
        arrays |= {"target_outputs": outputs[0], "shadow_outputs": outputs[1:]}
    return arrays
