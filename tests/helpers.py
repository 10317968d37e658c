"""Small datasets and a learner that fits in a millisecond, written as a user would write them."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from typer.testing import CliRunner

from mia import audit
from mia.analysis.summary import Summary
from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.cli import app
from mia.data.records import Records
from mia.experiment import Experiment
from mia.runtime.hardware import Hardware

ROOT = Path(__file__).resolve().parent.parent
ONE_THREAD = Hardware(threads=1)
QUICK_TREES = CatBoostRegressor(iterations=10, depth=2, learning_rate=0.3, hardware=ONE_THREAD)
EVERY_ATTACK = (
    Marginal(),
    Quantile(regressor=QUICK_TREES, n_levels=4),
    Gaussian(regressor=QUICK_TREES),
    Lira(n_shadows=4),
    OfflineLira(n_shadows=3),
)


def blobs(n=400, n_classes=3, width=6, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n)
    return Records.from_labels(rng.normal(size=(n, width)) + np.eye(width)[labels], labels)


def loans(n=240, seed=0):
    """A frame with text, gaps and text labels."""
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 0.5, n).round(2)
    city = rng.choice(["Zürich", "New York", "Oslo", None], n)
    risk = (income < 20000) + (city == "Oslo") + rng.normal(0, 0.4, n)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": np.where(rng.random(n) < 0.1, np.nan, income),
            "city": city,
            "default": np.where(risk > 0.6, "yes", "no"),
        }
    )


@dataclass(frozen=True)
class InMemory:
    records: Records

    def load(self, data_dir):
        return self.records


@dataclass(frozen=True)
class Kernel:
    """A vote of the training records nearby, in which each member votes for itself."""

    sharpness: float = 1.0

    def fit(self, records, seed):
        return KernelModel(records, self.sharpness)


@dataclass(frozen=True)
class KernelModel:
    seen: Records
    sharpness: float

    def logits(self, records):
        distance = ((records.features[:, None] - self.seen.features) ** 2).sum(axis=2)
        votes = np.eye(len(records.classes))[self.seen.labels]
        return np.log(np.exp(-self.sharpness * distance) @ votes + 1e-3)


@dataclass(frozen=True)
class Confidence:
    """A user's attack: a plain class that returns an array."""

    power: float = 1.0

    def score(self, attacker):
        return self.power * attacker.signal(attacker.candidates)


@dataclass(frozen=True)
class Spy:
    seen: list = field(default_factory=list)

    def score(self, attacker):
        self.seen.append(attacker)
        return np.zeros(len(attacker.candidates))


@dataclass(frozen=True)
class TrainedElsewhere:
    def fit(self, records, seed):
        return Kernel().fit(blobs(len(records), len(records.classes), seed=seed + 1), seed)


def run(cache, records=None, **overrides):
    fields = {
        "dataset": InMemory(blobs() if records is None else records),
        "target": Kernel(),
        "attacks": [Marginal()],
        "fpr": [0.05],
        "cache_dir": cache,
    }
    return Experiment(**fields | overrides).run()


def command(*arguments, cwd, program=(sys.executable, ROOT / "run.py"), env=None):
    return subprocess.run(
        [*map(str, program), *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def mia(*arguments):
    """The `mia` command, in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def run_py(*arguments):
    """`run.py` in this process, which has already spent the seconds that importing torch takes."""
    with mock.patch.object(sys, "argv", list(sys.argv)):
        return mia("run", *arguments)


def halves(features, labels, n_members=None):
    n = n_members or len(labels) // 2
    return {"members": (features[:n], labels[:n]), "nonmembers": (features[n:], labels[n:])}


def names(results):
    return [row["name"] for row in results.summary["attacks"]]


def kinds(results):
    return {finding["kind"] for finding in results.summary["findings"]} - {"too_few_records"}


def outcome(results):
    return results.summary["verdict"]["outcome"]


def message(results, kind):
    [text] = (each["message"] for each in results.summary["findings"] if each["kind"] == kind)
    return text


def audit_answers(members, nonmembers, labels=None, **options):
    """Audit a model that answers each record with the given logit for its label, plus 1."""
    answers, n = np.r_[members, nonmembers], len(members)
    keys = np.arange(len(answers)).astype(str)  # text, so that the audit has no features
    labels = np.arange(len(keys)) % 2 if labels is None else labels
    return audit(
        lambda batch: ((answers + 1) * (2 * labels - 1))[batch.astype(int)],
        **halves(keys, labels, n),
        **{"outputs": "logits", "allow_weak": True} | options,
    ).summary


def assert_typed(results):
    """results.json has the keys and types that `Summary` declares, and no others."""
    stored = results.to_dict()
    assert TypeAdapter(Summary).validate_python(stored, strict=True) == stored
