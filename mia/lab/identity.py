"""A recipe's part of a cache key."""

import dataclasses
from typing import Any

from mia.lab.cache import Key, checksum
from mia.models.base import Storable
from mia.models.image_recipe import ImageRecipe
from mia.models.private import PrivateLearner
from mia.settings import describe


def identity_of(recipe: Any) -> Key | None:
    """None if the recipe's code or one of its fields cannot be pinned down.

    An inherited version says nothing about the code of a subclass.
    """
    if isinstance(recipe, PrivateLearner) and identity_of(recipe.learner) is None:
        return None
    vouched = dataclasses.is_dataclass(recipe) and "version" in vars(type(recipe))
    if not vouched or not isinstance(recipe, Storable):
        return None
    try:
        identity = {"recipe": describe(recipe, exact=True), "version": recipe.version}
    except TypeError:
        return None
    if isinstance(recipe, ImageRecipe) and recipe.files:
        identity["files"] = list(map(checksum, recipe.files))
    return identity
