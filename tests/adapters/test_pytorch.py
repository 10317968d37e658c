"""A user's torch module is asked as its owner asks it, or the input is refused."""

import random
import threading
from collections import UserDict
from types import SimpleNamespace

import numpy as np
import pytest
import pytorch_lightning
import torch
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset, default_collate

import mia
from mia.adapters.predictions import predictions_of
from mia.adapters.pytorch import loaders
from mia.adapters.pytorch.loaders import read
from mia.adapters.pytorch.modules import predictor, scores_in
from mia.adapters.querying import ask
from mia.errors import InputError
from mia.models.vision.zoo import read_weights
from mia.runtime.devices import seeded

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

N = 80
ROWS = np.arange(N)


class Text(nn.Module):
    """Padding changes its answers unless it is masked. The mask is not the second parameter."""

    def __init__(self, padding_idx=None, **config):
        super().__init__()
        self.config = SimpleNamespace(**config)
        self.table = nn.Embedding(50, 3, padding_idx)

    def forward(self, input_ids, past=None, attention_mask=None):
        assert past is None
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return SimpleNamespace(logits=((self.table(input_ids) + 1) * mask[..., None]).sum(1))


def network():
    with seeded(0):
        return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))


def around(inner, forward):
    return type("Around", (nn.Sequential,), {"forward": forward})(inner)


def padded(sequences, value=1, side="right"):
    return pad_sequence(list(sequences), True, value, side)


with seeded(1):
    X, Y = torch.randn(N, 6), torch.randint(3, (N,))
    # The non-members are longer, so each side is padded to another width.
    TOKENS = [torch.randint(2, 50, (2 + row % (4 if row < 40 else 7),)) for row in range(N)]
    TEXT = Text(pad_token_id=1)
NET = network().eval()
IDS = padded(TOKENS)
MASK = (IDS != 1).long()
LOGITS = NET(X).detach()
TEXT_LOGITS = torch.cat([TEXT(tokens[None]).logits for tokens in TOKENS]).detach()
PAIRS, SENTENCES = list(zip(X, Y, strict=True)), list(zip(TOKENS, Y, strict=True))


def joined(members, others):
    (first, first_labels), (second, second_labels) = read(members, "a"), read(others, "b")
    assert [*first_labels.values, *second_labels.values] == Y.tolist()
    return first.joined(second, "records")


def assert_answers(model, inputs, expected):
    np.testing.assert_allclose(predictions_of(model, inputs, "logits").outputs, expected, atol=1e-5)


def sides(make):
    return joined(make(slice(40)), make(slice(40, None)))


def test_each_side_is_collated_by_its_own_function():
    def loader(rows, scale):
        def collate(items):
            inputs, labels = default_collate(items)
            return inputs / scale, labels

        return DataLoader(TensorDataset(X[rows] * scale, Y[rows]), 7, True, collate_fn=collate)

    assert_answers(NET, joined(loader(slice(40), 2), loader(slice(40, None), 256)), LOGITS)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: PAIRS[rows],
        lambda rows: (list(X[rows]), Y[rows].tolist()),
        lambda rows: TensorDataset(X[rows], Y[rows], torch.arange(N)[rows]),
        lambda rows: [(x.double().numpy(), int(y), "file.png") for x, y in PAIRS[rows]],
        lambda rows: [{"input": x, "label": y, "note": "text"} for x, y in PAIRS[rows]],
        lambda rows: {"image": X[rows], "target": Y[rows], "idx": torch.arange(N)[rows]},
        lambda rows: DataLoader(PAIRS[rows], batch_size=None),
        lambda rows: DataLoader([*zip(X[rows].split(9), Y[rows].split(9), strict=True)], None),
        lambda rows: DataLoader(
            TensorDataset(X, Y), None, sampler=data.BatchSampler(range(N)[rows], 9, True)
        ),
    ],
)
def test_each_form_of_records_gives_the_same_answers_and_features(make):
    inputs = sides(make)
    assert_answers(NET, inputs, LOGITS)
    np.testing.assert_array_equal(inputs.features(), X)


class Oversampler(data.RandomSampler):
    def __iter__(self):
        return iter(torch.randint(30, (N,), generator=self.generator).tolist())


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"batch_size": 7, "shuffle": True, "drop_last": True}, ROWS),
        ({"sampler": data.RandomSampler(PAIRS, True, 10)}, ROWS),
        ({"sampler": data.WeightedRandomSampler(ROWS + 1, N)}, ROWS),
        ({"sampler": data.WeightedRandomSampler(ROWS % 2, N)}, ROWS[1::2]),
        ({"sampler": data.SubsetRandomSampler([9, 3, 70]), "batch_size": 2}, [9, 3, 70]),
        ({"sampler": data.DistributedSampler(PAIRS, 2, 1, shuffle=False)}, ROWS[1::2]),
        ({"sampler": Oversampler(PAIRS)}, ROWS[:30]),
        ({"sampler": [5, 4] * 40}, [5, 4]),
        ({"batch_sampler": [[8, 2], [], [5]]}, [8, 2, 5]),
    ],
)
def test_the_sampler_decides_the_records(options, rows):
    inputs, labels = read(DataLoader(PAIRS, **options), "members")
    np.testing.assert_array_equal(inputs.values, X[rows])
    np.testing.assert_array_equal(labels.values, Y[rows])


class Noisy(data.Dataset):
    def __init__(self, draw, chance):
        self.draw, self.chance = draw, chance

    def __len__(self):
        return 400

    def __getitem__(self, row):
        return X[row % N] + float(self.draw() < self.chance), 0


@pytest.mark.parametrize(
    "draw",
    [random.random, np.random.rand, lambda: torch.rand(()), np.random.default_rng(0).random],
)
def test_rare_augmentation_is_refused(draw):
    with pytest.raises(InputError, match="evaluation transform"):
        read(Noisy(draw, 0.01), "members")
    noisy = Noisy(draw, 0.05)
    loader = DataLoader(
        range(400), collate_fn=lambda rows: default_collate([noisy[r] for r in rows])
    )
    with pytest.raises(InputError, match="evaluation transform"):
        read(loader, "members")


def test_no_random_generator_of_the_user_moves():
    own = torch.Generator()

    def states():
        numpy = np.random.get_state()  # noqa: NPY002
        tensors = torch.get_rng_state(), own.get_state()
        return random.getstate(), numpy[1].tolist(), numpy[2], [each.tolist() for each in tensors]

    before = states()
    dataset = Noisy(lambda: random.random() + np.random.rand() + torch.rand(()), 0)  # noqa: NPY002
    inputs, _ = read(DataLoader(dataset, sampler=Oversampler(dataset, generator=own)), "members")
    predictions_of(around(NET, lambda self, x: self[0](x) + torch.randn(3)), inputs)
    assert (len(inputs), states()) == (30, before)


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(loaders, "MAX_BYTES", X.nbytes)
    assert len(read(DataLoader(PAIRS, sampler=range(40)), "members")[0]) == 40
    with pytest.raises(InputError, match="random Subset"):
        read(PAIRS, "members")


def pads(side="right", value=1):
    def collate(items):
        tokens, labels = zip(*items, strict=True)
        return padded(tokens, value, side), torch.tensor(labels)

    return collate


def tokenised(rows, side="right"):
    ids = padded(TOKENS[rows], side=side)
    return UserDict(input_ids=ids, attention_mask=(ids != 1).long())


def pads_to_dict(items):
    labels = [item.pop("label") for item in items]
    ids = padded(torch.tensor(item["ids"]) for item in items)
    return {"input_ids": ids, "attention_mask": ids != 1, "labels": torch.tensor(labels).squeeze()}


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: (IDS[rows], Y[rows]),
        lambda rows: (tokenised(rows), Y[rows]),
        lambda rows: (tokenised(rows, "left"), Y[rows]),
        lambda rows: ((IDS[rows], MASK[rows]), Y[rows]),
        lambda rows: TensorDataset(*tokenised(rows).values(), Y[rows]),
        lambda rows: TensorDataset(IDS[rows], Y[rows], MASK[rows]),
        lambda rows: DataLoader(SENTENCES[rows], 8, collate_fn=pads()),
        lambda rows: DataLoader(SENTENCES[rows], 8, collate_fn=pads("left")),
        lambda rows: DataLoader(
            [{"ids": x.tolist(), "label": y} for x, y in SENTENCES[rows]], collate_fn=pads_to_dict
        ),
    ],
)
def test_padded_tokens_are_masked(make):
    inputs = sides(make)
    assert_answers(TEXT, inputs, TEXT_LOGITS)
    ids = inputs.features()[:, :8]
    assert np.array_equal(ids, IDS) or np.array_equal(ids, padded(TOKENS, side="left"))


@pytest.mark.parametrize("side", ["left", "right"])
def test_any_rows_are_padded_as_the_loader_pads_them(side):
    inputs = sides(lambda rows: DataLoader(SENTENCES[rows], 8, collate_fn=pads(side)))
    for rows in ([0, 1], [48, 2, 43], [5]):
        assert torch.equal(inputs.batch(np.array(rows)), padded([TOKENS[r] for r in rows], 1, side))
    unmasked = around(TEXT, lambda self, ids: self[0](ids))
    batches = DataLoader(SENTENCES, 8, collate_fn=pads(side))
    assert_answers(unmasked, inputs, torch.cat([unmasked(x).logits for x, _ in batches]).detach())


def test_lengths_are_inputs_and_not_labels():
    def forward(self, ids, lengths):
        return self[0](ids, None, torch.arange(ids.shape[1]) < lengths[:, None])

    def collate(items):
        ids, labels = pads(value=0)(items)
        return ids, ids.count_nonzero(dim=1), labels

    for make in (
        lambda rows: DataLoader(SENTENCES[rows], 8, collate_fn=collate),
        lambda rows: TensorDataset(*(part[rows] for part in collate(SENTENCES))),
    ):
        assert_answers(around(TEXT, forward), sides(make), TEXT_LOGITS)


def test_a_mask_is_derived_through_wrappers_and_from_the_embedding():
    handing_on = around(TEXT, lambda self, ids, **more: self[0](ids, **more))
    for model in (nn.DataParallel(TEXT), handing_on):
        np.testing.assert_allclose(predictor(model)(IDS), TEXT_LOGITS, atol=1e-5)
    model = Text(padding_idx=1)
    np.testing.assert_array_equal(predictor(model)(IDS), model(IDS, None, MASK).logits.detach())


@pytest.mark.parametrize(
    ("model", "batch"),
    [
        (Text(), IDS),
        (Text(pad_token_id=0), IDS),
        (Text(pad_token_id=1, eos_token_id=[7, 1]), IDS),
        (Text(pad_token_id=1), IDS.roll(1, 1)),
        (around(TEXT, lambda self, ids, mask=None: self[0](ids, None, mask)), IDS),
        (around(TEXT, lambda self, input_ids, mask=None: 0), dict(tokenised(slice(N)))),
        (TEXT, (IDS, MASK, 0 * MASK)),
    ],
)
def test_an_uncertain_mask_is_refused(model, batch):
    with pytest.raises(InputError, match="mask"):
        predictor(model)(batch)


def collated(collate):
    return DataLoader(SENTENCES, collate_fn=collate)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (collated(lambda items: pads()(sorted(items, key=lambda x: len(x[0])))), "not sort"),
        (collated(lambda items: (pads()(items)[0].T, pads()(items)[1])), "batch_first"),
        (collated(lambda items: [pads()(items)[0]] * 2), "language model"),
        (SENTENCES, "collate_fn that pads"),
        ([], "empty"),
        ([("text", 1)] * 3, "must be a tensor"),
        ({"x": X, "label": Y, "target": Y}, "both 'label' and 'target'"),
        ((IDS, MASK, Y), "3 parts"),
        (DataLoader(X, None), "record or a batch"),
        (data.ChainDataset([]), "stream"),
        (type("Own", (DataLoader,), {"__iter__": lambda self: iter([])})(PAIRS), "plain Data"),
    ],
)
def test_records_that_cannot_be_read_with_certainty(source, message):
    with pytest.raises(InputError, match=message):
        read(source, "members")


@pytest.mark.parametrize(
    ("members", "others"),
    [
        (IDS[:, :5], IDS),
        (X, X.long()),
        ({"a": X}, {"b": X}),
        (collated(pads()), collated(pads(value=0))),
    ],
)
def test_sides_that_do_not_match(members, others):
    with pytest.raises(InputError, match="do not match"):
        read(members, "a")[0].joined(read(others, "b")[0], "records")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half])
def test_low_precision(dtype):
    model, low = network().eval().to(dtype), X.to(dtype)
    expected = model(low).detach().double()
    for make in (lambda rows: (low[rows], Y[rows]), lambda rows: TensorDataset(X[rows], Y[rows])):
        assert_answers(model, sides(make), expected)
    assert_answers(lambda batch: model(batch), sides(lambda rows: (low[rows], Y[rows])), expected)
    mixed = joined((low[:40], Y[:40]), (X[40:], Y[40:]))
    np.testing.assert_array_equal(mixed.features(), low.float())
    assert torch.equal(mixed.batch(ROWS), torch.cat([low[:40].float(), X[40:]]))


def test_images_in_a_dict_give_pixels_and_views():
    with seeded(0):
        pixels = torch.randint(256, (N, 3, 8, 8))
    inputs = sides(lambda rows: {"pixel_values": pixels[rows].bfloat16(), "labels": Y[rows]})
    np.testing.assert_array_equal(inputs.features(), pixels.permute(0, 2, 3, 1))
    mirrored = inputs.of_pixels(inputs.features()[:, :, ::-1]).batch(ROWS)
    torch.testing.assert_close(mirrored, {"pixel_values": pixels.flip(3).bfloat16()})


def test_integers_reach_the_module_as_they_are():
    pixels = (X.sigmoid() * 255).byte().reshape(N, 1, 2, 3)
    scales = around(
        NET, lambda self, x: self[0](x.flatten(1) / (1 if x.is_floating_point() else 255))
    )
    np.testing.assert_allclose(predictor(scales)(pixels), scales(pixels).detach(), atol=1e-6)
    np.testing.assert_allclose(predictor(NET)(X.long()), NET(X.trunc()).detach(), atol=1e-6)
    with pytest.raises(InputError, match="scaling is not known"):
        predictor(nn.Sequential(nn.Flatten(), NET))(pixels)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
        nn.utils.spectral_norm,
    ],
)
def test_modules_with_computed_weights_are_left_as_they_were(change):
    model = network()
    change(model[0])
    model[2].eval()
    modes = [part.training for part in model.modules()]
    state = {name: value.clone() for name, value in model.state_dict().items()}
    answers = predictor(model)(X)
    assert [part.training for part in model.modules()] == modes
    torch.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)
    np.testing.assert_allclose(answers, model.eval()(X).detach(), atol=1e-6)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch 2.16 has removed TorchScript")
@pytest.mark.parametrize(
    "convert",
    [
        lambda model: torch.jit.script(model),
        lambda model: torch.jit.trace(model.eval(), X),
        lambda model: torch.jit.freeze(torch.jit.script(model.eval())),
    ],
)
def test_torchscript(convert):
    np.testing.assert_allclose(predictor(convert(network()))(X.double()), LOGITS, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "batch"),
    [
        (lambda self, batch, batch_idx, dataloader_idx=0: self.net(batch[0]), X),
        (lambda self, batch: (self.net(batch[0]), batch[1]), X),
        (lambda self, batch, batch_idx: self.net(batch), X),
        (lambda self, batch, batch_idx: {"out": self.net(batch["x"]), "y": batch["y"]}, {"x": X}),
    ],
)
def test_lightning_with_only_a_predict_step(step, batch):
    model = type("Steps", (pytorch_lightning.LightningModule,), {"predict_step": step})()
    model.net = network()
    np.testing.assert_allclose(predictor(model)(batch), LOGITS, atol=1e-6)


def test_a_language_model_is_refused_after_one_small_batch():
    asked = []
    model = around(TEXT.table, lambda self, ids: asked.append(len(ids)) or (self[0](ids), None))
    with pytest.raises(InputError, match=r"per token.*language model"):
        mia.audit(model, (IDS, Y), (IDS, Y))
    assert asked == [5]


def test_a_module_that_cannot_be_copied():
    model = network()
    model.lock = threading.Lock()
    with pytest.raises(InputError, match="give a function"):
        predictor(model)


@pytest.mark.parametrize(
    "answer",
    [
        LOGITS,
        (LOGITS,),
        (LOGITS, X),
        (LOGITS.sum(), LOGITS, (X, X)),
        [LOGITS.argmax(1), LOGITS, None],
        {"embedding": X, "logits": LOGITS},
        {"loss": X[:, 0], "out": LOGITS},
        SimpleNamespace(logits=LOGITS),
        LOGITS.tolist(),
        list(LOGITS.numpy()),
    ],
)
def test_the_scores_in_an_answer(answer):
    np.testing.assert_array_equal(scores_in(answer), LOGITS)
    np.testing.assert_array_equal(ask(lambda batch: answer, read(X, "members")[0]), LOGITS)


@pytest.mark.parametrize(
    "answer", [(X, LOGITS), (LOGITS, -LOGITS), (X[:, 0], LOGITS), {"a": LOGITS, "b": X}]
)
def test_ambiguous_answers_are_refused(answer):
    with pytest.raises(InputError, match="which are the class scores"):
        scores_in(answer)


def test_train_gets_batches_as_the_loader_makes_them():
    got = []

    def train(inputs, labels):
        got.append((inputs, labels))
        with seeded(len(got) + 1):
            return Text()

    members, others = ((tokenised(rows), Y[rows]) for rows in (slice(40), slice(40, None)))
    results = mia.audit(TEXT, members, others, train=train, attacks=["base"], n_shadows=2, fpr=0.2)
    accuracy = (TEXT_LOGITS.argmax(1) == Y)[:40].double().mean()
    assert results.summary["target"]["train_accuracy"] == pytest.approx(accuracy)
    known = {(tuple(tokens.tolist()), int(label)) for tokens, label in SENTENCES}
    inputs, labels = got[0]
    assert (type(inputs), labels.dtype) == (UserDict, torch.long)
    for ids, mask, label in zip(*inputs.values(), labels, strict=True):
        assert (tuple(ids[mask == 1].tolist()), int(label)) in known


@pytest.mark.parametrize("key", ["state_dict", "model_state_dict", "module_state_dict", "net"])
def test_weights_beside_other_entries(key, tmp_path):
    weights, file = dict(NET.state_dict()), tmp_path / "model.pt"
    others = {"epoch": 3, "ema": {name: 0 * value for name, value in weights.items()}}
    others["optimizer"] = torch.optim.SGD(NET.parameters()).state_dict()
    torch.save(others | {key: nn.DataParallel(NET).state_dict()}, file)
    torch.testing.assert_close(read_weights(file), weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"student": NET.state_dict(), "teacher": NET.state_dict()}, "both 'student' and"),
        ({"model_state_dict": NET}, "no state dict"),
        ({"epoch": 3}, "no state dict"),
    ],
)
def test_checkpoints_that_are_refused(content, message, tmp_path):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(InputError, match=message):
        read_weights(tmp_path / "model.pt")
