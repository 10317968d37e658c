import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.contrast import blend, contrast
from mia.attacks.needs import Needs
from mia.attacks.queries import Queries, QueryingAttack
from mia.attacks.regressors.backbones import Backbone
from mia.attacks.surrogate.classes import ClassNeighbours
from mia.attacks.surrogate.evidence import TargetEvidence
from mia.attacks.surrogate.neighbours import Neighbours
from mia.attacks.surrogate.pulls import PullNeighbours
from mia.attacks.surrogate.tokens import TokenEvidence
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.encoding import Encoder as Encoder
from mia.data.modalities.images import are_images as are_images
from mia.data.records import Records
from mia.runtime import progress
from mia.runtime.hardware import Hardware, one_blas_thread
from mia.settings import settings

_CELLS_PER_SHARD = 1 << 26  # of coordinates and logits; it bounds the memory
_IMAGE_CELLS, _CELLS_PER_COLUMN, _CELLS_PER_CLASS = 1024, 4, 8
_EXPECTED = 1.5  # on tokens, other scores join the surrogate's only where they clearly do better


@settings
class NeighbourAttack(QueryingAttack):
    queries: Queries = None
    backbone: Backbone | None = Backbone()  # for images; None: their thumbnails alone
    hardware: Hardware = dataclasses.field(default=Hardware(), compare=False)

    @property
    def needs(self) -> Needs:
        return Needs(features=True)

    def check(self, records: Records) -> None:
        super().check(records)
        if self.backbone and records.modality.has_pixels:
            self.backbone.check(records)

    @property
    def shared(self) -> dict[str, Any]:
        """Its settings that any attack of this kind takes."""
        fields = dataclasses.fields(NeighbourAttack)
        return {field.name: getattr(self, field.name) for field in fields}

    def distortions(self, records: Records) -> tuple[Distortion, ...]:
        return records.modality.distortions

    def gather(
        self,
        attacker: Attacker,
        evidence: Sequence[Callable[[Neighbours | TokenEvidence], Floats]],
        transductive: bool = True,
    ) -> list[Floats]:
        """Of each kind of evidence, the rows for the candidates, then for the public records.

        Many records are dealt into shards, each with its share of both.
        """
        if attacker.public.task.has_tokens:
            source = TokenEvidence(attacker, transductive)
            return [kind(source) for kind in evidence]
        parts = attacker.candidates, attacker.public
        width = _IMAGE_CELLS
        if (modality := attacker.public.modality).has_columns:
            width = _CELLS_PER_COLUMN * modality.embedded_width(attacker.public.features)
        cells = sum(map(len, parts)) * (width + _CELLS_PER_CLASS * len(attacker.public.classes))
        n_shards = min(math.ceil(cells / _CELLS_PER_SHARD), max(len(attacker.public) // 100, 1))
        # By id, so that an audit's folds, which split the same records anew, share the evidence.
        records = Records.concatenate(parts)
        shards = [np.argsort(records.ids)[shard::n_shards] for shard in range(n_shards)]
        kind_of_neighbours = ClassNeighbours if records.task.has_classes else PullNeighbours
        rows = []
        with progress.task("Fitting the surrogate", n_shards) as advance:
            for places in shards:
                neighbours = kind_of_neighbours(
                    attacker=attacker,
                    records=records.take(places),
                    known=(places >= len(parts[0])) | transductive,
                    views=self.views(attacker.public),
                    distortions=self.distortions(attacker.public),
                    backbone=self.backbone,
                    hardware=self.hardware,
                )
                rows.append([kind(neighbours) for kind in evidence])
                advance(1)
        order = np.argsort(np.concatenate(shards))
        return [np.concatenate(kind)[order] for kind in zip(*rows, strict=True)]


@settings
class Surrogate(NeighbourAttack):
    """No shadows: a member stands out from what the target says about other records.

        residual = s(target's logits) - s(logits predicted without the record's own row)

    The residual is weighed with its context by telling the candidates, of whom some are members,
    from the public records, of whom none is.

    Args:
        fit_on: "public" fits nothing to the candidates, and scores each by its plain residual.
        contrast: False scores by the plain residual too, for candidates with few members.
        backbone: The pretrained network that describes images. None leaves their thumbnails.
        queries: How many views of an image are asked about. By default two.

    Example:
        >>> import mia
        >>> from sklearn import datasets, ensemble
        >>> X, y = datasets.make_classification(400, flip_y=0.3, random_state=0)
        >>> model = ensemble.RandomForestClassifier(10, random_state=0).fit(X[:200], y[:200])
        >>> attack = Surrogate()
        >>> results = mia.audit(model, (X[:200], y[:200]), (X[200:], y[200:]), attacks=[attack])
        >>> results.summary["attacks"][0]["auc"] > 0.7
        True
    """

    fit_on: Literal["all", "public"] = "all"
    contrast: bool = True

    name: ClassVar[str] = "surrogate"

    def score(self, attacker: Attacker) -> Floats:
        transductive, n = self.fit_on == "all", len(attacker.candidates)
        is_plain = not (transductive and self.contrast)
        if attacker.public.task.has_tokens:
            scores = TokenEvidence(attacker, transductive).scores()
            expected = [_EXPECTED, *[-_EXPECTED] * (scores.shape[1] - 1)]
            return scores[:n, 0] if is_plain else blend(attacker, scores, expected)
        with one_blas_thread():
            [values] = self.gather(attacker, [lambda own: own.target_evidence()], transductive)
            if is_plain:
                return TargetEvidence(values).plain[:n]
            return contrast(attacker, TargetEvidence(values).plain_first)
