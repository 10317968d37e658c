"""What an attacker gets from the file of a classifier or a regression model."""

import dataclasses
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mia.adapters.base import Adapter, Feed, adapter_of
from mia.adapters.querying import batches_of
from mia.analysis.findings import are_higher
from mia.analysis.summary import Finding
from mia.arrays import Floats, Ints
from mia.attacks.needs import IS_API, NO_NETWORK, OR_API, Means
from mia.audits import strength
from mia.audits.subject import SCRATCH, Subject
from mia.data.records import Records
from mia.errors import MiaError, first_line
from mia.runtime.sealing import Sealed
from mia.training.weights import Costs, Opened

_TRIAL_ROWS, _BASE_ROWS = 64, 10_000
_STORED_ROWS: Finding = {
    "kind": "stored_rows",
    "message": f"The model keeps training rows, or a list of their words, in its file. {OR_API}.",
}
_MAY_BE_TUNED = (
    "networks of this kind are often tuned, and an attacker who has the base then finds far more. "
    f'Give that as base=, or base="{SCRATCH}" if this one started from random weights'
)
_MAY_BE_LATE_BASE = (
    "the base could be a late checkpoint: joined to the model's new layers, it fits the members "
    "better than other records. As base=, give a copy of the whole model from before tuning"
)


@dataclass(frozen=True, eq=False)
class ModelFile:
    subject: Subject
    rows: Ints  # in the subject, by the ids that the attacks see
    is_api: bool

    def added_to(self, means: Means) -> Means:
        if self.is_api:
            return means._replace(without_file=IS_API)
        adapter, costs = self._adapter, self.costs
        reason = None if isinstance(costs, Costs) else costs or adapter.unread() or NO_NETWORK
        has_traces = bool(adapter.traces_kept()) and not self._fault_in_traces
        return means._replace(without_gradients=reason, stored_rows=has_traces)

    def findings(self) -> list[Finding]:
        if self.is_api:
            return []
        if not (source := self.subject.source):
            return strength.unread_weights("there are only saved answers. Give the model")
        reason = self.costs if isinstance(self.costs, str) else self._adapter.unread()
        reason = reason or self._fault_in_traces
        if not reason and source.base is None and self._adapter.may_be_tuned():
            reason = _MAY_BE_TUNED
        reason = reason or self._fault_in_base()
        keeps_rows = bool(self._adapter.traces_kept() & {"rows", "words"})
        return [_STORED_ROWS] * keeps_rows + strength.unread_weights(reason)

    @cached_property
    def costs(self) -> Costs | str | None:
        """Of reading a network, or why that fails. It is tried before any attack runs."""
        if self.is_api or not self._adapter.is_network():
            return None
        from mia.training.opened.costs import costs_of

        try:
            with self.opened() as network:
                return costs_of(network, self._trial) or "no layer of the network has a gradient"
        except MiaError:
            raise
        except Exception as error:  # the user's module may raise anything
            return f"following its gradients failed ({first_line(error)})"

    def opened(self) -> AbstractContextManager[Opened]:
        source = self.subject.source
        assert source
        feed = Feed(Sealed(self._batch_of), source.inputs, self._trial)
        return self._adapter.opened(feed, None if source.base == SCRATCH else source.base)

    def traces(self, records: Records) -> Floats:
        source = self.subject.source
        assert source
        batches = map(source.inputs.batch, batches_of(source.inputs, self.rows[records.ids]))
        return self._adapter.traces(records.task, batches, records.labels)

    def _fault_in_base(self) -> str | None:
        source = self.subject.source
        if not (source and isinstance(self.costs, Costs)) or source.base in (None, SCRATCH):
            return None
        from mia.training.open_network import OpenNetwork
        from mia.training.opened.base_fit import fit_of_base

        records = self._first(_BASE_ROWS)
        records = records.take(np.sort(records.people.first_rows))
        with self.opened() as network:
            if not (isinstance(network, OpenNetwork) and network.starts):
                return None
            fit, is_of_base_alone = fit_of_base(network, records)
        if not are_higher(fit, self.subject.is_member[self.rows[records.ids[: len(fit)]]]):
            return None
        return strength.LATE_BASE if is_of_base_alone else _MAY_BE_LATE_BASE

    @cached_property
    def _fault_in_traces(self) -> str | None:
        try:
            if self._adapter.traces_kept():
                self.traces(self._trial)
        except Exception as error:  # a library may keep them in a form that is unknown here
            return f"looking records up in it failed ({first_line(error)})"
        return None

    @cached_property
    def _adapter(self) -> Adapter:
        source = self.subject.source
        return adapter_of(source and adapter_of(source.model).owner())

    @cached_property
    def _trial(self) -> Records:
        return dataclasses.replace(self._first(_TRIAL_ROWS), person=None)

    def _first(self, count: int) -> Records:
        records = self.subject.records.take(self.rows[:count])
        return dataclasses.replace(records, ids=np.arange(len(records)))

    def _batch_of(self, records: Records) -> Any:
        source = self.subject.source
        assert source
        if altered := self.subject.altered(rows := self.rows[records.ids], records):
            return altered.batch(np.arange(len(rows)))
        return source.inputs.batch(rows)
