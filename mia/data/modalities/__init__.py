"""The kinds of features that records can have."""

from mia.data.modalities.base import Modality
from mia.data.modalities.image import PixelFiles, Pixels
from mia.data.modalities.table import FrameTable, Matrix
from mia.data.modalities.text import Writing

MODALITIES = (Writing(), FrameTable(), PixelFiles(), Pixels(), Matrix())


def modality_of(features: object) -> Modality:
    return next(modality for modality in MODALITIES if modality.holds(features))
