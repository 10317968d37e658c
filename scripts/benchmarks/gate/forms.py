"""Every form in which one fitted model can be handed to mia. Each gives its results.json."""

import copy
import io
import json
import pickle
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
import torch
from scipy import sparse
from skl2onnx import to_onnx
from torch.utils.data import DataLoader, TensorDataset

import mia
from mia.cli import app

# Those that give mia the features, the labels and a way to refit.
FULL = (
    "model", "function and train", "dicts", "sparse", "2 shadows", "varying", "skops", "pickle",
    "cbm", "model, weights",
)  # fmt: skip
STAND_INS = ("function", "saved", "onnx", "module, weights")


def probabilities(model, features):
    if isinstance(model, torch.nn.Module):
        with torch.no_grad():
            return model(torch.as_tensor(features)).double().softmax(1).numpy()
    return model.predict_proba(features)


def forms_of(model, fit, features, labels, n_members: int, limit: float, folder: Path):
    is_torch, n = isinstance(model, torch.nn.Module), n_members

    def audit(model, inputs=features, **options):
        sides = (inputs[:n], labels[:n]), (inputs[n:], labels[n:])
        return mia.audit(model, *sides, max_tpr=limit, **{"release": "api"} | options).to_dict()

    def through(convert, inputs):
        """A function of records in another form, with its `train`."""

        def function(fitted):
            return lambda batch: probabilities(fitted, convert(batch))

        return audit(function(model), inputs, train=lambda x, y: function(fit(convert(x), y)))

    def command(table, *options):
        table.assign(y=labels, m=np.arange(len(labels)) < n).to_csv(folder / "t.csv", index=False)
        given = ["audit", folder / "t.csv", "--member", "m", "--label", "y", *options]
        given += ["--release", "api"]
        with suppress(SystemExit), redirect_stdout(io.StringIO()):
            app([*map(str, given), "--max-tpr", str(limit), "--out", str(folder / "out")])
        return json.loads((folder / "out" / "results.json").read_text())

    def model_file(name, write, *options):
        write(folder / name)
        return command(table, "--model", folder / name, *options)

    def classes(fitted):
        return lambda batch: probabilities(fitted, batch).argmax(axis=1)

    def raises(features, labels):
        raise RuntimeError("out of memory")

    function, train = partial(probabilities, model), fit if is_torch else None
    table = pd.DataFrame(features.astype(float)).add_prefix("x")
    saved = pd.DataFrame(function(features)).add_prefix("p_")
    forms = {
        "model": lambda: audit(model, train=train),
        "model, weights": lambda: audit(model, train=train, release="weights"),
        "function, weights": lambda: audit(function, release="weights", n_shadows=0),
        "function and train": lambda: through(np.asarray, features),
        "dicts": lambda: through(
            lambda rows: pd.DataFrame(rows).to_numpy(np.float32), table.to_dict("records")
        ),
        "sparse": lambda: through(lambda rows: rows.toarray(), sparse.csr_matrix(features)),
        "2 shadows": lambda: audit(model, train=train, n_shadows=2),
        "function": lambda: audit(function),
        "classes and train": lambda: audit(classes(model), train=lambda *data: classes(fit(*data))),
        "no labels": lambda: mia.audit(
            model, features[:n], features[n:], max_tpr=limit, release="api"
        ).to_dict(),
        "train raises": lambda: audit(model, train=raises),
        "no time": lambda: audit(model, train=train, time_budget=1e-4),
        "chosen attack": lambda: audit(model, train=train, attacks=["lira"], n_shadows=2),
        "saved": lambda: command(table.join(saved), "--probabilities", "p_*"),
        "saved alone": lambda: command(saved, "--probabilities", "p_*"),
        "saved logits": lambda: command(np.log(saved.clip(lower=1e-9)), "--logits", "p_*"),
    }
    if is_torch:
        return forms | _torch_forms(model, fit, features, labels, n, limit, audit, model_file)
    forms["pickle"] = lambda: model_file(
        "m.pkl", lambda file: file.write_bytes(pickle.dumps(model)), "--run-code-in-model"
    )
    if hasattr(model, "get_cat_feature_indices"):
        forms["cbm"] = lambda: model_file("m.cbm", lambda file: model.save_model(str(file)))
    elif type(model).__module__.startswith("sklearn"):
        forms["skops"] = lambda: model_file("m.skops", partial(skops.io.dump, model))
        with suppress(Exception):  # the converter lacks some models
            graph = to_onnx(model, features[:1]).SerializeToString()
            forms["onnx"] = lambda: model_file("m.onnx", lambda file: file.write_bytes(graph))
    return forms


def _torch_forms(model, fit, features, labels, n, limit, audit, model_file):
    def with_dropout(net):
        return partial(probabilities, copy.deepcopy(net).train())

    def export(file):
        axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
        torch.onnx.export(model, (torch.tensor(features[:2]),), file, dynamo=False, **axes)

    loaders = [
        DataLoader(TensorDataset(torch.tensor(features[rows]), torch.tensor(labels[rows])), 64)
        for rows in (slice(n), slice(n, None))
    ]
    return {
        "module, weights": lambda: mia.audit(model, *loaders, max_tpr=limit).to_dict(),
        "varying": lambda: audit(with_dropout(model), train=fit),
        "onnx": lambda: model_file("m.onnx", export),
    }
