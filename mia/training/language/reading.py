"""One pass over a model and its base gives all that any attack reads of their answers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn import functional

from mia.arrays import Floats
from mia.runtime import progress
from mia.tasks.tokens import COLUMNS, N_CONTEXT, N_OWN, context_of
from mia.training.language.batches import batches_of
from mia.training.language.network import Network
from mia.training.language.wording import Encoded

_CACHED_LOGITS = 1 << 18  # that a processor's cache holds while they are reduced
_FLOOR = -80.0  # of a log-probability in a sum, so that its exponential is a normal float


@torch.no_grad()
def read(records: Sequence[Encoded], window: int, own: Network, base: Network | None) -> Floats:
    """The values of `Tokens`."""
    context = np.concatenate([context_of(each.ids, each.scored) for each in records])
    values = np.empty((len(context), len(COLUMNS) if base else N_OWN), np.float32)
    values[:, :N_CONTEXT] = context
    networks, size = [own, base] if base else [own], own.rows_at_once
    with progress.task("Reading tokens", len(values), announce=False) as advance:
        for batch in batches_of(records, window, own.device):
            # A token that was added for the tuning is unknown to the base.
            known = (batch.inputs.where(batch.inputs < each.n_tokens, 0) for each in networks)
            hidden = [
                each.hidden(ids.to(each.device)).to(own.device)[batch.scored].split(size)
                for each, ids in zip(networks, known, strict=True)
            ]
            parts: list[Tensor] = []
            for targets, *rows in zip(batch.targets.split(size), *hidden, strict=True):
                pairs = zip(networks, rows, strict=True)
                logits = [each.logits(some.to(each.device)).to(own.device) for each, some in pairs]
                step = size if own.device.type != "cpu" else -(-_CACHED_LOGITS // own.n_tokens)
                parts += map(_reduced, *(each.split(step) for each in (targets, *logits)))
            values[batch.rows, N_CONTEXT:] = torch.cat(parts).cpu().numpy()
            advance(len(batch.rows))
    return values


def _reduced(targets: Tensor, logits: Tensor, base_logits: Tensor | None = None) -> Tensor:
    log_p, p, own = _distribution(targets, logits)
    centred = log_p + own[2][:, None]
    own.append(vecdot(p, centred.square_()).sqrt())
    if base_logits is None:
        return torch.stack(own, 1)
    n_known = base_logits.shape[1]
    if n_known != logits.shape[1]:
        base_logits = functional.pad(base_logits, (0, logits.shape[1] - n_known), value=-torch.inf)
    log_q, q, (base_log_p, *base) = _distribution(targets, base_logits)
    gains = torch.sub(log_p, log_q, out=centred)
    from_base, to_base = -vecdot(q, gains), vecdot(p[:, :n_known], gains[:, :n_known])
    spread = vecdot(q, gains.add_(from_base[:, None]).square_()).sqrt()
    base_log_p = base_log_p.where(targets < n_known, own[0])
    return torch.stack([*own, base_log_p, *base, from_base, to_base, spread], 1)


def _distribution(targets: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """With the targets' log-probabilities, the top choices' and the entropies."""
    log_p = logits.log_softmax(1)
    own = log_p.gather(1, targets[:, None])[:, 0]
    p = log_p.clamp_(min=_FLOOR).exp()
    return log_p, p, [own, log_p.amax(1), -vecdot(p, log_p)]
