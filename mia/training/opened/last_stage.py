"""A network's last stage, run on what its trunk gives and without the trunk."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mia.data.records import Records
from mia.training.open_network import OpenNetwork

_FEWEST_LAYERS = 3  # with weight matrices, the head among them
_MOST_CUTS_TRIED, _MOST_FEATURES = 40, 1 << 18
_CHECKED = 5  # records; not as many as the trunk is replayed on


class _Call(NamedTuple):
    module: nn.Module
    result: Any
    began: int  # after so many calls had ended


@dataclass(frozen=True, eq=False)
class LastStage:
    """The module runs as ever, but the trunk's parts give what they gave on an example.

    So no knowledge of its structure is needed, and `of` keeps a cut only if the answers are right.
    """

    network: OpenNetwork
    example: Any
    trunk: dict[nn.Module, Any]  # the results of its parts
    cut: nn.Module | None  # whose result is the features. None: the inputs are
    parts: list[nn.Module]  # that have weights, and run after the cut
    width: int = 0  # of a record's features

    @classmethod
    @torch.no_grad()
    def of(cls, network: OpenNetwork, records: Records) -> "LastStage | None":
        """The shortest that has a few layers, or all of a network that has no more."""
        if any(isinstance(part, torch.jit.ScriptModule) for part in network.module.modules()):
            return None
        example, trial = (
            next(iter(network.batches(records.take(rows))))
            for rows in (slice(2), slice(2, 2 + _CHECKED))
        )
        calls, expected = _calls(network, example), network.forward(trial)
        for _, stage in zip(
            range(_MOST_CUTS_TRIED), _stages(network, example, calls), strict=False
        ):
            with suppress(Exception):  # the rest reads more of the trunk than this
                features = stage.features(trial)
                with stage.alone():
                    found = stage.forward(features)
                is_same = found.shape == expected.shape and torch.allclose(
                    found, expected, 1e-3, 1e-3
                )
                if (
                    is_same
                    and features.is_floating_point()
                    and features[0].numel() <= _MOST_FEATURES
                ):
                    return dataclasses.replace(stage, width=features[0].numel())
        return None

    @torch.no_grad()
    def features(self, inputs: Any) -> Tensor:
        if self.cut is None:
            return inputs
        found: list[Tensor] = []
        with self.cut.register_forward_hook(lambda *call: found.append(call[2].clone())):
            self.network.forward(inputs)
        return found[0]

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Within this, `forward` works and `features` does not."""
        with ExitStack() as undo:
            for module in self.trunk:
                module.forward = partial(_replayed, self.trunk, module)
                undo.callback(delattr, module, "forward")
            yield

    def forward(self, features: Tensor) -> Tensor:
        if self.cut is None:
            return self.network.forward(features)
        self.trunk[self.cut] = features.clone()  # the next layer may write to it
        return self.network.forward(self.example)

    def restart(self) -> list[Tensor]:
        """It gives the stage fresh weights."""
        self.network.module.requires_grad_(False)
        for part in self.parts:
            for name in ("reset_parameters", "_reset_parameters"):
                getattr(part, name, lambda: None)()
        weights = (each for part in self.parts for each in part.parameters(recurse=False))
        return [
            each.requires_grad_() for each in dict.fromkeys(weights) if each.is_floating_point()
        ]


def _replayed(results: dict[nn.Module, Any], module: nn.Module, *_: Any, **__: Any) -> Any:
    return results[module]


def _calls(network: OpenNetwork, example: Any) -> list[_Call]:
    """In the order in which they end."""
    calls, began = list[_Call](), list[int]()
    with ExitStack() as hooks:
        for part in network.module.modules():
            hooks.enter_context(part.register_forward_pre_hook(lambda *_: began.append(len(calls))))
            hooks.enter_context(
                part.register_forward_hook(
                    lambda module, _, result: calls.append(_Call(module, result, began.pop()))
                )
            )
        network.forward(example)
    return calls


def _stages(network: OpenNetwork, example: Any, calls: list[_Call]) -> Iterator[LastStage]:
    for place in reversed(range(-1, len(calls))):
        before, after = calls[: place + 1], calls[place + 1 :]
        later = {call.module for call in after}
        parts = _with_weights([call.module for call in after if call.began > place])
        n_layers = sum(any(w.ndim > 1 for w in part.parameters(recurse=False)) for part in parts)
        if not before:
            yield LastStage(network, example, {}, None, _with_weights([network.module]))
        elif n_layers >= _FEWEST_LAYERS and torch.is_tensor(before[-1].result):
            trunk = {call.module: call.result for call in before if call.module not in later}
            yield LastStage(network, example, trunk, before[-1].module, parts)


def _with_weights(modules: list[nn.Module]) -> list[nn.Module]:
    """Each once, with its parts, as attention uses the weights of a layer that it never calls."""
    parts = dict.fromkeys(part for module in modules for part in module.modules())
    return [part for part in parts if list(part.parameters(recurse=False))]
