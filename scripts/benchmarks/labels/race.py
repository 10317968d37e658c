"""`boundary` against ART's label-only attack, on one MLP, the same records and one core."""

import argparse
import json
import os
import pickle
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

import mia
from mia.data.sources.shokri import Location
from scripts.measure import markdown, tpr_at_one_percent

ART = {
    "ART, its defaults": {},
    "ART, about as many queries": {"max_iter": 6, "max_eval": 1000, "init_eval": 80},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("peers", type=Path, help="the Python of the venv that `make bench` builds")
    parser.add_argument("--size", type=int, default=500, help="members, and non-members")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--core", type=int, default=0)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [arguments.core])
    records, n = Location().load(arguments.data), arguments.size
    records = records.take(np.random.default_rng(arguments.seed).permutation(len(records))[: 2 * n])
    X, y = np.asarray(records.features, np.float32), records.labels
    model = MLPClassifier(random_state=arguments.seed).fit(X[:n], y[:n])

    start = time.perf_counter()
    results = mia.audit(
        lambda batch: model.predict(batch),
        (X[:n], y[:n]),
        (X[n:], y[n:]),
        attacks="boundary",
        release="api",
    )
    own = results.summary["attacks"][0]["new_queries"], time.perf_counter() - start
    found = {"mia": (-results.scores["p_value"], *own)}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "case")).write_bytes(pickle.dumps((model, X, y)))
        for name, settings in ART.items():
            entry = Path(__file__).with_name("art_entry.py")
            subprocess.run([arguments.peers, entry, file, json.dumps(settings)], check=True)
            found[name] = pickle.loads(file.with_name("scores").read_bytes())
    rows = [
        [
            name,
            f"{tpr_at_one_percent(np.arange(2 * n) < n, scores):.1%}",
            f"{queries / (2 * n):,.0f}",
            f"{seconds:.0f}",
            f"{seconds / own[1]:.1f}x",
        ]
        for name, (scores, queries, seconds) in found.items()
    ]
    print(markdown(["Tool", "TPR", "Queries a record", "Seconds", "Of mia's time"], rows))


if __name__ == "__main__":
    main()
