"""ART's attack on the decision boundary. It runs in the peers' environment, without mia."""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from art.attacks.inference.membership_inference import LabelOnlyDecisionBoundary
from art.estimators.classification import SklearnClassifier

if __name__ == "__main__":
    file, settings = Path(sys.argv[1]), json.loads(sys.argv[2])
    model, features, labels = pickle.loads(file.read_bytes())
    target, queries = SklearnClassifier(model, clip_values=(0, 1)), []
    ask = target.predict
    target.predict = lambda x, **options: queries.append(len(x)) or ask(x, **options)
    np.random.seed(0)  # noqa: NPY002
    start = time.perf_counter()
    attack = LabelOnlyDecisionBoundary(target, distance_threshold_tau=1.0)
    scores = attack.infer(features, labels, probabilities=True, verbose=False, **settings)[:, 1]
    seconds = time.perf_counter() - start
    file.with_name("scores").write_bytes(pickle.dumps((scores, sum(queries), seconds)))
