"""What the attacks find in scikit-learn's pipelines on raw text, with and without the words.

python -m scripts.benchmarks.language.classifiers DATA
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import mia
from scripts.benchmarks.language.power import found
from scripts.measure import markdown

SIDE, ATTACKS = 2500, ["marginal", "contrast", "surrogate", "base", "learned"]


def row(data, corpus, last):
    table = pd.read_json(Path(data, "text", f"{corpus}.jsonl.gz"), lines=True)
    table = table.sample(2 * SIDE, random_state=0)
    members, others = ((part["text"], part["label"]) for part in (table[:SIDE], table[SIDE:]))
    model = make_pipeline(TfidfVectorizer(), last).fit(*members)
    tpr = found(mia.audit(model, members, others, attacks=ATTACKS, n_shadows=4), 0.01)
    return [f"{corpus}, {type(last).__name__}", *(f"{100 * tpr[name]:.1f}" for name in ATTACKS)]


if __name__ == "__main__":
    rows = (
        row(sys.argv[1], corpus, last)
        for corpus in ("ag_news", "banking77")
        for last in (LogisticRegression(), MultinomialNB())
    )
    print(markdown(["Case", *ATTACKS], rows))
