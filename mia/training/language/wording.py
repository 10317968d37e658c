"""How records become a model's tokens, and which of those were trained on."""

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from mia.arrays import Ints, Mask
from mia.data.modalities.texts import Text, Texts
from mia.errors import InputError, first_line
from mia.settings import settings

CHAT = "chat"
Span = tuple[int, int]
_TEXTS_AT_ONCE = 64


def _checked(template: str) -> str:
    if template not in ("auto", CHAT) and not ("{prompt}" in template and "{answer}" in template):
        raise ValueError("give auto, chat, or a text with {prompt} and {answer} in it")
    return template


Template = Annotated[str, AfterValidator(_checked)]


@settings
class Wording:
    """As in training.

    Args:
        template: How a prompt and its answer are joined: "chat" for the tokenizer's chat template,
            or a text such as "Q: {prompt} A: {answer}".
        loss_on: Whether the loss was on the "answers" alone, or on "all" tokens.
        max_tokens: Where texts were cut off.
        window: The most tokens that the model reads at once. Longer texts take several windows,
            which overlap by half.
    """

    template: Template = "auto"
    loss_on: Literal["auto", "answers", "all"] = "auto"
    max_tokens: Annotated[int, Field(ge=2)] | None = None
    window: Annotated[int, Field(ge=2)] = 2048


class Encoded(NamedTuple):
    ids: Ints
    scored: Mask  # never the first, which nothing predicts
    text: str
    ends: Ints  # of each token in `text`


def encoded(texts: Texts, tokenizer: Any, wording: Wording) -> Iterator[Encoded]:
    def has_special_tokens(own: _Rendered) -> bool:
        return own.is_chat or bool(tokenizer.bos_token and own.text.startswith(tokenizer.bos_token))

    for at in range(0, len(texts), _TEXTS_AT_ONCE):
        some = texts[at : at + _TEXTS_AT_ONCE]
        rendered = [_rendered(text, tokenizer, wording.template) for text in some]
        for has_own, run in groupby(rendered, has_special_tokens):
            group = list(run)
            found = tokenizer(
                [each.text for each in group],
                add_special_tokens=not has_own,
                return_offsets_mapping=True,
                verbose=False,
            )
            for each in zip(group, found["input_ids"], found["offset_mapping"], strict=True):
                yield _encoded(*each, tokenizer, wording)


class _Rendered(NamedTuple):
    text: str
    answers: list[Span]
    is_chat: bool = False


def _encoded(
    rendered: _Rendered, tokens: list[int], offsets: list[Span], tokenizer: Any, wording: Wording
) -> Encoded:
    ids, (starts, ends) = np.array(tokens, np.int64), np.array(offsets, np.int64).reshape(-1, 2).T
    ends = np.maximum.accumulate(ends)  # an added token has no place in the text
    scored = np.full(len(ids), wording.loss_on == "all")
    for start, end in rendered.answers:
        scored |= (ends > start) & ((starts < end) | (end == len(rendered.text)))
    kept = slice(wording.max_tokens)
    ids, scored, ends = ids[kept], scored[kept], ends[kept]
    if len(ids) < 2:  # only after another can a lone token be predicted
        first = tokenizer.bos_token_id or tokenizer.eos_token_id or 0
        ids, scored, ends = np.r_[first, np.resize(ids, 1)], np.ones(2, bool), np.r_[0, ends, 0][:2]
    scored[0] = False
    scored[-1] |= not scored.any()  # the answer was cut off, and so nothing was learnt
    return Encoded(ids, scored, rendered.text, ends)


def is_spaced(pair: Text) -> bool:
    """Whether it brings its own separator."""
    (_, prompt), (_, answer) = pair.turns
    return prompt[-1:].isspace() or answer[:1].isspace()


def _rendered(text: Text, tokenizer: Any, template: str) -> _Rendered:
    if text.kind == "plain":
        return _Rendered(text.answer, [(0, len(text.answer))])
    if text.kind == "chat" or template == CHAT or (template == "auto" and tokenizer.chat_template):
        return _as_chat(text, tokenizer)
    (_, prompt), (_, answer) = text.turns
    if template == "auto":
        template = "{prompt}{answer}" if is_spaced(text) else "{prompt}\n{answer}"
    before, after = (part.replace("{prompt}", prompt) for part in template.split("{answer}", 1))
    whole = before + answer + after
    return _Rendered(whole, [(len(before), len(whole))])


def _as_chat(text: Text, tokenizer: Any) -> _Rendered:
    if not tokenizer.chat_template:
        raise InputError(
            "The records are chats, and the tokenizer has no chat template. Give the tokenizer "
            "that the model was tuned with, or the records as the text that it was tuned on."
        )
    messages = [turn._asdict() for turn in text.turns]

    def upto(count: int, opens: bool = False) -> str:
        try:
            return tokenizer.apply_chat_template(
                messages[:count], tokenize=False, add_generation_prompt=opens
            )
        except Exception as error:  # a template raises what it likes
            raise InputError(
                f"The chat template refuses a record: {first_line(error)}. Give the messages "
                "with the roles and in the order that the model was tuned on."
            ) from error

    whole, answers = upto(len(messages)), []
    for index, (role, content) in enumerate(text.turns):
        if role != "assistant":
            continue
        before = upto(index, opens=True) if index else ""
        through = whole if index == len(messages) - 1 else upto(index + 1)
        if index and whole.startswith(before) and whole.startswith(through):
            answers.append((len(before), len(through)))  # with the tokens that close the turn
        elif (start := whole.find(content.strip(), answers[-1][1] if answers else 0)) >= 0:
            answers.append((start, start + len(content.strip())))  # it rewrites earlier turns
    return _Rendered(whole, answers, True)
