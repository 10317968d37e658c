from dataclasses import dataclass, field

import numpy as np
import pytest
from helpers import ONE_THREAD, blobs, run
from image_files import patterns
from tiny_language import network, saved, sentences
from torch.nn.functional import cross_entropy

from mia.attacks.lira import Lira
from mia.attacks.rmia import Rmia
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.defenses.loss import LossDefense
from mia.errors import InputError
from mia.models.forest import RandomForest
from mia.models.language import TextClassifier
from mia.models.mlp import Mlp, SgdMlp
from mia.models.vision.convnets import FastNet
from mia.training.base import asker_of

MLP = Mlp(hidden=[32], epochs=10, batch_size=500, learning_rate=0.05, hardware=ONE_THREAD)


@dataclass(frozen=True)
class Towards(LossDefense):
    """It teaches one class, or with None the usual ones."""

    label: int | None = None
    reduction: str = "mean"
    batches: list = field(default_factory=list, compare=False)

    def loss(self, logits, labels):
        self.batches.append(len(labels))
        wanted = labels if self.label is None else 0 * labels + self.label
        return cross_entropy(logits, wanted, reduction=self.reduction)


@pytest.mark.parametrize("recipe", [MLP, SgdMlp(hidden=[4], epochs=2, hardware=ONE_THREAD)])
def test_the_usual_loss_gives_the_usual_model(recipe):
    records = blobs(100, 2)
    own = Towards().private(recipe, records).fit(records, 0)
    np.testing.assert_allclose(
        own.logits(records), recipe.fit(records, 0).logits(records), atol=1e-4
    )


@pytest.mark.slow
def test_networks_on_images_and_text_learn_by_it(tmp_path):
    pixels, labels = patterns(60)
    folder = saved(tmp_path / "base", network("bert", "AutoModel"))
    cases = {
        FastNet(width=4, epochs=8, batch_size=20, hardware=ONE_THREAD): pixels,
        TextClassifier(name=str(folder), learning_rate=3e-3): Texts.of(sentences(60)),
    }
    for recipe, features in cases.items():
        records = Records.from_labels(features, labels)
        model = Towards(2).private(recipe, records).fit(records, 0)
        assert (asker_of(model)(records).argmax(axis=1) == 2).mean() > 0.9


@pytest.mark.parametrize(("informed", "n_models"), [(True, 3), (False, 1)])
def test_an_informed_attackers_shadows_get_it_once_for_all_attacks(informed, n_models, tmp_path):
    defense, attacks = Towards(0), [Lira(n_shadows=2), Rmia(n_shadows=2)]
    summary = run(tmp_path, target=MLP, defense=defense, attacks=attacks, informed=informed).summary
    assert defense.batches == [120] * MLP.epochs * n_models
    assert (
        summary["target"]["train_accuracy"]
        < 0.5
        < summary["defense"]["undefended"]["train_accuracy"]
    )


def test_what_it_cannot_train_is_refused(tmp_path):
    with pytest.raises(InputError, match="changes a loss, and this RandomForest"):
        run(tmp_path, target=RandomForest(), defense=Towards())
    with pytest.raises(InputError, match="must be one number for the batch"):
        run(tmp_path, target=MLP, defense=Towards(reduction="none"))
