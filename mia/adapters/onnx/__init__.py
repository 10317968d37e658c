"""ONNX files, through onnxruntime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mia.adapters.base import Adapter
from mia.adapters.onnx.model import OnnxModel
from mia.tasks.base import OutputKind, Task
from mia.tasks.regression import Regression


class Onnx(Adapter):
    model: OnnxModel
    priority = 5
    suffixes = (".onnx",)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, OnnxModel)

    @classmethod
    def load(cls, file: Path, run_code: bool) -> OnnxModel:
        return OnnxModel(file)

    def task(self, kind: OutputKind) -> Task | None:
        return Regression() if self.model.is_regression else None

    def unread(self) -> str:
        return "mia only runs an ONNX file. Give the model that it was made from"

    def output_kind(self, given: OutputKind) -> OutputKind:
        return self.model.output_kind if given == "auto" else given

    def text_inputs(self, names: Sequence[str]) -> list[str]:
        declared = self.model.text_inputs
        flags = declared * len(names) if len(declared) == 1 else declared
        return [name for name, is_text in zip(names, flags, strict=False) if is_text]

    def known_words(self) -> set[str]:
        return self.model.known_words
