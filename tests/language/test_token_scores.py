"""Token log-probabilities and the published scores, against transformers and plain loops."""

import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tiny_language import CHAT, network, pretrained, sentences, tokenizer, tuned

import mia
from mia.attacks.ez import ErrorZone
from mia.data.modalities.texts import Text, Texts, Turn
from mia.data.records import Records
from mia.training.language import batches
from mia.training.language import network as networks
from mia.training.language.model import LanguageModel
from mia.training.language.wording import Encoded, Wording, encoded

ODD = ["日本語のテキスト", "مرحبا بالعالم", "emoji 🙂 and é", "<b>bold</b> {prompt}", "ba"]


def records(texts):
    return Records.from_labels(Texts.of(texts), texts, "next_token")


def tokens(model, texts, base=None, **wording):
    return LanguageModel(model, base, tokenizer(), Wording(**wording)).tokens(records(texts), True)


@torch.no_grad()
def plain_pass(model, ids):
    return model(torch.tensor([ids])).logits[0, :-1].double().log_softmax(1).numpy()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {}),
        ("llama", {}),
        ("gemma2", {"final_logit_softcapping": 0.3}),
        ("granite", {"logits_scaling": 0.2}),
        ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32}),
    ],
)
def test_log_probabilities_give_the_librarys_own_loss(kind, options):
    model, texts = network(kind, **options), sentences(5) + ODD[:4]
    found = tokens(model, texts)
    for text, mean in zip(texts, found.mean(found["log_p"]), strict=True):
        ids = torch.tensor([tokenizer()(text).input_ids])
        assert -mean == pytest.approx(model(ids, labels=ids).loss.item(), abs=1e-5)


@pytest.mark.parametrize("kind", ["PromptTuningConfig", "PrefixTuningConfig"])
def test_a_soft_prompt_does_not_shift_the_tokens(kind):
    import peft

    config = getattr(peft, kind)(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model, [text] = peft.get_peft_model(network("llama"), config).eval(), sentences(1)
    ids, found = tokenizer()(text).input_ids, tokens(model, [text])
    for column, asked in (("log_p", model), ("base_log_p", network("llama"))):
        wanted = plain_pass(asked, ids)[1 - len(ids) :][range(len(ids) - 1), ids[1:]]
        np.testing.assert_allclose(found[column], wanted, atol=1e-5)


def published(text, model, base):
    ids = tokenizer()(text).input_ids
    own, before = plain_pass(model, ids), plain_pass(base, ids)
    at = np.arange(len(ids) - 1), ids[1:]
    log_p, gain, lowest = own[at], own[at] - before[at], max(int(0.2 * (len(ids) - 1)), 1)
    mean = (np.exp(own) * own).sum(1)
    spread = np.sqrt((np.exp(own) * own**2).sum(1) - mean**2)
    wrong = gain[own.argmax(1) != ids[1:]]
    widths = [min(width, len(gain)) for width in (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)]
    return {
        "loss": log_p.mean(),
        "zlib": log_p.mean() / len(zlib.compress(text.encode())),
        "reference": gain.mean(),
        "min_k": np.sort(log_p)[:lowest].mean(),
        "min_k_pp": np.sort((log_p - mean) / spread)[:lowest].mean(),
        "ez": wrong[wrong > 0].sum() / -wrong[wrong < 0].sum() if (wrong < 0).any() else np.inf,
        "wbc": np.mean([(np.convolve(gain, np.ones(w), "valid") > 0).mean() for w in widths]),
        "info_rmia": np.mean(gain + stats.entropy(np.exp(before), np.exp(own), axis=1)),
    }


@pytest.mark.slow
def test_the_published_scores_follow_their_formulas_from_one_pass(monkeypatch):
    texts, base = sentences(40, length=(3, 50)), pretrained()
    model, read, rows = tuned(base, texts[:20], epochs=8), LanguageModel.tokens, []
    monkeypatch.setattr(
        LanguageModel, "tokens", lambda *a, **k: rows.append(len(a[1])) or read(*a, **k)
    )
    expected = [published(text, model, base) for text in texts]
    attacks = [*expected[0], ErrorZone(undefined="zero")]
    scores = mia.audit(
        model, texts[:20], texts[20:], base=base, tokenizer=tokenizer(), attacks=attacks
    ).scores
    assert len(rows) == 2  # the trial, and the pass
    for name in expected[0]:
        wanted = np.array([each[name] for each in expected])
        own = scores[scores["attack"] == name]["score"].to_numpy()
        finite = np.isfinite(wanted)
        np.testing.assert_allclose(own[finite], wanted[finite], rtol=2e-3, atol=1e-5, err_msg=name)
        assert (own[~finite] > own[finite].max()).all()
    undefined = [np.isinf(each["ez"]) for each in expected]
    assert any(undefined)
    assert (scores[scores["attack"] == "ez#9"]["score"][undefined] == 0).all()


def test_padding_order_and_batch_size_change_no_score(monkeypatch):
    texts, model, base = sentences(30, length=(1, 40)) + ODD, pretrained(), network()
    together = tokens(model, texts, base)
    backwards = tokens(model, texts[::-1], base).take(np.arange(len(texts))[::-1])
    np.testing.assert_array_equal(backwards.values, together.values)
    monkeypatch.setattr(batches, "_TOKENS", 1)
    monkeypatch.setitem(networks._LOGITS_AT_ONCE, "cpu", 1)
    np.testing.assert_allclose(tokens(model, texts, base).values, together.values, atol=2e-5)


def test_a_long_text_goes_through_in_windows_that_overlap_by_half():
    [text], model = sentences(1, length=(200, 201)), pretrained()
    ids, found = tokenizer()(text).input_ids, tokens(model, [text])
    assert found["token"].tolist() == ids[1:]
    for place in (1, 95, 96, 143, 144, len(ids) - 1):
        start = max(place // 48 - 1, 0) * 48
        wanted = plain_pass(model, ids[start : place + 1])[-1, ids[place]]
        assert found["log_p"][place - 1] == pytest.approx(wanted, abs=1e-5)
    assert tokens(model, [text], max_tokens=10).lengths.tolist() == [9]


@given(
    st.lists(st.lists(st.booleans(), min_size=1, max_size=30), min_size=1, max_size=5),
    st.integers(2, 12),
)
def test_windows_score_each_token_once(masks, size):
    texts = [Encoded(np.arange(len(m) + 1), np.array([False, *m]), "", None) for m in masks]
    wanted = np.concatenate([each.ids[each.scored] for each in texts])
    seen = np.full(len(wanted), -1)
    for batch in batches.batches_of(texts, size, torch.device("cpu")):
        assert batch.inputs.shape[1] < size
        assert (seen[batch.rows] == -1).all()
        seen[batch.rows] = batch.targets
        assert (batch.inputs[batch.scored] + 1 == batch.targets).all()
    np.testing.assert_array_equal(seen, wanted)


def scored(text, chat=CHAT, **wording):
    [own] = encoded(Texts.of([text]), tokenizer(chat), Wording(**wording))
    return tokenizer().decode(own.ids), tokenizer().decode(own.ids[own.scored])


def test_only_the_answers_are_scored():
    turns = [
        ("system", "a"),
        ("user", "user"),
        ("assistant", "user"),
        ("user", "ba"),
        ("assistant", "a"),
    ]
    chat, pair = Text("chat", tuple(Turn(*turn) for turn in turns)), Text.pair("who {answer}", "me")
    whole, answers = scored(chat)
    assert whole == tokenizer(CHAT).apply_chat_template(
        [t._asdict() for t in chat.turns], tokenize=False
    )
    assert answers == "user</s>a</s>"
    assert scored(chat, loss_on="all")[1] == whole.removeprefix("<s>")
    assert scored(pair) == ("<s>user\nwho {answer}</s><s>assistant\nme</s>", "me</s>")
    assert scored(pair, None) == ("who {answer}\nme", "me")
    assert scored(pair, template="Q: {prompt}\n{answer}.") == ("Q: who {answer}\nme.", "me.")


def test_a_template_that_rewrites_earlier_turns_still_shows_the_answers():
    thinking = CHAT.replace("{{ m.content }}", "{% if loop.last %}(hm){% endif %}{{ m.content }}")
    turns = [("user", "ka"), ("assistant", "lo"), ("user", "ki"), ("assistant", "mu")]
    assert scored(Text("chat", tuple(Turn(*turn) for turn in turns)), thinking)[1] == "lomu"


@given(st.text(min_size=1, max_size=12))
def test_any_text_has_a_scored_token(text):
    [own] = encoded(Texts.of([text]), tokenizer(), Wording())
    assert own.scored.any()
    assert not own.scored[0]
    assert tokenizer().decode(own.ids).endswith(text)
    assert own.ends[-1] == len(text)


def test_tokens_that_were_added_for_the_tuning_are_unknown_to_the_base():
    own, base, model = tokenizer(), pretrained(), network()
    own.add_tokens(["<new>"])
    model.resize_token_embeddings(704, mean_resizing=False)
    lm = LanguageModel(model, base, own, Wording())
    found = lm.tokens(records(["bako <new> bako"]), True)
    assert (found.gain == 0).tolist() == (found["token"] == 700).tolist()
    assert lm.changes.matrices["transformer.wte.weight"]().shape == (704, 48)
