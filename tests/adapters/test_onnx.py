"""ONNX files give what the model gave before it was exported."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC

from mia.adapters.base import adapter_of
from mia.adapters.model_files import load_model, match_inputs
from mia.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
FRAME = pd.DataFrame(X)
NAMES = np.array(["<=50K", ">50K", "cat", "dog"])


def labels(n_classes, names=NAMES):
    return names[pd.qcut(X[:, 0] + X[:, 1] / 2, n_classes, labels=False)]


@pytest.fixture
def load(tmp_path):
    def load(graph):
        file = tmp_path / "model.onnx"
        file.write_bytes(graph if isinstance(graph, bytes) else graph.SerializeToString())
        return load_model(file, run_code=False)

    return load


def in_batches(model):
    """The first has one record, and so shows only one class."""
    return np.concatenate([model(FRAME[:1]), model(FRAME[1:40]), model(FRAME[40:])])


@pytest.mark.parametrize("names", [NAMES, np.array([-1, 5, 300])], ids=["text", "numbers"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zipmap": False},
        {"zipmap": "columns"},
        {"zipmap": False, "output_class_labels": True},
        {"nocl": True},
        {"nocl": True, "zipmap": False},
        {"raw_scores": True},
    ],
    ids=str,
)
def test_each_option_of_the_converter(load, options, n_classes, names):
    fitted = LogisticRegression().fit(X, labels(n_classes, names))
    model = load(to_onnx(fitted, X[:1], options=options))
    expected, kind = fitted.predict_proba(X), "probabilities"
    if "raw_scores" in options:
        margins, kind = fitted.decision_function(X), "logits"
        expected = margins if n_classes > 2 else np.column_stack([-margins, margins])
    np.testing.assert_allclose(in_batches(model), expected, atol=1e-5)
    assert model.output_kind == kind
    assert model.classes_ == (None if "nocl" in options else list(fitted.classes_))


@pytest.mark.parametrize(
    "fitted", [RandomForestClassifier(7, random_state=0), KNeighborsClassifier()], ids=str
)
def test_probabilities_with_ties_and_classes_learnt_from_the_label(load, fitted):
    model = load(to_onnx(fitted.fit(X, labels(3)), X[:1], options={"zipmap": False}))
    scores = in_batches(model)
    np.testing.assert_allclose(scores, fitted.predict_proba(X), atol=1e-5)
    assert (model.classes_, scores.min()) == (list(NAMES[:3]), 0)


@pytest.mark.parametrize(
    ("fitted", "options"),
    [
        (SVC(), {}),
        (SVC(), {"zipmap": False}),
        (SVC(), {"zipmap": "columns"}),
        (SVC(), {"raw_scores": True}),
        (SVC(C=1e-4, class_weight={">50K": 3}), {"zipmap": False}),  # it gives only one class
        (LinearSVC(), {}),
        (RidgeClassifier(), {}),
    ],
    ids=str,
)
def test_two_class_margins_favour_the_second_class(load, fitted, options):
    model = load(to_onnx(fitted.fit(X, labels(2)), X[:1], options=options))
    np.testing.assert_allclose(in_batches(model)[:, -1], fitted.decision_function(X), atol=1e-4)
    assert model.classes_ == list(NAMES[:2])


@pytest.mark.parametrize("shape", ["ovo", "ovr"])
@pytest.mark.parametrize(
    ("n_classes", "zipmap"), [(3, True), (3, "columns"), (3, False), (4, False)]
)
def test_scores_of_pairs_become_scores_of_classes(load, shape, n_classes, zipmap):
    fitted = SVC(decision_function_shape=shape).fit(X, labels(n_classes))
    model = load(to_onnx(fitted, X[:1], options={"zipmap": zipmap}))
    expected = fitted.set_params(decision_function_shape="ovr").decision_function(X)
    np.testing.assert_allclose(in_batches(model), expected, atol=1e-4)
    assert model.classes_ == list(fitted.classes_)


@pytest.mark.parametrize(("n_classes", "raw"), [(2, False), (2, True), (3, False)])
def test_an_svc_with_probabilities(load, n_classes, raw):
    fitted = SVC(probability=True, random_state=0).fit(X, labels(n_classes))
    model = load(to_onnx(fitted, X[:1], options={"raw_scores": raw}))
    expected = np.outer(fitted.decision_function(X), [-1, 1]) if raw else fitted.predict_proba(X)
    np.testing.assert_allclose(in_batches(model), expected, atol=1e-4)


def test_a_graph_with_only_a_label_gives_the_labels(load):
    fitted = LogisticRegression().fit(X, labels(3))
    graph = to_onnx(fitted, X[:1])
    del graph.graph.output[1]
    assert in_batches(load(graph)).tolist() == fitted.predict(X).tolist()


def test_a_wrong_width_is_refused(load):
    model = load(to_onnx(LinearRegression().fit(X, X[:, 0]), X[:1]))
    with pytest.raises(InputError, match="takes 3 values per record, and the table has 2"):
        model(FRAME[[0, 1]])


class Network(torch.nn.Module):
    def __init__(self, answer):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head, self.answer = torch.nn.Linear(3, 4), torch.nn.Linear(4, 4), answer

    def forward(self, x):
        hidden = self.body(x.flatten(1))
        return self.answer(self.head(hidden), hidden)


LOGITS = Network(lambda z, h: z)(torch.tensor(X)).detach().numpy()


def exported(answer, names=None, shape=(2, 3), fixed=False, dtype=torch.float32):
    stream = io.BytesIO()
    torch.onnx.export(
        Network(answer).to(dtype),
        (torch.zeros(shape, dtype=dtype),),
        stream,
        dynamo=False,
        input_names=["x"],
        output_names=names,
        dynamic_axes=None if fixed else {"x": {0: "rows"}},
    )
    return stream.getvalue()


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (lambda z, h: (z, h), {"names": ["logits", "embedding"]}),
        (lambda z, h: (h, z), {"names": ["embedding", "y"]}),
        (lambda z, h: (z, h), {"names": ["logits", "aux_logits"]}),
        (lambda z, h: (z.softmax(1), z), {}),
        (lambda z, h: (z, z.softmax(1), z.argmax(1)), {"names": ["scores", "probs", "label"]}),
        (lambda z, h: (h, z, z.argmax(1)), {}),
        (lambda z, h: z, {"shape": (32, 3), "fixed": True}),
        (lambda z, h: z, {"shape": (1, 1, 3), "fixed": True}),
        (lambda z, h: z, {"dtype": torch.float16}),
    ],
)
def test_torch_exports_give_their_logits(load, answer, options):
    model = load(exported(answer, **options))
    np.testing.assert_allclose(model(FRAME), LOGITS, atol=5e-3 if "dtype" in options else 1e-5)
    assert (model.output_kind, model.classes_, adapter_of(model).input_names()) == (
        "logits",
        None,
        None,
    )


def test_the_label_gives_the_order_of_the_classes(load):
    classes = torch.tensor([7, 3])
    model = load(exported(lambda z, h: (h[:, :2], classes[h[:, :2].argmax(1)])))
    model(FRAME)
    assert model.classes_ == [7, 3]


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        (lambda z, h: (z, h), ["first", "second"]),
        (lambda z, h: (z, (h[:, 0] * 1e4).long() % 4), ["logits", "label"]),
    ],
)
def test_unclear_outputs_are_named(load, answer, names):
    with pytest.raises(InputError, match=rf"outputs \({', '.join(names)}\)"):
        load(exported(answer, names))(FRAME)


@pytest.mark.parametrize("missing", [np.nan, None, ""])
def test_text_inputs_get_the_strings_that_the_model_knows(load, missing):
    codes = np.where(X[:, 0] > 1, np.nan, 16 + (X[:, 1] > 0))
    written = [missing if np.isnan(code) else str(int(code)) for code in codes]
    table = pd.DataFrame({"marital-status": pd.Series(written, dtype=object), "size": X[:, 2]})
    steps = [SimpleImputer(missing_values="", strategy="most_frequent")] if missing == "" else []
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore", sparse_output=False))
    fitted = make_pipeline(
        make_column_transformer((encoder, ["marital-status"]), remainder="passthrough"),
        LogisticRegression(),
    ).fit(table, labels(2))
    types = [
        ("marital-status", data_types.StringTensorType([None, 1])),
        ("size", data_types.FloatTensorType([None, 1])),
    ]
    model = load(to_onnx(fitted, initial_types=types))
    assert model.text_inputs == [True, False]
    assert match_inputs(adapter_of(model).input_names(), ["size", "marital-status"]) == list(table)
    for cells in (codes, pd.array(codes, "Int64"), [each or "" for each in written]):
        scores = model(table.assign(**{"marital-status": cells}))
        np.testing.assert_allclose(scores, fitted.predict_proba(table), atol=1e-5)


def test_integer_and_boolean_inputs(load):
    kinds = {"count": TensorProto.INT32, "flag": TensorProto.BOOL}
    nodes = [helper.make_node("Cast", [n], [f"{n}_f"], to=TensorProto.FLOAT) for n in kinds]
    graph = helper.make_graph(
        [*nodes, helper.make_node("Sub", ["count_f", "flag_f"], ["logit"])],
        "difference",
        [helper.make_tensor_value_info(name, kind, [None]) for name, kind in kinds.items()],
        [helper.make_tensor_value_info("logit", TensorProto.FLOAT, [None])],
    )
    model = load(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    )
    for flags in ([True, False], ["True", "false"], [1.0, 0.0]):
        assert model(pd.DataFrame({"count": [3.0, -2.0], "flag": flags})).tolist() == [[2], [-2]]
    for count in (1.5, np.nan, 2**40, "many"):
        with pytest.raises(InputError, match=f"'{count}' in column 'count'.*int32"):
            model(pd.DataFrame({"count": [count], "flag": [True]}))


def test_inputs_find_their_columns():
    names = ["a_b", "age", "_2nd", "x_y", "Net_Pay", "p_q", "gone"]
    columns = ["a-b", "a_b", " AGE", "2nd", "x y", "net pay", "p-q", "p.q"]
    expected = ["a_b", " AGE", "2nd", "x y", "net pay", "p_q", "gone"]
    assert match_inputs(names, columns) == expected
