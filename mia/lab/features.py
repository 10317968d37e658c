"""Images as a frozen backbone's features, cached batch by batch: a stopped run keeps its part."""

from dataclasses import dataclass

from mia.arrays import Floats
from mia.data.batches import in_batches
from mia.data.records import Records
from mia.training.regression import FittedRegressor


def embedded(backbone: FittedRegressor, records: Records) -> Records:
    return records.with_features(in_batches(backbone.predict, records))


@dataclass(frozen=True)
class HeadOnBackbone:
    backbone: FittedRegressor
    head: FittedRegressor

    def predict(self, records: Records) -> Floats:
        return in_batches(lambda batch: self.head.predict(embedded(self.backbone, batch)), records)
