"""What the attacks find in text classifiers: scikit-learn's pipelines, and a tuned network.

python -m scripts.benchmarks.language.classifiers DATA
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import mia
from mia.attacks.gradient import Gradient
from mia.attacks.marginal import Marginal
from mia.attacks.surrogate import Surrogate
from mia.data.sources.ag_news import AgNews
from mia.data.split import RandomSplit
from mia.experiment import Experiment
from mia.models.language import TextClassifier
from scripts.benchmarks.language.power import found
from scripts.measure import markdown

SIDE, ATTACKS = 2500, ["marginal", "contrast", "surrogate", "base", "learned", "stored"]


def row(data, corpus, last):
    table = pd.read_json(Path(data, "text", f"{corpus}.jsonl.gz"), lines=True)
    table = table.sample(2 * SIDE, random_state=0)
    members, others = ((part["text"], part["label"]) for part in (table[:SIDE], table[SIDE:]))
    model = make_pipeline(TfidfVectorizer(), last).fit(*members)
    tpr = found(mia.audit(model, members, others, attacks=ATTACKS, n_shadows=4), 0.01)
    return [f"{corpus}, {type(last).__name__}", *(f"{100 * tpr[name]:.1f}" for name in ATTACKS)]


def network(data, lora_rank):
    target = TextClassifier(
        name="sentence-transformers/all-MiniLM-L6-v2",
        lora_rank=lora_rank,
        learning_rate=5e-4 if lora_rank else 5e-5,
        max_tokens=32,
    )
    with tempfile.TemporaryDirectory() as cache:
        results = Experiment(
            dataset=AgNews(path=Path(data, "text", "ag_news.jsonl.gz")),
            split=RandomSplit(subset=2000, member=0.3, nonmember=0.2, calibration=0.25),
            target=target,
            attacks=[Marginal(), Surrogate(), Gradient()],
            cache_dir=cache,
        ).run()
    return [
        f"MiniLM, LoRA rank {lora_rank}",
        *(f"{100 * t:.1f}" for t in found(results, 0.01).values()),
    ]


if __name__ == "__main__":
    rows = (
        row(sys.argv[1], corpus, last)
        for corpus in ("ag_news", "banking77")
        for last in (LogisticRegression(), MultinomialNB())
    )
    print(markdown(["Case", *ATTACKS], rows))
    print(
        markdown(
            ["Case", "marginal", "surrogate", "gradient"], (network(sys.argv[1], r) for r in (0, 8))
        )
    )
