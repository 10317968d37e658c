"""A pretrained network made ready for tuning, and the part of it that tuning changes."""

import warnings
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from mia.errors import InputError, first_line
from mia.models.language.recipe import TextTarget
from mia.runtime.devices import seeded
from mia.training.language import pretrained

_FILE = "weights.safetensors"
_TASKS = {"AutoModelForCausalLM": "CAUSAL_LM", "AutoModelForSequenceClassification": "SEQ_CLS"}


def untuned(recipe: TextTarget, head: pretrained.Head, seed: int, **options: Any) -> Any:
    with seeded(seed):
        module = pretrained.model_of(recipe.name, head, recipe.run_code, **options)
        if not recipe.lora_rank:
            return module.float()
        import peft

        layers = recipe.lora_layers
        config = peft.LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=recipe.lora_alpha,  # type: ignore[arg-type]
            target_modules=layers[0] if layers == ("all-linear",) else list(layers) or None,
            task_type=_TASKS[head],
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # that GPT-2's layers are transposed
                return peft.get_peft_model(module, config)
        except ValueError as error:
            raise InputError(
                f"LoRA cannot be added to {recipe.name} ({first_line(error)}). Set "
                "target.lora_layers=all-linear."
            ) from error


def save_tuned(module: Any, folder: Path) -> None:
    tuned = {
        name: w.detach().contiguous() for name, w in module.named_parameters() if w.requires_grad
    }
    save_file(tuned, folder / _FILE)


def with_tuned(module: Any, folder: Path) -> Any:
    weights = dict(module.named_parameters())
    for name, tuned in load_file(folder / _FILE).items():
        weights[name].data.copy_(tuned)
    return module
