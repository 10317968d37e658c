"""Experiments on text, and audits of text classifiers."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_typed, halves, kinds, names, run, run_py
from helpers import mia as command
from scipy.special import log_expit
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from tiny_language import WORDS, found, network, pretrained, saved, sentences, tokenizer

import mia
from mia.adapters.hugging_face import Companions
from mia.adapters.hugging_face.opening import text_classifier
from mia.attacks.gaussian import Gaussian
from mia.attacks.gradient import Gradient
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.loss import Loss
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.language import LanguageRegressor
from mia.attacks.surrogate import Surrogate
from mia.data.modalities.text import is_prose
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.data.sources.ag_news import AgNews
from mia.data.sources.text import TextFile
from mia.data.sources.wikitext import WikiText
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.memguard import MemGuard
from mia.errors import InputError
from mia.models.language import CausalLm, TextClassifier
from mia.models.mlp import Mlp
from mia.report.results import Results
from mia.report.table import print_results

TEXTS = sentences(400)
RECORDS = Records.from_labels(Texts.of(TEXTS), TEXTS, "next_token")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(saved(tmp_path_factory.mktemp("base"), pretrained()))


def topics(n=400):
    """A third of the labels are wrong, so a model that fits them has memorised."""
    rng = np.random.default_rng(0)
    both = sentences(n, 1), sentences(n, 2, WORDS[::-1])
    topic = rng.integers(2, size=n)
    labels = np.array(["sport", "trade"])[topic ^ (rng.random(n) < 0.3)]
    return [both[own][row] for row, own in enumerate(topic)], labels


def test_a_step_of_tuning_is_that_of_the_librarys_own_loss(tmp_path):
    start, own = network("llama"), tokenizer()
    recipe = CausalLm(name=str(saved(tmp_path, start)), learning_rate=0.01, batch_size=200)
    model = recipe.fit(RECORDS.take(slice(200)), 0)
    own.pad_token = own.eos_token
    batch = own(TEXTS[:200], padding=True, return_tensors="pt")
    loss = start(**batch, labels=batch.input_ids.where(batch.attention_mask == 1, -100)).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(start.parameters(), 1)
    torch.optim.AdamW(start.parameters(), 0.01, weight_decay=0).step()
    assert model.curves["train_loss"] == [pytest.approx(loss.item(), abs=1e-5)]
    for wanted, weight in zip(start.parameters(), model.module.parameters(), strict=True):
        assert (weight - wanted).abs().mean() < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 8])
def test_the_command_tunes_attacks_and_then_reads_the_cache(base, tmp_path, rank):
    pd.DataFrame({"text": TEXTS}).to_json(tmp_path / "notes.jsonl", orient="records", lines=True)

    def results(attack, out):
        ran = run_py(
            "dataset=text", f"dataset.path={tmp_path / 'notes.jsonl'}", "target=causal_lm",
            f"target.name={base}", f"target.lora_rank={rank}", "target.learning_rate=0.003",
            "target.lora_layers=all-linear", f"attack={attack}", "fpr=0.05",
            f"hydra.run.dir={tmp_path / out}",
        )  # fmt: skip
        assert ran.exit_code == 0, ran.output
        return Results.load(tmp_path / out)

    first, second = results("ez", "a"), results("gradient", "b")
    assert [each.summary["models_trained"] for each in (first, second)] == [1, 0]
    assert found(second)["gradient"] > max(found(first)["ez"], 0.4)
    assert len(list((tmp_path / "home").rglob("paired_tokens/*/outputs.npy"))) == 2
    assert_typed(second)


@pytest.mark.slow
def test_the_papers_attacks_run_on_text(base, tmp_path):
    regressor = LanguageRegressor(name=base, ensemble=2, epochs=1, batch_size=64)
    attacks = [
        Loss(),
        Lira(n_shadows=2),
        Learned(n_shadows=2),
        Gaussian(regressor=regressor),
        Quantile(regressor=regressor),
    ]
    target = CausalLm(name=base, learning_rate=0.005, epochs=3, batch_size=40)
    results = run(tmp_path, RECORDS, target=target, attacks=attacks)
    assert min(row["auc"] for row in results.summary["attacks"]) > 0.65
    assert results.summary["attacks"][3]["at_fpr"][0]["native"]["fpr"] < 0.2


@pytest.mark.slow
def test_dp_sgd_hides_the_members_from_the_weights(base, tmp_path, capsys):
    target = CausalLm(name=base, learning_rate=0.003, batch_size=40)
    plain, private = (
        run(tmp_path, RECORDS, target=target, attacks=[Gradient()], defense=defense)
        for defense in (None, DpSgd(epsilon=1))
    )
    assert found(plain)["gradient"] > 0.6
    assert found(private)["gradient"] < 0.2
    assert_typed(private)
    print_results(private)
    assert "Defense: dp_sgd; without it, loss" in capsys.readouterr().out


def test_models_and_data_that_do_not_go_together_are_refused(base, tmp_path):
    for records, options, wanted in [
        (None, {"target": CausalLm(name=base)}, "reads text"),
        (RECORDS, {"target": Mlp()}, "Texts need networks for text"),
        (RECORDS, {"target": TextClassifier(name=base)}, "dataset.label"),
        (RECORDS, {"target": CausalLm(name=base), "defense": MemGuard()}, "defense=dp_sgd"),
        (None, {"attacks": [Gradient()]}, "is no network"),
    ]:
        with pytest.raises(InputError, match=wanted):
            run(tmp_path, records, **options)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 4])
def test_a_text_classifier_is_tuned_and_cached_as_it_was(tmp_path, rank):
    texts, labels = topics()
    records = Records.from_labels(Texts.of(texts), labels)
    name = str(saved(tmp_path / "bert", network("bert", "AutoModel")))
    target = TextClassifier(name=name, learning_rate=0.005, epochs=8, batch_size=40, lora_rank=rank)
    model = target.fit(records.take(slice(120)), 0)
    model.save(tmp_path)
    np.testing.assert_array_equal(target.load(tmp_path).outputs(records), model.outputs(records))
    assert model.curves["train_loss"][-1] < model.curves["train_loss"][0]
    if not rank:
        results = run(
            tmp_path, records, target=target, attacks=[Surrogate()], defense=MemGuard(epochs=1)
        )
        assert results.summary["target"]["train_accuracy"] > 0.8


@pytest.mark.slow
def test_a_transformers_classifier_is_asked_as_its_pipeline_asks_it(tmp_path):
    import transformers

    (texts, labels), classes = topics(80), {0: "trade", 1: "sport"}
    model = network(
        "bert", "AutoModelForSequenceClassification", id2label=classes, initializer_range=0.5
    )
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer())
    answers = [{e["label"]: e["score"] for e in each} for each in pipeline(texts, top_k=None)]
    wanted = np.log([each[label] for each, label in zip(answers, labels, strict=True)])
    for given, own, options in [
        (pipeline, labels, {}),
        (model, (labels == "sport").astype(int), {"tokenizer": tokenizer()}),
        (saved(tmp_path / "model", model), labels, {}),
    ]:
        results = mia.audit(given, **halves(texts, own), attacks=["loss"], **options)
        np.testing.assert_allclose(results.scores["score"], wanted, atol=1e-4)
    table = pd.DataFrame({"text": texts, "topic": labels, "member": np.arange(80) < 40})
    table.to_csv(tmp_path / "a.csv", index=False)
    ran = command("audit", tmp_path / "a.csv", "--label", "topic", "--model", tmp_path / "model",
                  "--attack", "loss", "--out", tmp_path / "out")  # fmt: skip
    assert ran.exit_code == 0, ran.output
    np.testing.assert_allclose(Results.load(tmp_path / "out").scores["score"], wanted, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 8])
def test_a_classifiers_weights_are_read_or_it_cannot_pass(tmp_path, rank):
    texts, labels = topics()
    records = Records.from_labels(Texts.of(texts), labels)
    steady = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    name = str(saved(tmp_path / "bert", network("bert", "AutoModel", **steady)))
    target = TextClassifier(
        name=name, learning_rate=0.001, lora_rank=rank, lora_layers="all-linear"
    )
    assert (
        run(tmp_path, records, target=target, attacks=[Gradient()]).summary["attacks"][0]["auc"]
        > 0.7
    )
    if rank:
        return
    model = target.fit(records.take(slice(200)), 0).classifier.module
    options = halves(texts, records.labels) | {"tokenizer": tokenizer(), "fpr": 0.05}
    assert found(mia.audit(model, base=name, **options))["gradient"] > 0.5
    assert "no_weights" in kinds(mia.audit(model, attacks=["loss"], **options))
    assert "no_weights" not in kinds(mia.audit(model, attacks=["loss"], release="api", **options))


@pytest.mark.slow
def test_a_vocabulary_gives_away_the_texts_with_rare_words(real_data):
    news = pd.read_json(real_data / "text" / "ag_news.jsonl.gz", lines=True).sample(
        600, random_state=0
    )
    texts, labels = news["text"].tolist(), news["label"].to_numpy()
    model = make_pipeline(TfidfVectorizer(), RidgeClassifier(1000)).fit(texts[:300], labels[:300])
    assert found(mia.audit(model, **halves(texts, labels), attacks=["stored"]))["stored"] > 0.95


@pytest.mark.slow
def test_a_pipeline_on_raw_text_is_audited_at_full_strength(tmp_path):
    import skops.io

    texts, labels = topics()
    model = make_pipeline(TfidfVectorizer(), RidgeClassifier(0.1)).fit(texts[:200], labels[:200])
    results = mia.audit(model, **halves(texts, labels), fpr=0.05, n_shadows=4)
    assert names(results) == ["marginal", "surrogate", "stored", "learned", "combined"]
    assert results.summary["attacker"]["full_strength"]
    assert found(results)["learned"] > 2 * found(results)["marginal"]
    table = pd.DataFrame({"text": texts, "topic": labels, "member": np.arange(400) < 200})
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    skops.io.dump(model, tmp_path / "model.skops")
    options = "--model", tmp_path / "model.skops", "--attack", "loss", "--out", tmp_path / "out"
    ran = command("audit", tmp_path / "a.jsonl", "--label", "topic", *options)
    assert ran.exit_code == 0, ran.output
    np.testing.assert_allclose(
        Results.load(tmp_path / "out").scores["score"], log_expit(results.scores["score"][:400])
    )


@pytest.mark.slow
def test_the_shift_test_reads_a_tables_column_of_text():
    texts, labels = topics()
    table = pd.DataFrame({"note": texts[:200] + sentences(200, 3), "age": np.arange(400) % 7})
    words = make_column_transformer((TfidfVectorizer(), "note"), remainder="passthrough")
    model = make_pipeline(words, LogisticRegression()).fit(table[:200], labels[:200])
    assert "shift" in kinds(mia.audit(model, **halves(table, labels), attacks=["marginal"]))


def test_a_classifiers_adapter_does_not_hide_the_tuning_beneath_it():
    import peft

    kind = "bert", "AutoModelForSequenceClassification"
    model = peft.get_peft_model(network(*kind), peft.LoraConfig(task_type="SEQ_CLS"))
    for name, weight in model.named_parameters():
        weight.data += 0.1 * ("lora_B" in name)

    def is_read(base):
        return text_classifier(model, Companions(tokenizer(), base), None, None).changes.are_known

    assert is_read(None)
    assert is_read(network(*kind))
    assert not is_read(network(*kind, initializer_range=0.1))


def test_ids_and_paths_are_no_prose():
    assert is_prose(np.array(["two words", "日本語のテキスト", None], object))
    assert not any(is_prose([each] * 3) for each in ("a-17", "my photos/cat 1.jpg", 3.5))


def test_a_file_of_one_column_may_hold_any_separator(tmp_path):
    (tmp_path / "a.csv").write_text(
        'Notes 2024\n\nText\none, two; three\n"four\n""five"""\n\nsix,7;8\n'
    )
    texts = TextFile(path=tmp_path / "a.csv").load(tmp_path).features.strings
    assert texts == ["one, two; three", 'four\n"five"', "six,7;8"]


def test_the_datasets_download_and_a_documents_chunks_are_one_person(server, tmp_path):
    def parquet(**columns):
        pd.DataFrame(columns).to_parquet(buffer := io.BytesIO())
        return buffer.getvalue()

    lines = ["", " = A = \n", "", " a b c \n", " = Goals = \n", " d \n", "", " = = Part = = \n", "",
             " e \n", "", " = B = \n", "", " f g \n"]  # fmt: skip
    server.files["/wikitext-2-raw-v1/train-00000-of-00001.parquet"] = parquet(text=lines)
    server.files["/data/train-00000-of-00001.parquet"] = parquet(
        text=["a b", "", "c"], label=[3, 0, 0]
    )
    records = WikiText(size=2, chunk=2, url=server.url).load(tmp_path)
    assert records.features.strings == ["a b", "c\nd", "e", "f g"]
    assert records.person.tolist() == [0, 0, 0, 1]
    assert WikiText(size=2, split_by="chunk").load(tmp_path).person is None
    news = AgNews(url=server.url).load(tmp_path)
    assert (news.features.strings, news.labels.tolist()) == (["a b", "c"], [1, 0])


def test_the_real_datasets_load(real_data):
    articles = WikiText(path=real_data / "text" / "wikitext2.jsonl.gz").load(real_data)
    news = AgNews(path=real_data / "text" / "ag_news.jsonl.gz").load(real_data)
    dolly = TextFile(path=real_data / "text" / "dolly15k.jsonl.gz").load(real_data)
    assert (len(articles.people), len(news), len(news.classes)) == (106, 7600, 4)
    assert {text.kind for text in dolly.features} == {"pair"}
