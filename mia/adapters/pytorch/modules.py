"""Ask a user's own torch module as its owner does, and find the class scores in its answer."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mia.adapters.pytorch.batches import LABEL_KEYS
from mia.adapters.pytorch.random_state import own_random_state
from mia.adapters.pytorch.tensors import RECORD_NUMBERS, is_binary, pads_one_end
from mia.errors import InputError, MiaError, first_line
from mia.tasks.columns import OTHER_MODELS

_MASK = "attention_mask"
_SCORE_KEYS = ("logits", "logit", "log_probs", "probabilities", "probs", "scores")
_TRIAL_ROWS = 5
_TOKENS_PER_BATCH = 1 << 14  # each becomes a vector in every layer

Call = Callable[[Any], Any]


def predictor(module: nn.Module) -> Callable[[Any], np.ndarray]:
    """A copy in eval mode answers, so the user's keeps its mode and its running statistics."""
    module, seeds = copy_for_eval(module), count()
    call: Call | None = None

    @torch.no_grad()
    def predict(batch: Any) -> np.ndarray:
        nonlocal call
        tensors = _tensors(batch := as_tensors(batch))
        step = max(_TOKENS_PER_BATCH // n, 1) if (n := tokens_in(batch)) else len(tensors[0])
        with own_random_state(next(seeds)):
            call = call or working_call(module, _rows(batch, 0, min(_TRIAL_ROWS, step)))
            starts = range(0, len(tensors[0]), step)
            return np.concatenate([scores_in(call(_rows(batch, at, step))) for at in starts])

    return predict


def as_tensors(batch: Any) -> Any:
    is_ready = torch.is_tensor(batch) or isinstance(batch, Mapping | tuple)
    return batch if is_ready else torch.tensor(np.asarray(batch))


def tokens_in(batch: Any) -> int:
    """Of each record."""
    return max((each.shape[1] for each in _tensors(batch) if _are_tokens(each)), default=0)


def raw_scores(answer: Any) -> Any:
    """The class scores in whatever a module or a function returns."""
    if getattr(answer, "logits", None) is not None:
        answer = answer.logits
    elif isinstance(answer, Mapping) or hasattr(answer, "_asdict"):
        answer = _named_scores(answer if isinstance(answer, Mapping) else answer._asdict())
    elif isinstance(answer, tuple | list):
        depths = {getattr(part, "ndim", -1) for part in answer}
        if len(depths) > 1 or max(depths, default=0) > 1 or len(answer) == 1 == max(depths):
            answer = _first_scores(answer)  # otherwise it lists the records' rows
    return answer


def scores_in(answer: Any) -> np.ndarray:
    answer = raw_scores(answer)
    scores = (
        answer.detach().cpu().double().numpy() if torch.is_tensor(answer) else np.asarray(answer)
    )
    if scores.ndim > 2:
        raise InputError(
            f"The model's outputs have the shape {scores.shape}: scores per token or pixel, as a "
            f"language model gives. Give a language model of transformers its texts as strings. "
            f"{OTHER_MODELS}"
        )
    return scores


def _named_scores(answer: Mapping[Any, Any]) -> Any:
    for key in _SCORE_KEYS:
        if answer.get(key) is not None:
            return answer[key]
    found = [value for key, value in answer.items() if key != "loss" and _can_be_scores(value)]
    if len(found) != 1:
        raise _unclear(f"the entries {', '.join(map(str, answer))}")
    return found[0]


def _first_scores(answer: Any) -> Any:
    """Scores come first by custom, after any loss. Features beside them are wider."""
    found = [part for part in answer if _can_be_scores(part)]
    shapes = [tuple(part.shape) for part in found]
    if len(found) == 1 or (found and len(shapes[0]) > 2):
        return found[0]
    # One value per record may as well be each record's loss.
    if (
        found
        and len(shapes[0]) == 2
        and all(shapes[0] < each for each in shapes[1:] if len(each) == 2)
    ):
        return found[0]
    raise _unclear(f"the shapes {', '.join(map(str, shapes)) or 'of no scores'}")


def _can_be_scores(part: Any) -> bool:
    if torch.is_tensor(part):
        return part.ndim > 0 and part.is_floating_point()
    return isinstance(part, np.ndarray) and part.ndim > 0 and part.dtype.kind == "f"


def _unclear(outputs: str) -> InputError:
    return InputError(
        f"The model's answer has {outputs}, and it is not clear which are the class scores. Give "
        "a function that returns the scores alone, or name them 'logits'."
    )


def copy_for_eval(module: nn.Module) -> nn.Module:
    # Pruning and weight norm keep computed weights, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in chain(vars(part).values(), part.buffers(recurse=False))
        if torch.is_tensor(value) and not value.is_leaf
    }
    try:
        with torch.no_grad():
            module = copy.deepcopy(module, computed)
    except Exception as error:  # a module may hold anything
        raise InputError(
            f"The module cannot be copied ({first_line(error)}). Put it in eval mode, and give a "
            "function that calls it."
        ) from error
    with suppress(NotImplementedError):  # an exported module has its mode built in
        module.eval()
    return module


def working_call(module: nn.Module, batch: Any) -> Call:
    """The first way of asking that the module accepts: the records' own types come first."""
    errors = []
    for convert in (False, True):
        for way in _ways(module, batch):

            def call(batch: Any, way: Call = way, convert: bool = convert) -> Any:
                return way(_moved(module, batch, convert))

            try:
                scores_in(call(batch))
                return call
            except MiaError:
                raise
            except Exception as error:  # the user's module may raise anything
                errors.append(error)
    raise errors[len(errors) // 2]


def _moved(module: nn.Module, batch: Any, convert: bool) -> Any:
    """Copies, as the module may write to them."""
    weights = chain(module.parameters(), module.buffers())
    like = next((each for each in weights if each.is_floating_point()), torch.zeros(1))
    embeds = any(
        isinstance(part, nn.Embedding | nn.EmbeddingBag)
        or getattr(part, "original_name", "").startswith("Embedding")  # in TorchScript
        for part in module.modules()
    )

    def moved(values: Tensor) -> Tensor:
        if convert and values.dtype == torch.uint8 and values.ndim == 4:
            raise InputError(
                "The module failed on images of type uint8, and their scaling is not known. Give "
                "them as it took them in training."
            )
        is_number = values.is_floating_point() or (values is batch and not embeds)
        return values.to(like.device, like.dtype if convert and is_number else None, copy=True)

    return _each(moved, batch)


def _ways(module: Any, batch: Any) -> Iterator[Call]:
    """Of these, a module can accept only the one that it was written for."""
    if _only_predicts(module):
        step = module.predict_step
        required = [
            each
            for each in inspect.signature(step).parameters.values()
            if each.default is each.empty
        ]
        ask = lambda batch: step(batch, *[0] * (len(required) - 1))  # noqa: E731
        # A step often unpacks a label that it does not use.
        if isinstance(batch, Mapping):
            yield ask
            for key in LABEL_KEYS:
                yield lambda batch, key=key: ask({**batch, key: _no_labels(batch)})  # type: ignore[misc]
        else:
            yield lambda batch: ask([*_tensors(batch), _no_labels(batch)])
            yield ask
        return
    forward = _forward_of(module)
    yield partial(_call, module, forward)
    if isinstance(batch, Mapping) and not batch.keys() & set(forward.names):
        keys = [key for key in batch if key not in RECORD_NUMBERS]
        if len(keys) == 1:
            yield lambda batch: _call(module, forward, batch[keys[0]])


def _only_predicts(module: nn.Module) -> bool:
    owner = next(kind for kind in type(module).__mro__ if "forward" in vars(kind))
    inherited = owner is nn.Module or owner.__name__ == "LightningModule"
    return inherited and hasattr(module, "predict_step")


def _no_labels(batch: Any) -> Tensor:
    first = _tensors(batch)[0]
    return first.new_zeros(len(first), dtype=torch.long)


class _Forward(NamedTuple):
    names: list[str]  # of its parameters
    takes_any: bool  # it has *args or **kwargs
    masks: list[str]  # the masks that it takes


def _forward_of(module: nn.Module) -> _Forward:
    """Looks through wrappers such as DataParallel, which hand on whatever they get."""
    names, takes_any = _parameters(module)
    if not names and len(children := list(module.children())) == 1:
        return _forward_of(children[0])
    masks = [name for name in names if "mask" in name]
    if takes_any and not masks and any(_MASK in _parameters(part)[0] for part in module.modules()):
        masks = [_MASK]
    return _Forward(names, takes_any, masks)


def _parameters(module: nn.Module) -> tuple[list[str], bool]:
    forward = getattr(module, "forward", lambda: None)  # parts of a TorchScript module have none
    if schema := getattr(forward, "schema", None):  # TorchScript
        return [each.name for each in schema.arguments[1:]], False
    parameters = inspect.signature(forward).parameters.values()
    names = [each.name for each in parameters if not str(each).startswith("*")]
    return names, len(names) < len(parameters)


def _call(module: nn.Module, forward: _Forward, batch: Any) -> Any:
    names, masks = forward.names, forward.masks
    args: tuple[Any, ...] = (batch,)
    named = {}
    if isinstance(batch, Mapping) and (batch.keys() & set(names) or not names):
        args, named = (), {key: batch[key] for key in batch if key in names or forward.takes_any}
        unused = [key for key in batch if key not in (*named, *RECORD_NUMBERS)]
        if unused and len(named) < len(names):
            raise InputError(
                f"The records have '{unused[0]}', which the module's forward does not name. "
                "Rename or remove it, or give a function that calls the module."
            )
    elif isinstance(batch, tuple) and (len(names) > 1 or forward.takes_any):
        args = batch
        if len(batch) == 2 and _MASK in masks and _is_mask(batch[1], batch[0]):
            args, named = batch[:1], {_MASK: batch[1]}  # it need not be the second parameter
    given = dict(zip(names, args, strict=False)) | named
    ids = given.get("input_ids", given.get(names[0]) if names else None)
    if torch.is_tensor(ids) and _are_tokens(ids) and masks:
        if len(args) > 1 and _MASK in masks and not _is_mask(given.get(_MASK), ids):
            raise InputError(
                "It is not clear which of a record's tensors is the attention mask. Give each "
                "record as a dict whose keys are the arguments of forward."
            )
        if not given.keys() & set(masks) or (_MASK in names and _MASK not in given):
            named[_MASK] = _mask_of(ids, module, masks)
    return module(*args, **named)


def _is_mask(mask: Tensor | None, ids: Tensor) -> bool:
    if mask is None or mask.shape != ids.shape or mask.ndim != 2:
        return False
    return is_binary(mask) and pads_one_end(mask)


def _mask_of(ids: Tensor, module: nn.Module, masks: list[str]) -> Tensor:
    """Only if the module names one padding token, which means nothing else and lies at one end."""
    config = next((part.config for part in module.modules() if hasattr(part, "config")), None)
    pads: set[Any] = {getattr(config, "pad_token_id", None)}
    if pads == {None}:
        tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
        pads = {table.padding_idx for table in tables}
    pads -= {None}
    ends: list[Any] = [getattr(config, f"{kind}_token_id", None) for kind in ("bos", "eos", "sep")]
    if _MASK in masks and len(pads) == 1 and (pad := pads.pop()) not in np.hstack(ends):
        mask = ids.ne(pad)
        if pads_one_end(mask) and not (mask.all() and _look_padded(ids)):
            return mask.long()
    raise InputError(
        f"The module takes a mask ('{_MASK if _MASK in masks else masks[0]}'), the records have "
        "none, and it is not certain which tokens are padding. Give each record as a dict with "
        "its mask, or give a function that calls the module as you do."
    )


def _look_padded(ids: Tensor) -> bool:
    """Whether most rows begin or end with a run of the same token."""
    if len(ids) < _TRIAL_ROWS or ids.shape[1] < 3:
        return False
    runs = ((end == end.flatten().mode().values).all(dim=1) for end in (ids[:, :2], ids[:, -2:]))
    return any(run.float().mean() > 0.5 for run in runs)


def _are_tokens(values: Tensor) -> bool:
    return values.ndim == 2 and not values.is_floating_point()


def _tensors(batch: Any) -> list[Tensor]:
    if isinstance(batch, Mapping):
        return list(batch.values())
    return list(batch) if isinstance(batch, tuple) else [batch]


def _rows(batch: Any, start: int, size: int) -> Any:
    return _each(lambda values: values[start : start + size], batch)


def _each(change: Callable[[Tensor], Tensor], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        kind: Any = type(batch)
        return kind({key: change(values) for key, values in batch.items()})
    return tuple(map(change, batch)) if isinstance(batch, tuple) else change(batch)
