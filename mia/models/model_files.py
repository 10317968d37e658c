"""Load a user's model from a file. Only a pickle runs code, and only if the user asks for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia.errors import InputError, MiaError, first_line

MAX_BYTES = 2 * 10**9
_PICKLES = (".pkl", ".pickle", ".joblib")
_RUNS_CODE = "If you trust its source, add --run-code-in-model."
# Beyond those that skops trusts: what scikit-learn's own classifiers hold.
_TRUSTED = (
    "numpy.dtype",
    "sklearn._loss.",
    "sklearn.ensemble._hist_gradient_boosting.",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.Tree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.metrics._dist_metrics.",
)
_ONNX_TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    "tensor(int64)": "int64",
    "tensor(string)": "str",
}


def load_model(file: Path, run_code: bool) -> Any:
    if not file.is_file():
        raise InputError(f"There is no model file at {file}.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{file} is over the limit of {MAX_BYTES / 1e9:g} GB. Audit its saved predictions."
        )
    try:
        return _load(file, run_code)
    except MiaError:
        raise
    except Exception as error:  # a damaged file can raise nearly any
        raise InputError(f"Cannot load the model {file}: {first_line(error)}") from error


def input_names(model: Any) -> list[str] | None:
    """The columns that a model was fitted on, in their order, if it knows them."""
    for attribute in ("feature_names_in_", "feature_names_"):
        names = list(map(str, getattr(model, attribute, [])))
        if names and names != list(map(str, range(len(names)))):
            return names
    return None


def _load(file: Path, run_code: bool) -> Any:
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        return OnnxModel(onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]))
    if suffix == ".cbm":
        import catboost

        return catboost.CatBoostClassifier().load_model(str(file))
    if suffix == ".skops":
        import skops.io

        types = skops.io.get_untrusted_types(file=file)
        if (unknown := [name for name in types if not name.startswith(_TRUSTED)]) and not run_code:
            raise InputError(f"{file} holds {', '.join(unknown)}, which can run code. {_RUNS_CODE}")
        return skops.io.load(file, trusted=types)
    if suffix not in _PICKLES:
        raise InputError(
            f"{file} is of no known kind. Give a .onnx, .skops, .cbm, .pkl or .joblib file."
        )
    if not run_code:
        raise InputError(f"{file} is a pickle, and loading one runs code. {_RUNS_CODE}")
    import joblib

    return joblib.load(file)


@dataclass
class OnnxModel:
    """It takes one matrix, or one input per column."""

    session: Any
    classes_: list[Any] | None = None  # known after the first answer, if that names them

    @property
    def feature_names_in_(self) -> list[str]:
        inputs = self.session.get_inputs()
        return [each.name for each in inputs] if len(inputs) > 1 else []

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        inputs = self.session.get_inputs()
        if inputs[0].shape[:1] == [1] and len(frame) > 1:  # exported for one record at a time
            return np.concatenate([self(frame.iloc[[row]]) for row in range(len(frame))])
        parts = [frame] if len(inputs) == 1 else [frame.iloc[:, [at]] for at in range(len(inputs))]
        feed = {
            each.name: np.asarray(part)
            .astype(_ONNX_TYPES[each.type])
            .reshape(
                len(frame), *(size if isinstance(size, int) else -1 for size in each.shape[1:])
            )
            for each, part in zip(inputs, parts, strict=True)
        }
        outputs = self.session.run(None, feed)[-1]  # classifiers give the label first
        if isinstance(outputs, list):
            outputs = pd.DataFrame(outputs)
            self.classes_ = list(outputs.columns)
        return np.asarray(outputs)
