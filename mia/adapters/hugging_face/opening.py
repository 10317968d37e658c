"""A user's model with its base and tokenizer, however they were given."""

import copy
import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import torch

from mia.adapters.hugging_face import Companions, is_named, is_pipeline, module_of
from mia.errors import InputError
from mia.runtime import progress
from mia.runtime.devices import prepare_device
from mia.runtime.hardware import Hardware
from mia.training.language import pretrained
from mia.training.language.changes import holds_its_base, lies_under
from mia.training.language.classifier import Classifier, body_of
from mia.training.language.model import LanguageModel, check_causal, has_adapter
from mia.training.language.wording import Wording

_CAUSAL: pretrained.Head = "AutoModelForCausalLM"


def language_model(given: Any, companions: Companions, wording: Wording) -> LanguageModel:
    with progress.task("Loading the model"):
        module = _module(given, companions, _CAUSAL)
        check_causal(module)
        base = _base(given, module, companions)
        return LanguageModel(module, base, _tokenizer(given, module, companions), wording)


def _base(given: Any, module: Any, companions: Companions) -> Any:
    """None where it is unknown, or lies beneath an adapter and needs no second copy."""
    named = companions.base
    is_beneath = has_adapter(module) and holds_its_base(module)
    if is_named(given) and has_adapter(module):  # it was loaded onto that base
        named = None if is_beneath else named or module.name_or_path
    if named is None or (is_beneath and is_named(named) and str(named) == module.name_or_path):
        return None
    base = _module(named, dataclasses.replace(companions, base=None), _CAUSAL)
    if is_beneath and (has_adapter(base) or lies_under(base, module)):
        return None
    if has_adapter(base):
        raise InputError("The base has an adapter in it. Give it as it was before tuning.")
    return base.to(module.device) if is_named(named) else base


def text_classifier(
    given: Any, companions: Companions, labels: Any, max_tokens: int | None
) -> Classifier:
    module = _module(given, companions, "AutoModelForSequenceClassification")
    names = [name for _, name in sorted(module.config.id2label.items())]
    # Labels that are numbers count the outputs, whatever the model calls those.
    are_named = labels is not None and pd.Series(np.ravel(labels)).isin(names).any()
    tokenizer = _tokenizer(given, module, companions)
    base, named = None, companions.base
    is_beneath = has_adapter(module) and (is_named(given) or named == module.name_or_path)
    if named is not None and not is_beneath:
        base = _module(named, dataclasses.replace(companions, base=None), "AutoModel").base_model
        if has_adapter(module) and (has_adapter(base) or lies_under(base, body_of(module))):
            base = None
    return Classifier(module, tokenizer, max_tokens, names if are_named else None, base)


def _module(given: Any, companions: Companions, head: pretrained.Head) -> Any:
    if not is_named(given):
        module = module_of(given)
        if not hasattr(module, "get_input_embeddings"):
            raise InputError(
                f"A {type(given).__name__} is no model of transformers. Give one, or its folder."
            )
        is_half = module.dtype in (torch.float16, torch.bfloat16)
        return copy.deepcopy(module).float() if is_half and pretrained.is_small(module) else module
    device = prepare_device(Hardware())
    if not (adapter := pretrained.adapter_config(given)):
        return pretrained.model_of(
            given, head, companions.run_code, is_whole=head != "AutoModel"
        ).to(device)
    base = adapter.base_model_name_or_path if companions.base is None else companions.base
    if not base:
        raise InputError(f"The adapter {given} does not name its base. Give base= or --base.")
    if is_named(base):
        options = pretrained.head_of_adapter(given) if head != _CAUSAL else {}
        base = pretrained.model_of(base, head, companions.run_code, **options).to(device)
    else:  # PEFT changes the model that it is given
        base = copy.deepcopy(_module(base, companions, head))
    return pretrained.with_adapter(base, given)


def _tokenizer(given: Any, module: Any, companions: Companions) -> Any:
    tokenizer = companions.tokenizer
    if tokenizer is None and is_pipeline(given):
        tokenizer = given.tokenizer
    if tokenizer is None or is_named(tokenizer):
        own = [each for each in (given, companions.base) if is_named(each)]
        names = [tokenizer] if tokenizer else [*own, module.name_or_path]
        tokenizer = pretrained.tokenizer_of(*names, run_code=companions.run_code)
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(
            f"A {type(tokenizer).__name__} does not say where its tokens lie in a text. Give the "
            "tokenizer that AutoTokenizer loads, or wrap yours in PreTrainedTokenizerFast."
        )
    return tokenizer
