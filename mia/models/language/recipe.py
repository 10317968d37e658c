"""The settings of the networks on text, which their training reads."""

from typing import Annotated, Literal

from pydantic import Field

from mia.settings import Natural, Positive, Several, settings
from mia.training.language.recipe import TuningRecipe
from mia.training.language.wording import Template, Wording


@settings
class TextTarget(TuningRecipe):
    lora_rank: Natural = 0  # 0: all weights are tuned
    lora_alpha: Positive = 16.0
    lora_layers: Several[str] = ()  # names, or "all-linear"; by default PEFT's choice


@settings
class CausalSettings(TextTarget):
    template: Template = "auto"
    loss_on: Literal["answers", "all"] = "answers"
    window: Annotated[int, Field(ge=2)] = Wording.window

    @property
    def wording(self) -> Wording:
        return Wording(
            template=self.template,
            loss_on=self.loss_on,
            max_tokens=self.max_tokens,
            window=self.window,
        )
