"""How often a default audit claims that a language model leaks texts that it never saw.

python -m scripts.checks.null_language DATA FOLDER [AUDITS]

Each audit deals the roles of 600 texts anew. The two passes over the model do not depend on the
roles, so their results are kept from the first audit.
"""

import sys
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd

import mia
from mia.attacks.gradient import evidence
from mia.audits.language.answering import Spoken
from scripts.benchmarks.language import cases

SIDE = 300


def kept(compute, take):
    first = []

    def again(model, records, **options):
        if not first:
            first.extend([pd.Index(records.features.hashes), compute(model, records, **options)])
        return take(first[1], first[0].get_indexer(records.features.hashes), model, records)

    return again


def outcomes(data, folder, case, count):
    texts = cases.corpus(data, case.corpus)[case.size :][: 2 * SIDE]
    model, base = cases.saved(data, folder, case), None if case.lora else case.base
    answers = kept(
        Spoken.of, lambda own, rows, lm, records: Spoken(records, own.answers.take(rows), lm)
    )
    weights = kept(evidence.evidence_of, lambda own, rows, *_: own[rows])
    options = {"base": base, "template": "{prompt}{answer}", "loss_on": "answers"}
    with (
        mock.patch.object(Spoken, "of", answers),
        mock.patch.object(evidence, "evidence_of", weights),
    ):
        for seed in range(count):
            dealt = [texts[row] for row in np.random.default_rng(seed).permutation(len(texts))]
            results = mia.audit(model, dealt[:SIDE], dealt[SIDE:], seed=seed, **options)
            yield results.summary["verdict"]["outcome"]


if __name__ == "__main__":
    data, folder, *count = sys.argv[1:]
    for own in cases.SMALL:
        print(own.name, Counter(outcomes(data, folder, own, int(*count or [50]))), flush=True)
