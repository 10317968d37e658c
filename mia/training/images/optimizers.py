"""A schedule's optimiser. Each group's `rate_share` is its part of the schedule's rate."""

from typing import Any

import torch
from timm.optim import Muon
from torch import nn

from mia.training.schedules import Schedule

_ADAM_SHARE = 0.1  # of Muon's rate, for the weights that Muon does not suit


def optimizer_for(schedule: Schedule, training: Any) -> torch.optim.Optimizer:
    trained = [weight for weight in training.parameters() if weight.requires_grad]
    decayed = [weight for weight in trained if weight.ndim > 1]
    if schedule.optimizer == "muon":
        classifier = set(training.network.get_classifier().parameters())
        decayed = [weight for weight in decayed if weight not in classifier]
    rest = _without(trained, decayed)
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": schedule.weight_decay, "rate_share": 1.0},
        {"params": rest, "weight_decay": 0.0, "rate_share": 1.0},
    ]
    rate = schedule.learning_rate
    if schedule.optimizer == "muon":
        groups[1] |= {"use_fallback": True, "rate_share": _ADAM_SHARE}
        return Muon(groups, rate, momentum=0.6, nesterov=True, ns_steps=3, adjust_lr_fn="original")
    if schedule.optimizer == "adamw":
        return torch.optim.AdamW(groups, rate, fused=True)
    momentum = 0 if schedule.optimizer == "sgd" else 0.9
    return torch.optim.SGD(
        groups, rate, momentum, nesterov=schedule.optimizer == "nesterov", fused=True
    )


def _without(weights: list[nn.Parameter], others: list[nn.Parameter]) -> list[nn.Parameter]:
    excluded = set(others)
    return [weight for weight in weights if weight not in excluded]
