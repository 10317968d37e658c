import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import EVERY_ATTACK, ONE_THREAD, blobs, loans, run
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from torch import nn

from mia.attacks.lira import Lira
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.mlp import MlpRegressor
from mia.data.batches import in_batches
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.data.sources.table import Table
from mia.data.split import RandomSplit
from mia.errors import InputError, MiaError
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.runtime.hardware import Hardware
from mia.training import search
from mia.training.stack import initial_weights

CPU = Hardware(accelerator="cpu", threads=1)
SMALL_MLP = Mlp(hidden=[16], epochs=15, learning_rate=0.02, hardware=CPU)
LEARNERS = pytest.mark.parametrize(
    "learner",
    [SMALL_MLP, CatBoost(iterations=30, hardware=CPU), RandomForest(n_trees=15, hardware=CPU)],
    ids=lambda learner: type(learner).__name__,
)


@pytest.fixture
def table(tmp_path):
    loans(600).to_csv(tmp_path / "loans.csv", index=False)
    return Table(path=tmp_path / "loans.csv", label="default").load(tmp_path)


@LEARNERS
@pytest.mark.slow
class TestLearners:
    def test_learn_from_text_and_gaps_and_survive_saving(self, learner, table, tmp_path):
        model, unseen = learner.fit(table.take(slice(400)), 0), table.take(slice(400, None))
        logits = model.logits(unseen)
        assert roc_auc_score(unseen.labels, logits[:, 1] - logits[:, 0]) > 0.8
        model.save(tmp_path)
        np.testing.assert_array_equal(learner.load(tmp_path).logits(unseen), logits)

    def test_know_numbered_categories_with_and_without_gaps(self, learner):
        codes = pd.Categorical([1, 2, 1, None] * 50)
        records = Records.from_labels(pd.DataFrame({"code": codes}), codes == 2)
        model, complete = learner.fit(records, 0), records.take(slice(3))
        assert model.logits(complete).argmax(axis=1).tolist() == [0, 1, 0]
        np.testing.assert_allclose(model.logits(complete), model.logits(records)[:3], atol=1e-5)

    def test_follow_their_seed(self, learner):
        first, again, other = (learner.fit(blobs(), seed).logits(blobs()) for seed in (1, 1, 2))
        np.testing.assert_array_equal(first, again)
        assert not np.allclose(first, other)

    @pytest.mark.parametrize("present", [[0, 2, 3], [1, 3], [2]])
    def test_keep_a_column_for_a_class_they_never_saw(self, learner, present):
        records = blobs(n_classes=4)
        seen = records.take(np.flatnonzero(np.isin(records.labels, present)))
        logits = learner.fit(seen, 0).logits(seen)
        assert logits.shape == (len(seen), 4)
        assert np.isfinite(logits).all()
        assert set(logits.argmax(axis=1)) == set(present)

    def test_run_on_the_smallest_table_that_can_be_split(self, learner, table, tmp_path):
        attacks = [*EVERY_ATTACK, Quantile(regressor=MlpRegressor(epochs=2))]
        split = RandomSplit(member=0.25, nonmember=0.25, calibration=0.25)
        results = run(tmp_path, table.take(slice(40)), target=learner, attacks=attacks, split=split)
        assert results.scores["p_value"].between(1 / 11, 1).sum() == 30 * len(attacks)

    def test_can_be_tuned_and_pass_the_result_to_the_shadows(self, learner, tmp_path):
        target = dataclasses.replace(learner, search_trials=3)
        summary = run(tmp_path, blobs(200, 2), target=target, attacks=[Lira(n_shadows=2)]).summary
        tuned = summary["tuned"]["target"]
        del tuned["type"]
        settled = type(learner)(**tuned)
        again = run(tmp_path, blobs(200, 2), target=settled, attacks=[Lira(n_shadows=2)]).summary
        assert (summary["models_trained"], again["models_trained"]) == (3, 0)


def test_the_stored_forest_votes_as_scikit_learn_does(table):
    model = RandomForest(n_trees=10, min_samples_leaf=3).fit(table, seed=5)
    inputs = model.encoder.transform(table.features)
    theirs = RandomForestClassifier(10, min_samples_leaf=3, random_state=5).fit(
        inputs, table.labels
    )
    np.testing.assert_allclose(np.exp(model.logits(table)), 10 * theirs.predict_proba(inputs) + 0.5)


@pytest.mark.slow
def test_catboost_does_not_depend_on_the_number_of_threads():
    rng = np.random.default_rng(0)
    features = rng.integers(4, size=(16_000, 8)).astype(float)
    records = Records.from_labels(features, features[:, 0] + rng.normal(size=16_000) > 1)
    one, three = (
        CatBoost(hardware=Hardware(threads=n)).fit(records, 0).logits(records) for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


def plain_torch_logits(recipe, records, seed):
    inputs = torch.from_numpy(Encoder.fit(records.features).transform(records.features))
    labels, generator = torch.tensor(records.labels), torch.Generator().manual_seed(seed)
    start = initial_weights([inputs.shape[1], 16, 2], generator)
    network = nn.Sequential(nn.Linear(inputs.shape[1], 16), nn.Tanh(), nn.Linear(16, 2))
    for layer, linear in enumerate(network[::2]):
        linear.weight.data = start[f"{layer}.weight"].T.clone()
        linear.bias.data = start[f"{layer}.bias"][0].clone()
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(labels), generator=generator).split(recipe.batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimiser.step()
    return network(inputs).detach().numpy()


def test_each_network_of_a_stack_trains_as_it_would_in_plain_torch(table):
    complete = np.flatnonzero(table.features["income"].notna())
    datasets = [table.take(slice(150)), table.take(complete[-150:])]
    models = SMALL_MLP.fit_stack(datasets, [3, 4])
    assert models[0].encoder.width != models[1].encoder.width
    for model, records, seed in zip(models, datasets, [3, 4], strict=True):
        expected = plain_torch_logits(SMALL_MLP, records, seed)
        np.testing.assert_allclose(model.logits(records), expected, atol=1e-3)


def test_divergence_is_named():
    with pytest.raises(MiaError, match="diverged"):
        Mlp(learning_rate=1e30, activation="relu", hardware=CPU).fit(blobs(), 0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(InputError, match="no CUDA device"):
        Mlp(hardware=Hardware(accelerator="gpu")).fit(blobs(), 0)


def test_the_encoder_learns_from_its_own_records_only():
    frame = pd.DataFrame(
        {
            "time": [1.7e9, 1.7e9 + 2, np.nan, 1.7e9 + 10],
            "bit": [0.0, 1.0, 1.0, np.nan],
            "city": pd.Categorical(["a", "a", None, "b"]),
        }
    )
    encoded = Encoder.fit(frame[:3]).transform(frame)
    assert encoded.tolist() == [[-1, 0, 0, 1], [1, 1, 0, 1], [0, 1, 1, 0], [9, 0, 0, 0]]


def test_queries_in_batches_keep_their_order():
    records, sizes = blobs(150_000), []

    def query(batch):
        sizes.append(len(batch))
        return batch.features

    np.testing.assert_array_equal(in_batches(query, records), records.features)
    assert len(sizes) > 1


def test_search_improves_on_the_given_recipe_and_never_worsens_it():
    def distance_from(depth):
        return lambda recipe, *_: abs(recipe.depth - depth)

    assert search.search(CatBoost(), distance_from(2), trials=25, seed=0)["depth"] == 2
    assert search.search(CatBoost(), distance_from(6), trials=25, seed=0) == {}


def test_a_search_skips_failed_trials_but_fails_if_all_do():
    def only_shallow(recipe, *_):
        if recipe.depth > 3:
            raise MiaError("Too deep.")
        return 0.0

    assert search.search(CatBoost(), only_shallow, trials=15, seed=0)["depth"] <= 3
    with pytest.raises(MiaError, match="Too deep"):
        search.search(CatBoost(), only_shallow, trials=1, seed=0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_search_that_could_not_run_is_not_cached(tmp_path):
    target = Mlp(search_trials=2, hardware=Hardware(accelerator="gpu"))
    with pytest.raises(InputError, match="no CUDA device"):
        run(tmp_path, target=target)
    assert not list(tmp_path.rglob("entry.json"))


def test_validation_auc_agrees_with_scikit_learn():
    class Fixed:
        def fit(self, records, seed):
            self.trained_on = records.ids
            return self

        def logits(self, records):
            self.asked = records
            return records.features[:, :3]

    learner = Fixed()
    auc = search.validation_merit(learner, blobs(), seed=0)
    probabilities = special.softmax(learner.asked.features[:, :3], axis=1)
    assert auc == pytest.approx(
        roc_auc_score(learner.asked.labels, probabilities, multi_class="ovr")
    )
    assert not set(learner.trained_on) & set(learner.asked.ids)


def test_hardware_is_no_part_of_a_recipe():
    assert Mlp(hardware=ONE_THREAD) == Mlp()
