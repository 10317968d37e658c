"""Augmented queries: asking about an image's mirror and shifts as well."""

from typing import Annotated

from pydantic import Field

from mia.attacks.base import NamedAttack
from mia.data.modalities.images import VIEWS, View
from mia.data.records import Records
from mia.errors import InputError
from mia.settings import settings

# Views per image: itself, its mirror, then eight shifts of both. None: 2, or 1 for a table.
Queries = Annotated[int, Field(ge=1, le=len(VIEWS))] | None


@settings
class QueryingAttack(NamedAttack):
    queries: Queries = 1

    def views(self, records: Records) -> tuple[View, ...]:
        return records.modality.views[: self.queries or 2]

    def check(self, records: Records) -> None:
        if (self.queries or 1) > len(records.modality.views):
            raise InputError(f"attack.queries={self.queries} needs images. Set it to 1.")
