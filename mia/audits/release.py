"""What an attacker gets from the file of a classifier or a regression model."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from mia.adapters.base import Predict, adapter_of
from mia.adapters.querying import ask
from mia.analysis.summary import Finding
from mia.arrays import Floats, Ints
from mia.attacks.base import Attack
from mia.attacks.gradient import Gradient
from mia.attacks.needs import NO_TEXT_NETWORK, OR_API, UNKNOWN_START, Means
from mia.attacks.stored import Stored
from mia.audits import strength
from mia.audits.subject import Subject
from mia.data.records import Records
from mia.runtime.sealing import Sealed
from mia.training.weights import StoredRows, Traceable

_STORED_ROWS: Finding = {
    "kind": "stored_rows",
    "message": f"The model keeps training rows, or a list of their words, in its file. {OR_API}.",
}


@dataclass(frozen=True, eq=False)
class ModelFile:
    subject: Subject
    rows: Ints  # in the subject, by the ids that the attacks see
    is_api: bool

    def added_to(self, means: Means) -> Means:
        source = self.subject.source
        knows = source and adapter_of(source.model).knows_its_start()
        reason = NO_TEXT_NETWORK if knows is None else None if knows else UNKNOWN_START
        has_rows = self._to_stored_rows is not None
        return means._replace(is_api=self.is_api, without_gradients=reason, stored_rows=has_rows)

    def attacks(self, means: Means, are_mixed: bool) -> list[Attack]:
        both = Stored(), Gradient(contrast=are_mixed)
        return [attack for attack in both if not attack.needs.unmet(means)]

    def findings(self, means: Means) -> list[Finding]:
        return [_STORED_ROWS] * means.stored_rows + strength.unread_weights(means)

    def opened(self) -> AbstractContextManager[Traceable | StoredRows]:
        source, to_stored_rows = self.subject.source, self._to_stored_rows
        assert source
        if to_stored_rows is None:
            return source.model.opened()

        def nearness(records: Records) -> Floats:
            return ask(to_stored_rows, source.inputs, self.rows[records.ids])

        return nullcontext(StoredRows(Sealed(nearness)))

    @cached_property
    def _to_stored_rows(self) -> Predict | None:
        if self.is_api or not (source := self.subject.source):
            return None
        return adapter_of(source.model).nearness_to_stored_rows(self.subject.records.task)
