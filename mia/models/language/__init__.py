"""Pretrained networks of transformers, tuned on text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mia.data.records import Records
from mia.errors import InputError
from mia.models.language.recipe import CausalSettings, TextTarget
from mia.settings import Count, Positive, settings
from mia.settings import Natural as Natural
from mia.settings import Several as Several
from mia.tasks.next_token import NextToken
from mia.training.base import BatchLoss
from mia.training.language.recipe import TuningRecipe as TuningRecipe
from mia.training.language.wording import Template as Template
from mia.training.language.wording import Wording as Wording

if TYPE_CHECKING:
    from mia.training.language.loop import Teach


@settings
class CausalLm(CausalSettings):
    """A causal language model, tuned fully or by LoRA.

    Args:
        name: The model to start from: a name on the Hugging Face Hub, or a folder.
        lora_rank: With 0, all weights are tuned.
        template: How a prompt and its answer are joined. By default by the tokenizer's chat
            template, or else by a line break.
        loss_on: "answers", or "all" for the prompts too.
        max_tokens: Longer texts are cut off.
        window: The most tokens that the model reads at once.
    """

    name: str = "distilbert/distilgpt2"

    version: ClassVar[int] = 1
    task: ClassVar[NextToken] = NextToken()  # whatever labels the texts have

    def check(self, records: Records) -> None:
        super().check(records)
        if not records.task.has_tokens:
            raise InputError(
                "A language model cannot be the shadow of a classifier. Choose another."
            )

    def fit(self, records: Records, seed: int, teach: "Teach | None" = None) -> Any:
        from mia.models.language.causal import TunedLm

        return TunedLm.fit(self, records, seed, teach)

    def load(self, folder: Path) -> Any:
        from mia.models.language.causal import TunedLm

        return TunedLm.load(self, folder)


@settings
class TextClassifier(TextTarget):
    """A pretrained network with a new last layer, tuned fully or by LoRA to classify texts."""

    name: str = "distilbert/distilbert-base-uncased"
    epochs: Count = 3
    learning_rate: Positive = 5e-5

    version: ClassVar[int] = 1

    def check(self, records: Records) -> None:
        super().check(records)
        if not records.task.has_classes:
            raise InputError(
                "A text classifier needs one class for each text. Name their column with "
                "dataset.label, or choose target=causal_lm."
            )

    def fit(
        self,
        records: Records,
        seed: int,
        teach: "Teach | None" = None,
        loss: BatchLoss | None = None,
    ) -> Any:
        from mia.models.language.classifier import TunedClassifier

        return TunedClassifier.fit(self, records, seed, teach, loss)

    def load(self, folder: Path) -> Any:
        from mia.models.language.classifier import TunedClassifier

        return TunedClassifier.load(self, folder)
