"""A subject from the objects that a Python program holds."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mia.adapters.base import adapter_of
from mia.adapters.frames import Frame
from mia.adapters.hugging_face import Companions, is_named, is_transformer
from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.predictions import predictions_of
from mia.audits.copies import without_copies
from mia.audits.naming import Naming
from mia.audits.subject import SCRATCH, Source, Subject
from mia.data.modalities.base import Features
from mia.data.text import STRING
from mia.errors import InputError
from mia.settings import checked
from mia.tasks.base import OutputKind, Task
from mia.tasks.choosing import task_named
from mia.training.language.wording import Wording

_NAMELESS = Naming()


class OnText(NamedTuple):
    """The options for a model that reads text."""

    companions: Companions = Companions()
    wording: Wording = Wording()

    @classmethod
    def of(
        cls, companions: Companions, template: str, loss_on: Any, max_tokens: int | None
    ) -> "OnText":
        return cls(
            companions, checked(Wording, template=template, loss_on=loss_on, max_tokens=max_tokens)
        )

    def check_unused(self) -> None:
        """For a model of another kind, whose owner should not think that they were heeded."""
        if (
            self.companions.tokenizer is not None
            or self.companions.base is not None
            or self.wording != Wording()
        ):
            raise InputError(
                "A tokenizer, a template and a limit on tokens go with a model of transformers "
                "whose records are strings, and a base with any torch module. Leave them out, or "
                "give such a model."
            )

    def classifier(self, model: Any, labels: Any) -> Any:
        from mia.adapters.hugging_face.opening import text_classifier

        return text_classifier(model, self.companions, labels, self.wording.max_tokens)


PLAIN = OnText()


def subject_of(
    model: Any,
    sides: dict[str, Any],
    classes: Sequence[Any] | None,
    kind: OutputKind,
    task: str | Task | None = None,
    train: Callable[[Any, Any], Any] | None = None,
    naming: Naming = _NAMELESS,
    on_text: OnText = PLAIN,
) -> Subject:
    if kind not in ("auto", "probabilities", "logits"):
        raise InputError(f"outputs={kind} is not possible. Give 'probabilities' or 'logits'.")
    (first, first_labels), (second, second_labels) = (pair_of(*side) for side in sides.items())
    if (first_labels is None) != (second_labels is None):
        raise InputError(
            f"Give labels with both {' and '.join(sides)}, as (X, y), or with neither."
        )
    inputs, sizes = first.joined(second, "records"), [len(first), len(second)]
    labels = first_labels and second_labels and first_labels.joined(second_labels, "labels")

    (names, groups, persons), for_attacks = naming.of(inputs, sizes), inputs
    if (name := naming.person_column(inputs)) is not None:
        for_attacks = inputs.without(name)
        if model is None or not _takes_column(model, name, inputs.width):
            inputs = for_attacks
    names = _own_ids(inputs, sides.values()) if names is None else names
    base = None
    wrap: Callable[[Any], Any] = lambda refit: refit  # noqa: E731
    if is_named(model) or (is_transformer(model) and inputs.are_strings):
        model = on_text.classifier(model, labels and labels.values)
        on_text = on_text._replace(companions=Companions(model.tokenizer))
        wrap = partial(_like, model, on_text=on_text)
    else:
        if comes_from(model, "torch") and (base := on_text.companions.base) is not None:
            on_text = on_text._replace(
                companions=dataclasses.replace(on_text.companions, base=None)
            )
            base = _weights_of(base)
        on_text.check_unused()
    is_member, values = np.repeat([True, False], sizes), labels and labels.values
    predictions = predictions_of(
        np.asarray if model is None else model,
        inputs,
        kind,
        labels=values,
        task=None if task is None else task_named(task),
        is_member=is_member,
        may_vary=model is not None,
    )
    features: Features = np.zeros((len(inputs), 0), np.float32)
    source = None
    if model is not None:
        trainer = (
            (lambda batch, labels, seed: wrap(train(batch, labels)))
            if train
            else adapter_of(model).trainer()
        )
        features, source = (
            for_attacks.features(),
            Source(model, inputs, kind, trainer, labels, base=base, wrap=wrap),
        )
    subject = Subject.of(
        features,
        values,
        predictions,
        is_member,
        classes=classes,
        source=source,
        ids=None if names is None else names.astype(STRING),
        groups=groups,
        person=persons,
    )
    return without_copies(subject)


def _weights_of(base: Any) -> Any:
    from mia.adapters.pytorch.opening import weights_of

    return SCRATCH if isinstance(base, str) and base == SCRATCH else weights_of(base)


def _like(target: Any, refit: Any, on_text: OnText) -> Any:
    return dataclasses.replace(on_text.classifier(refit, None), classes=target.classes)


def _takes_column(model: Any, name: str, width: int) -> bool:
    """A model that does not say what it takes gets the table as it was given."""
    if names := (adapter := adapter_of(model)).input_names():
        return str(name) in names
    return adapter.input_width() != width - 1


def pair_of(name: str, given: Any) -> tuple[Inputs, Inputs | None]:
    inputs: Inputs | None
    if comes_from(given, "datasets.arrow_dataset") and {"text", "label"} <= {*given.column_names}:
        given = tuple(list(given.with_format(None)[name]) for name in ("text", "label"))
    if _is_torch(given):
        from mia.adapters.pytorch.loaders import read

        inputs, labels = read(given, name)
    else:
        if not (
            isinstance(given, tuple | list)
            and len(given) == 2
            and (isinstance(given, tuple) or np.ndim(given[0]) > 1)
        ):
            given = given, None
        inputs, labels = (None if part is None else _inputs(part) for part in given)
    if not inputs:
        raise InputError(f"{name} is empty. Give some records.")
    if labels is not None and len(labels) != len(inputs):
        raise InputError(f"{name} has {len(inputs):,} rows but {len(labels):,} labels.")
    return inputs, labels


def _inputs(given: Any) -> Inputs:
    return Frame.of(given) if Frame.holds(given) else Inputs.of(given)


def _own_ids(inputs: Inputs, sides: Iterable[Any]) -> pd.Series | None:
    """A DataFrame's index or an image folder's paths, if they tell all records apart."""
    names = None
    if isinstance(inputs.values, pd.DataFrame):
        names = inputs.values.index.to_flat_index().to_series().reset_index(drop=True)
    elif all(comes_from(side, "torch.utils.data") for side in sides):
        from mia.adapters.pytorch.loaders import paths_of

        names = pd.Series([path for side in sides for path in paths_of(side)])
    if names is None or len(names) != len(inputs) or not names.is_unique:
        return None
    return None if names.equals(pd.Series(range(len(names)))) else names


def _is_torch(given: Any) -> bool:
    """Whether it is torch's own, or a list, tuple or dict that begins with a tensor."""
    if isinstance(given, Mapping):
        return any(map(_is_torch, given.values()))
    if isinstance(given, list | tuple):
        return bool(given) and _is_torch(given[0])
    return comes_from(given, "torch")
