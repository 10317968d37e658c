"""How a pretrained network is tuned on text."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.settings import Count, NonNegative, Positive, settings
from mia.training.recipe import Recipe

_READ = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja", ".py")


@settings
class TuningRecipe(Recipe):
    """AdamW with a rate that falls linearly to 0, and gradients clipped to a norm of 1."""

    name: str  # on the Hugging Face Hub, or a folder
    epochs: Count = 1
    batch_size: Count = 16
    learning_rate: Positive = 1e-4
    weight_decay: NonNegative = 0.0
    max_tokens: Annotated[int, Field(ge=2)] = 512  # longer texts are cut off
    run_code: bool = field(default=False, compare=False)

    @property
    def files(self) -> list[Path]:
        """Those of a folder, whose content is part of the cache's key."""
        folder = Path(self.name)
        return sorted(f for f in folder.iterdir() if f.suffix in _READ) if folder.is_dir() else []

    def check(self, records: Records) -> None:
        from mia.training.language.pretrained import tokenizer_of

        as_texts(records.features)
        tokenizer_of(self.name, run_code=self.run_code)

    def rate(self, step: int, steps_per_epoch: int) -> float:
        return self.learning_rate * (1 - step / (self.epochs * steps_per_epoch))
