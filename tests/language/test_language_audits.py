import copy
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_typed, kinds, message, names, outcome
from helpers import mia as command
from tiny_language import CHAT, found, network, pretrained, saved, sentences, tokenizer, tuned

import mia
from mia.adapters.hugging_face import Companions
from mia.adapters.hugging_face.opening import language_model
from mia.attacks.gradient import evidence
from mia.attacks.gradient.layers import blocks_of
from mia.audits.language.settling import settled
from mia.data.modalities.texts import Text, Texts
from mia.data.records import Records
from mia.errors import InputError
from mia.report.results import Results
from mia.training.language.changes import changes_of
from mia.training.language.model import LanguageModel
from mia.training.language.wording import Wording

TEXTS = sentences(500)
MEMBERS, OTHERS = TEXTS[:250], TEXTS[250:]
FEW = MEMBERS[:30], OTHERS[:30]


@pytest.fixture(scope="module")
def model():
    return tuned(pretrained(), MEMBERS)


@pytest.fixture(scope="module")
def adapter():
    return tuned(pretrained("llama"), MEMBERS, lora={}, rate=2e-3)


def audit(model, members=MEMBERS, others=OTHERS, **options):
    base = None if hasattr(model, "disable_adapter") else pretrained()
    usual = {"base": base, "tokenizer": tokenizer(), "fpr": 0.05}
    return mia.audit(model, members, others, **usual | options)


def scores(results):
    return results.scores["score"].to_numpy()


@pytest.mark.slow
def test_an_audit_reports_both_attackers_and_leaves_the_model_as_it_was(model, tmp_path):
    model = copy.deepcopy(model).train()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    results = audit(model, max_tpr=0.2)
    summary, tpr = results.summary, found(results)
    assert list(tpr) == ["loss", "surrogate", "gradient"]
    assert tpr["gradient"] > 0.9 > tpr["surrogate"] > 2 * tpr["loss"]
    assert (summary["headline"]["attack"], summary["by_queries"]["attack"]) == (
        "gradient",
        "surrogate",
    )
    assert "One who can only query finds" in summary["verdict"]["message"]
    assert summary["attacker"]["full_strength"]
    assert summary["gate"]["outcome"] == "exceeded"
    assert_typed(results)
    assert model.training
    assert all(w.requires_grad and w.grad is None for w in model.parameters())
    assert all(map(torch.equal, before.values(), model.state_dict().values()))
    assert torch.equal(state, torch.get_rng_state())
    results.save(tmp_path)
    assert (
        Results.load(tmp_path).to_private_html().count("<mark>")
        == results.to_private_html().count("<mark>")
        > 0
    )
    assert "<mark>" not in results.to_html()
    assert not any(text in (tmp_path / "results.json").read_text() for text in TEXTS)


@pytest.mark.slow
def test_an_adapter_that_hides_from_queries_passes_only_as_an_api(adapter):
    handed_out, served = (audit(adapter, max_tpr=0.45, release=r) for r in ("weights", "api"))
    assert handed_out.summary["gate"]["outcome"] == "exceeded"
    assert names(served) == ["loss", "surrogate"]
    assert served.summary["gate"]["outcome"] == "passed"
    assert "the release is an API" in served.summary["gate"]["message"]
    assert found(served)["surrogate"] == found(handed_out)["surrogate"]
    chosen = audit(adapter, max_tpr=0.45, attacks=["surrogate"]).summary["gate"]
    assert chosen["outcome"] == "undecided"
    assert "`gradient`" in chosen["message"]


def test_a_merged_adapter_is_read_as_an_adapter_even_in_half_precision(model, adapter):
    def widths(tuned, base):
        with LanguageModel(tuned, base, tokenizer(), Wording()).opened() as opened:
            return {block.change.shape[1] for block in blocks_of(opened, torch.device("cpu"))}

    merged = copy.deepcopy(adapter).merge_and_unload().half().float()
    assert widths(merged, pretrained("llama")) == widths(adapter, None) == {8}
    assert not changes_of(merged, pretrained("llama")).matrices
    assert widths(model, pretrained()) == {48, 192}


@pytest.mark.slow
def test_reading_the_records_in_groups_loses_nothing(model, monkeypatch):
    records = Records.from_labels(Texts.of(TEXTS[::2]), TEXTS[::2], "next_token")

    def columns():
        opened = LanguageModel(model, pretrained(), tokenizer(), Wording()).opened()
        with torch.inference_mode(), opened as network:
            return evidence.evidence_of(network, records)

    together = columns()
    monkeypatch.setattr(evidence, "_GROUP", 40)
    for whole, grouped in zip(together.T, columns().T, strict=True):
        assert np.corrcoef(whole, grouped)[0, 1] > 0.995
    monkeypatch.setattr(evidence, "_SHARD", 125)
    np.testing.assert_allclose(columns()[:, 1:], together[:, 1:], atol=0.01)


@pytest.mark.slow
def test_a_model_tuned_on_other_text_raises_no_alarm(model):
    texts = sentences(500, seed=5)
    results = audit(model, texts[:250], texts[250:])
    assert outcome(results) == "none_found"
    assert all(abs(row["auc"] - 0.5) < 0.08 for row in results.summary["attacks"])


@pytest.mark.slow
def test_less_than_the_base_and_the_weights_passes_nothing(model):
    def lacks(**options):
        summary = audit(model, *FEW, **options).summary
        return [lack["kind"] for lack in summary["attacker"]["lacks"]]

    assert lacks(base=None) == lacks(base=None, release="api") == ["no_base"]
    assert lacks(base=network("llama")) == ["no_weights"]
    assert lacks(base=network("llama"), release="api") == []


def test_an_adapter_is_compared_with_its_true_base(adapter):
    import peft

    def opened(model, base):
        return language_model(model, Companions(tokenizer(), base), Wording())

    base = pretrained("llama")
    assert opened(adapter, base).base is opened(adapter, adapter.get_base_model()).base is None
    earlier = network("llama")  # the adapter lies on a model that was itself tuned from this one
    assert opened(adapter, earlier).base is earlier
    config = peft.LoraConfig(init_lora_weights="pissa")
    pissa = peft.get_peft_model(copy.deepcopy(base), config)
    assert not opened(pissa, None).has_base
    assert opened(pissa, base).base is base


@pytest.mark.slow
def test_every_form_of_model_and_records_gives_the_same_scores(adapter, tmp_path):
    import datasets
    import transformers

    base, folder = saved(tmp_path / "base", pretrained("llama")), tmp_path / "adapter"
    own = copy.deepcopy(adapter)
    own.peft_config["default"].base_model_name_or_path = str(base)
    own.save_pretrained(folder)
    options = {"attacks": ["reference"], "fpr": 0.2}
    wanted = scores(audit(adapter, *FEW, **options))
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for given in (
        folder,
        str(folder),
        loaded,
        transformers.pipeline("text-generation", loaded, tokenizer=tokenizer()),
    ):
        np.testing.assert_allclose(scores(mia.audit(given, *FEW, **options)), wanted, atol=1e-6)

    def file(suffix, write):
        def form(texts):
            write(pd.DataFrame({"Text": texts}), path := tmp_path / f"{texts[0]}{suffix}")
            return path

        return form

    forms = [
        pd.Series,
        np.array,
        iter,
        lambda texts: datasets.Dataset.from_dict({"text": texts, "n": range(30)}),
        lambda texts: [{"note": text, "n": 1} for text in texts],
        file(".jsonl", lambda table, path: table.to_json(path, orient="records", lines=True)),
        file(".json", lambda table, path: table["Text"].to_json(path, orient="records")),
        file(".csv", lambda table, path: table.to_csv(path, index=False)),
        file(".parquet", lambda table, path: table.to_parquet(path)),
        file(".txt", lambda table, path: path.write_text("\r\n".join(table["Text"]) + "\n")),
    ]
    for form in forms:
        np.testing.assert_array_equal(scores(audit(adapter, *map(form, FEW), **options)), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("on_prompts", [False, True])
def test_the_template_and_the_trained_tokens_are_found(on_prompts):
    pairs = list(zip(sentences(200, 1, length=(3, 5)), sentences(200, 2), strict=True))
    as_trained = [(f"<s>user\n{ask}</s><s>assistant\n", f"{answer}</s>") for ask, answer in pairs]
    model = tuned(pretrained(), as_trained[:100], epochs=8, rate=3e-3, on_prompts=on_prompts)
    chats = [[{"from": "human", "value": p}, {"from": "gpt", "value": a}] for p, a in pairs]
    first, second = (
        audit(model, each[:100], each[100:], tokenizer=tokenizer(CHAT), attacks=["reference"])
        for each in ([{"Question": p, "Answer": a} for p, a in pairs], chats)
    )
    wording = first.summary["config"]["wording"]
    assert (wording["template"], wording["loss_on"]) == ("chat", "all" if on_prompts else "answers")
    np.testing.assert_allclose(scores(first), scores(second), atol=1e-6)


def test_pairs_that_bring_their_own_separator_get_no_other(model):
    pairs = [(f"{text}\n", text) for text in FEW[0]]
    own = LanguageModel(model, pretrained(), tokenizer(), Wording())
    sample = Records.from_labels(Texts.of(Text.pair(*each) for each in pairs), pairs, "next_token")
    assert settled(own, sample).wording.template == "{prompt}{answer}"


@pytest.mark.slow
def test_odd_texts_are_audited_and_shown_as_text(tmp_path):
    odd = ["<script>alert(1)</script> & co", "日本語のテキストです", "مرحبا بالعالم", "a\ud800 b"]
    members = ["", "  ", None, "a", *odd, *FEW[0][:10]]
    model = tuned(pretrained(), odd[:3] + FEW[0][:10], epochs=12)
    results = audit(model, members, [*FEW[1], "b", ""], fpr=0.2)
    assert message(results, "empty_texts").startswith("4 records")
    assert results.summary["records"]["member"] == 15
    assert results.scores["record"].min() == 3
    page = results.to_private_html()
    assert "<script" not in page
    assert "<mark>" in page
    shown = re.sub("</?mark>", "", page)
    assert all(text in shown for text in ("&lt;script&gt;alert(1)", *odd[1:3]))
    assert not any(text in shown for text in FEW[1])


def test_what_cannot_be_right_is_refused(model, adapter, tmp_path):
    def refusal(given=model, records=FEW, **options):
        with pytest.raises(InputError) as caught:
            audit(given, *records, **options)
        return str(caught.value)

    assert "does not match" in refusal(network(vocab_size=300))
    assert "does not match" in refusal(network(vocab_size=2000), base=None)
    assert "exactly as its base" in refusal(base=model)
    assert "No tokenizer" in refusal(tokenizer=None)
    assert "no causal language model" in refusal(network("bert"))
    assert "no chat template" in refusal(
        records=([[{"role": "assistant", "content": "a"}]] * 30,) * 2
    )
    assert "Record 2 of members is no text" in refusal(records=(["a", 1], FEW[1]))
    assert "is tokenised" in refusal(records=([{"input_ids": [1, 2]}] * 30,) * 2)
    assert "the release is an API" in refusal(attacks=["gradient"], release="api")
    assert "base=" in refusal(attacks=["ez"], base=None)
    assert "a classifier" in refusal(attacks=["correctness"])
    assert "template=Q is not possible" in refusal(template="Q")
    assert "Cannot load the model" in refusal(tmp_path)
    assert "go with a model of transformers" in refusal(len)


def test_a_models_own_code_runs_only_on_request(model, tmp_path):
    folder = saved(tmp_path / "model", model)
    config = json.loads((folder / "config.json").read_text())
    own = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": own}))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="run_code=True"):
        audit(folder, *FEW)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_doubtful_inputs_get_no_verdict(model):
    dated = [f"{text} {year}" for year, side in ((2019, MEMBERS), (2024, OTHERS)) for text in side]
    dated[::2] = TEXTS[::2]
    shifted = audit(model, dated[:250], dated[250:], attacks=["loss"])
    assert outcome(shifted) == "untrusted"
    assert "their words" in message(shifted, "shift")
    swapped = audit(pretrained(), *FEW, base=model, attacks=["loss"])
    assert outcome(swapped) == "untrusted"
    assert "misread" in kinds(swapped)


@pytest.mark.slow
def test_a_documents_chunks_count_once(model):
    sides = [
        pd.DataFrame({"text": TEXTS, "document": np.arange(500) // 2})[rows]
        for rows in (slice(250), slice(250, None))
    ]
    results = audit(model, *sides, person="document", release="api")
    assert results.summary["people"]["member"] == 125
    assert found(results)["surrogate"] > 0.5
    assert results.scores["marked_text"].notna().sum() == 20


@pytest.mark.slow
def test_infer_answers_for_each_record_and_for_the_collection(model):
    options = {"base": pretrained(), "tokenizer": tokenizer(), "fpr": 0.05}
    table = mia.infer(model, ["", *MEMBERS[:60]], OTHERS, **options)
    assert table["record"].tolist() == list(range(61))
    assert not table["member"][0]
    assert table["member"].mean() > 0.6
    assert table.attrs["collection_p_value"] < 1e-6
    unseen = mia.infer(model, sentences(60, seed=7), OTHERS, release="api", **options)
    assert unseen.attrs["collection_p_value"] > 0.05


@pytest.mark.slow
def test_shadows_come_from_a_train_function(model):
    sizes = []

    def train(texts):
        sizes.append(len(texts))
        return tuned(pretrained(), texts)

    attacks = ["loss", "lira", "rmia", "base", "learned"]
    tpr = found(audit(model, train=train, n_shadows=4, attacks=attacks))
    assert sizes == [250] * 4
    assert min(tpr[name] for name in attacks[1:]) > 3 * tpr["loss"]


@pytest.mark.slow
def test_a_language_model_is_hardened_through_its_train_function(model):
    def train(texts, rate):
        assert texts == MEMBERS
        return tuned(pretrained(), texts, epochs=1, rate=rate)

    options = {"base": pretrained(), "tokenizer": tokenizer(), "fpr": 0.1, "max_tpr": 0.5}
    space = {"space": {"rate": [3e-2, 1e-5]}, "n_trials": 2, "release": "api"}
    hardened = mia.harden(model, MEMBERS, OTHERS, train=train, **options, **space)
    assert hardened.passed
    assert hardened.results.summary["records"]["nonmember"] == 162
    assert (hardened.trials["utility"] < 0).all()


def answers_of(model, texts):
    """As a completions API echoes a prompt."""
    own = tokenizer()
    for text in texts:
        ids = torch.tensor(own(text).input_ids)
        log_p = model(ids[None]).logits[0, :-1].log_softmax(1).gather(1, ids[1:, None])[:, 0]
        yield {"tokens": list(map(own.decode, ids)), "token_logprobs": [None, *log_p.tolist()]}


@pytest.mark.slow
def test_saved_log_probabilities_score_as_the_model_does(model, tmp_path):
    own, base = (list(answers_of(each, [*FEW[0], *FEW[1]])) for each in (model, pretrained()))
    options = {"attacks": ["zlib", "min_k", "wbc"], "fpr": 0.2}
    wanted = scores(audit(model, *FEW, **options))

    def as_chat(answer):
        pairs = zip(*answer.values(), strict=True)
        return {"content": [{"token": token, "logprob": log_p} for token, log_p in pairs]}

    for form in (
        lambda a: {"choices": [{"logprobs": a}]},
        lambda a: {"logprobs": as_chat(a)},
        dict,
    ):
        rows = [
            form(a) | {"base_logprobs": b["token_logprobs"]} for a, b in zip(own, base, strict=True)
        ]
        np.testing.assert_allclose(
            scores(mia.audit(None, rows[:30], rows[30:], **options)), wanted, atol=1e-5
        )
    pd.DataFrame(rows).assign(member=np.arange(60) < 30).to_json(
        tmp_path / "a.jsonl", orient="records", lines=True
    )
    ran = command("audit", tmp_path / "a.jsonl", "--logprobs", "token_logprobs", "--release", "api",
                  "--fpr", 0.2, "--max-tpr", 0.99, "--out", tmp_path / "out")  # fmt: skip
    assert ran.exit_code == 1, ran.output
    results = Results.load(tmp_path / "out")
    assert names(results) == ["loss", "surrogate"]
    assert [lack["kind"] for lack in results.summary["attacker"]["lacks"]] == ["saved_tokens"]
    bare = [answer["token_logprobs"] for answer in own]
    assert names(mia.audit(None, bare[:30], bare[30:], task="next_token")) == ["loss"]
    with pytest.raises(InputError, match="at most 0"):
        mia.audit(None, [[1.5]] * 30, bare[30:], task="next_token")


@pytest.mark.slow
def test_the_commands_take_folders_and_files(model, tmp_path):
    folders = saved(tmp_path / "tuned", model), saved(tmp_path / "base", pretrained())
    table = pd.DataFrame({"note": [*FEW[0], *FEW[1]], "Member": ["yes"] * 30 + ["no"] * 30})
    table.to_csv(tmp_path / "all.csv", sep=";", index=False)
    for name, texts in zip(("in", "out"), FEW, strict=True):
        (tmp_path / f"{name}.jsonl").write_text("\n\n".join(json.dumps({"text": t}) for t in texts))
    options = "--model", folders[0], "--base", folders[1], "--fpr", 0.2, "--out", tmp_path / "o"
    ran = command("audit", tmp_path / "all.csv", *options, "--max-tpr", 0.25)
    assert ran.exit_code == 1, ran.output
    np.testing.assert_allclose(
        scores(Results.load(tmp_path / "o")), scores(audit(model, *FEW)), atol=1e-4
    )
    ran = command("infer", tmp_path / "in.jsonl", "--nonmembers", tmp_path / "out.jsonl", *options)
    assert "there is evidence that these records were trained on" in ran.output
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{"text": a}')
    ran = command("infer", tmp_path / "in.jsonl", "--nonmembers", tmp_path / "out.jsonl", *options)
    assert (ran.exit_code, "Line 2 of" in ran.output) == (2, True)


def test_a_base_that_has_seen_the_members_is_no_base():
    members, others = sentences(100), sentences(100, 1)
    late = tuned(start := network(), members, rate=3e-3)
    options = {"attacks": "loss", "tokenizer": tokenizer()}
    for base in late, start:
        results = mia.audit(tuned(late, members), members, others, base=base, **options)
        assert ("no_base" in kinds(results)) == (base is late)
