"""What the adapters of the boosting libraries share."""

import pandas as pd

from mia.data.text import text_columns
from mia.errors import InputError
from mia.tasks.base import Task
from mia.tasks.classification import Classification
from mia.tasks.columns import OTHER_MODELS
from mia.tasks.multilabel import MultiLabel
from mia.tasks.regression import Regression

_CLASSIFYING = (
    "binary",
    "multi:",
    "multiclass",
    "cross_entropy",
    "logloss",
    "crossentropy",
    "focal",
)
_MULTI_LABEL = ("multilogloss", "multicrossentropy")
_CUSTOM = ("custom", "pythonuserdefined")
_RANKING_OR_SURVIVAL = ("rank", "pairlogit", "query", "lambdamart", "survival", "cox")


def task_of_objective(objective: str | None) -> Task | None:
    """None for an objective of the user's own, which may be for any task."""
    if objective is None or (objective := objective.lower()).startswith(_CUSTOM):
        return None
    if any(word in objective for word in _RANKING_OR_SURVIVAL):
        raise InputError(f"This model's objective is {objective}. {OTHER_MODELS}")
    if objective.startswith(_MULTI_LABEL):
        return MultiLabel()
    return Classification() if objective.startswith(_CLASSIFYING) else Regression()


def with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """XGBoost and LightGBM take no plain text."""
    return frame.astype(dict.fromkeys(text_columns(frame), "category"))
