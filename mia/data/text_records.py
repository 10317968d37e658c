"""Texts in the shapes that people tune language models on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mia.data.io.columns import find_columns
from mia.data.io.table_file import TableFile
from mia.data.modalities.text import is_prose
from mia.data.modalities.texts import Text, Texts, Turn
from mia.errors import InputError

_CHATS = ("messages", "conversations", "conversation")
# In order of preference. Of a prompt's columns, all but the first may be missing.
_SHAPES: tuple[tuple[tuple[str, ...], str], ...] = (
    (("prompt",), "completion"),
    *(((), name) for name in (*_CHATS, "text")),
    (("prompt",), "answer"),
    (("prompt",), "response"),
    (("question", "context"), "answer"),
    (("instruction", "input"), "output"),
    (("instruction", "context"), "response"),
    (("input",), "output"),
    ((), "content"),
)
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
_FORMS = (
    "A record is a string, a (prompt, answer) pair, or a list of messages that each have a role "
    "and a text as content."
)


@dataclass(frozen=True)
class TextColumns:
    """Where a table has its texts. By default their names tell."""

    text: str | None = None  # strings, or lists of messages
    prompt: Sequence[str] = ()  # several are joined by an empty line
    answer: str | None = None

    def __post_init__(self) -> None:
        if bool(self.prompt) != bool(self.answer) or (self.text and self.answer):
            raise InputError("Name the column of the text, or those of both prompt and answer.")

    def table(self, file: TableFile) -> pd.DataFrame:
        """A .txt file has one text a line."""
        if file.path.suffix.lower() == ".txt" and file.path.is_file():
            try:
                return pd.DataFrame({"text": file.path.read_text(file.encoding).split("\n")})
            except UnicodeError as error:
                raise InputError(
                    f"{file.path} is not {file.encoding} text. Save it as UTF-8."
                ) from error
        return file.read(
            trim=False, texts=[self.text] if self.text else [*_CHATS, "text", "content"]
        )

    def texts(self, table: pd.DataFrame, where: object) -> Texts:
        prompts, last = self.names(table, where)
        is_json = last.casefold() in _CHATS
        rows = zip(*(table[name].tolist() for name in (*prompts, last)), strict=True)
        found = []
        for number, (*before, value) in enumerate(rows, 1):
            try:
                found.append(_text_of(before, _parsed(value) if is_json else value))
            except (TypeError, KeyError, ValueError) as error:
                raise InputError(f"Record {number:,} of {where} is no text. {_FORMS}") from error
        return Texts.of(found)

    def names(self, table: pd.DataFrame, where: object) -> tuple[list[str], str]:
        """Those of the prompt's columns, and that of the text or the answer."""
        if last := self.text or self.answer:
            *prompts, last = find_columns(table, [*self.prompt, last], where)
            return prompts, last
        own = {str(name).strip().casefold(): name for name in table}
        for prompt, last in _SHAPES:
            if {*prompt[:1], last} <= own.keys():
                return [own[name] for name in prompt if name in own], own[last]
        if len(prose := [name for name in table if is_prose(table[name].to_numpy())]) == 1:
            return [], prose[0]
        if "input_ids" in own:
            raise InputError(f"{where} is tokenised. Give the texts as they were before that.")
        raise InputError(
            f"Which of the columns of {where} hold the text: {', '.join(map(str, table))}? Call "
            "them text, messages, or prompt and completion, or name them with dataset.text, or "
            "with dataset.prompt and dataset.answer."
        )


def _parsed(value: Any) -> Any:
    """A CSV file holds messages as JSON."""
    return json.loads(value) if isinstance(value, str) and value.lstrip()[:1] == "[" else value


def _text_of(prompts: list[Any], value: Any) -> Text:
    if prompts and _is_list(prompts[0]):  # messages, and those that answer them
        answer = _turns(value) if _is_list(value) else (Turn("assistant", _string(value)),)
        return Text("chat", _turns(prompts[0]) + answer)
    if prompts:
        return Text.pair("\n\n".join(filter(None, map(_string, prompts))), _string(value))
    if not _is_list(value):
        return Text.plain(_string(value))
    if len(value) == 2 and all(isinstance(each, str) for each in value):
        return Text.pair(*map(_string, value))
    return Text("chat", _turns(value))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _string(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # half a surrogate pair stops a tokenizer
    if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)):
        return ""
    raise TypeError


def _turns(messages: Any) -> tuple[Turn, ...]:
    def turn(message: Mapping[str, Any]) -> Turn:
        if not isinstance(message, Mapping):
            raise TypeError
        if _is_list(calls := message.get("tool_calls", ())) and len(calls):
            raise InputError(
                "Some messages call tools, which mia cannot write out. Give each chat as the "
                "string that the chat template makes of it."
            )
        is_sharegpt = "from" in message
        role, content = (
            message[k] for k in (("from", "value") if is_sharegpt else ("role", "content"))
        )
        if _is_list(content):
            content = "".join(part["text"] for part in content)
        role = _string(role).strip().lower()
        return Turn(_ROLES.get(role, role), _string(content))

    return tuple(map(turn, messages))
