"""Models of transformers and PEFT. Only the other files here import those."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mia.adapters.base import Adapter, Feed, Predict
from mia.adapters.inputs import comes_from
from mia.adapters.model_files import is_of_hugging_face
from mia.errors import InputError
from mia.tasks.base import OutputKind, Task
from mia.training.weights import UNKNOWN_START, Opened


@dataclass(frozen=True)
class Companions:
    """What goes with such a model. Each may be an object, a folder or a name on the hub."""

    tokenizer: Any = None
    base: Any = None
    run_code: bool = False


def is_named(model: Any) -> bool:
    return isinstance(model, str | Path)


def is_pipeline(model: Any) -> bool:
    return comes_from(model, "transformers.pipelines")


def module_of(model: Any) -> Any:
    """Without a pipeline or a compiler around it."""
    model = model.model if is_pipeline(model) else model
    return getattr(model, "_orig_mod", model)


def is_transformer(model: Any) -> bool:
    return any(comes_from(module_of(model), library) for library in ("transformers", "peft"))


def generates(model: Any) -> bool:
    """Whether it is, or names, a causal language model."""
    if is_named(model):
        if not is_of_hugging_face(Path(model)):
            raise InputError(
                f"{model} is no model's folder, and no name on the Hugging Face Hub. Check it, or "
                "load the model and give that."
            )
        from mia.training.language.pretrained import classifies

        return not classifies(model)
    can_generate = is_transformer(model) and getattr(module_of(model), "can_generate", None)
    return bool(can_generate and can_generate())


class TextClassifier(Adapter):
    priority = 6

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "mia.training.language.classifier")

    def classes(self) -> list[Any] | None:
        return self.model.classes

    def predictor(self, task: Task | None) -> Predict:
        return self.model.logits_of

    def output_kind(self, given: OutputKind) -> OutputKind:
        return "logits"

    def answers_in_full(self, task: Task) -> bool:
        return True

    def reads_text(self) -> bool:
        return True

    def unread(self) -> str | None:
        return None if self.is_network() else UNKNOWN_START

    def is_network(self) -> bool:
        return self.model.changes.are_known

    def opened(self, feed: Feed, base: Any) -> AbstractContextManager[Opened]:
        return self.model.opened()
