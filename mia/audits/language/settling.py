"""Find out, on a few records of either role, how a model was given its texts in training."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

from mia.data.modalities.text import as_texts
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime import progress
from mia.training.language.wording import CHAT, is_spaced

if TYPE_CHECKING:
    from mia.training.language.model import LanguageModel

_JOINTS = ("", " ", "\n", "\n\n")
_LEARNT = 0.5  # of the answers' gain, which prompts reach only if they were trained on
_GUESSING, _FEW_TOKENS = (
    0.75,
    1000,
)  # of the loss of a uniform guess; a vocabulary too small to tell


def settled(model: "LanguageModel", sample: Records) -> "LanguageModel":
    """With no "auto" left in its wording, where the records have prompts."""
    kinds = {text.kind for text in as_texts(sample.features)}
    if "pair" in kinds and model.wording.template == "auto":
        pairs = (text for text in as_texts(sample.features) if text.kind == "pair")
        joints = _JOINTS[:1] if all(map(is_spaced, pairs)) else _JOINTS
        templates = [f"{{prompt}}{joint}{{answer}}" for joint in joints]
        templates += [CHAT] * bool(model.tokenizer.chat_template)

        def fit(template: str) -> float:
            """The likelihood alone would follow the base's habits as much as the tuning."""
            asked = _with(model, template=template, loss_on="answers")
            tokens = asked.tokens(sample, beside_base=True)
            return float(tokens["log_p"].sum() + (tokens.gain.sum() if model.has_base else 0))

        model = _with(model, template=max(templates, key=fit) if templates[1:] else templates[0])
        progress.say(f"Prompts and answers fit best with template={model.wording.template!r}.")
    if kinds != {"plain"} and model.wording.loss_on == "auto":
        model = _with(model, loss_on="all" if _knows_prompts(model, sample) else "answers")
        progress.say(f"The tokens are scored as for loss_on={model.wording.loss_on}.")
    return model


def _knows_prompts(model: "LanguageModel", sample: Records) -> bool:
    if not model.has_base:
        return False
    whole, answers = (
        _with(model, loss_on=part).tokens(sample, beside_base=True).gain
        for part in ("all", "answers")
    )
    on_prompts = (whole.sum() - answers.sum()) / max(len(whole) - len(answers), 1)
    return bool(on_prompts > max(_LEARNT * float(answers.mean()), 0))


def check_answers(model: "LanguageModel", sample: Records) -> None:
    tokens = model.tokens(sample, beside_base=True)
    if model.has_base and not tokens.gain.any():
        raise InputError(
            "The model answers exactly as its base does. Give the tuned model, and as base a "
            "fresh copy of the one that it was tuned from: training changes a model in place."
        )
    loss = -max(tokens[name].mean() for name in ("log_p", "base_log_p") if name in tokens)
    size = len(model.module.get_input_embeddings().weight)
    if size > _FEW_TOKENS and loss > _GUESSING * math.log(size):
        raise InputError(
            f"The model predicts the texts hardly better than by guessing: its loss is {loss:.1f} "
            f"a token, against {math.log(size):.1f}. The tokenizer probably does not match it. "
            "Give the one that the model was trained with."
        )


def _with(model: "LanguageModel", **changes: Any) -> "LanguageModel":
    return dataclasses.replace(model, wording=dataclasses.replace(model.wording, **changes))
