"""The most exposed records as the private page shows them."""

import base64
import io
import json

import numpy as np
import pandas as pd

from mia.data.modalities.images import ImageFiles
from mia.data.modalities.texts import Texts
from mia.data.records import Records

_MOST_COLUMNS, _MOST_CHARACTERS, _THUMBNAIL = 40, 400, (96, 96)


def shown(records: Records, has_labels: bool) -> list[str]:
    """For each, JSON with its `values` by name and perhaps an `image`."""
    features, task = records.features, records.task
    each: list[dict[str, object]] = [{} for _ in range(len(records))]
    table = pd.DataFrame(index=range(len(records)))
    if records.modality.has_pixels:
        pixels = features.pixels() if isinstance(features, ImageFiles) else np.asarray(features)
        each = [{"image": _thumbnail(image)} for image in pixels]
    elif not isinstance(features, Texts):
        table = pd.DataFrame(features).iloc[:, :_MOST_COLUMNS].rename(columns=str)
    elif not task.has_tokens:  # a language model's texts are marked instead
        table["text"] = features.strings
    if has_labels and task.has_classes:
        table.insert(0, "class", np.array(records.classes)[records.labels], allow_duplicates=True)
    elif has_labels and not task.has_tokens and records.labels.ndim == 2:
        labels = pd.DataFrame(records.labels, columns=list(records.classes))
        table = pd.concat([labels.iloc[:, :_MOST_COLUMNS].add_prefix("label "), table], axis=1)
    for own, row in zip(each, table.astype(object).to_numpy(), strict=True):
        own["values"] = [[name, _text(cell)] for name, cell in zip(table, row, strict=True)]
    return list(map(json.dumps, each))


def _text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    return f"{cell:.7g}" if isinstance(cell, float) else str(cell)[:_MOST_CHARACTERS]


def _thumbnail(pixels: np.ndarray) -> str:
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail(_THUMBNAIL)
    image.save(buffer := io.BytesIO(), "png")
    return base64.b64encode(buffer.getvalue()).decode()
