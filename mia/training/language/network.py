"""A causal language model in two steps, so that its logits never exist for all tokens at once."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, func

from mia.errors import InputError

_LOGITS_AT_ONCE = {"cpu": 8_000_000, "cuda": 1 << 27}  # on a CPU, less than malloc maps anew


@dataclass(frozen=True, eq=False)
class Network:
    module: Any  # transformers' own, perhaps inside PEFT's
    state: Callable[[], AbstractContextManager[Any]] = nullcontext  # such as without its adapter
    weights: dict[str, Tensor] | None = None  # in place of the module's

    @property
    def head(self) -> Any:
        if (head := self.module.get_output_embeddings()) is None:
            raise InputError(
                f"This {type(self.module).__name__} predicts no tokens. Load it with "
                "AutoModelForCausalLM."
            )
        return head

    @property
    def device(self) -> torch.device:
        return self.module.get_input_embeddings().weight.device

    @property
    def n_tokens(self) -> int:
        return self.module.get_input_embeddings().weight.shape[0]

    @property
    def longest(self) -> int:
        """The tokens that it can read at once."""
        config = self.module.config.get_text_config()
        return getattr(config, "max_position_embeddings", None) or sys.maxsize

    @property
    def rows_at_once(self) -> int:
        return max(_LOGITS_AT_ONCE.get(self.device.type, 1 << 23) // self.n_tokens, 16)

    def hidden(self, ids: Tensor) -> Tensor:
        """What the head is given at each position."""
        given: list[Tensor] = []

        def stop(inputs: Tensor) -> Tensor:
            given.append(inputs)
            raise _ReachedHead

        with self._feeding_head(stop), suppress(_ReachedHead):
            self._run(ids)
        return given[0][:, -ids.shape[1] :].to(ids.device)  # a soft prompt may come first

    def logits(self, hidden: Tensor) -> Tensor:
        """In float32, for rows of `hidden`."""
        direct = self._through_head if self._head_is_last else self._through_model
        return direct(hidden).float().to(hidden.device)

    def _through_head(self, hidden: Tensor) -> Tensor:
        is_plain = type(self.head) is torch.nn.Linear  # a change of state visits every layer
        with nullcontext() if is_plain else self.state():
            return func.functional_call(self.head, self._head_weights, hidden)

    def _through_model(self, hidden: Tensor) -> Tensor:
        """Some models scale or cap the head's outputs. Any one token leads to that code."""
        with self._feeding_head(lambda _: hidden[None]):
            return self._run(torch.zeros(1, 1, dtype=torch.int64, device=self.device)).logits[0]

    @cached_property
    def _head_weights(self) -> dict[str, Tensor]:
        if not self.weights:
            return {}
        names = {id(weight): name for name, weight in self.module.named_parameters()}
        own = ((name, names[id(weight)]) for name, weight in self.head.named_parameters())
        return {name: self.weights[full] for name, full in own if full in self.weights}

    @cached_property
    @torch.no_grad()
    def _head_is_last(self) -> bool:
        hidden = 10 * self.hidden(torch.arange(2, device=self.device)[None])[0]
        return torch.equal(self._through_head(hidden).float(), self._through_model(hidden).float())

    def _run(self, ids: Tensor) -> Any:
        options = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False}
        with self.state():
            if self.weights is None:
                return self.module(**options)
            return func.functional_call(self.module, self.weights, kwargs=options)

    @contextmanager
    def _feeding_head(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        with self.head.register_forward_pre_hook(lambda _, inputs: change(inputs[0])):
            yield


class _ReachedHead(Exception):
    pass


def loss_slope(
    network: Network, hidden: Tensor, targets: Tensor, scale: float = 1
) -> tuple[Tensor, Tensor]:
    """Each target's log-probability, and `scale` times its gradient by that row of `hidden`.

    Gradients of the head's own weights, if they are being trained, add up as usual.
    """
    log_p, slopes, size = [], [], network.rows_at_once
    for rows, wanted in zip(hidden.detach().split(size), targets.split(size), strict=True):
        logits = network.logits(rows.requires_grad_())
        with torch.no_grad():
            errors = logits.log_softmax(1)
            places = torch.arange(len(wanted), device=wanted.device), wanted
            log_p.append(errors[places])
            errors.exp_().neg_()[places] += 1
        logits.backward(errors if scale == 1 else errors.mul_(scale))
        assert rows.grad is not None
        slopes.append(rows.grad)
    return torch.cat(log_p), torch.cat(slopes)
