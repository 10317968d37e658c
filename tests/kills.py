"""Kill a run at a chosen point, run it again, and check what was lost."""

import multiprocessing
import os
import signal
import sys
from collections import Counter

from helpers import ONE_THREAD, QUICK_TREES, InMemory, blobs
from image_files import patterns

from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.data.records import Records
from mia.experiment import Experiment
from mia.lab.handles import LabModel
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp
from mia.models.vision.convnets import FastNet
from mia.report.results import Results
from mia.runtime import progress
from mia.runtime.sharing import lock_at

PHASES = ("training", "querying", "writing")
CASES = {
    "trees": (
        blobs(),
        CatBoost(iterations=20, search_trials=3, hardware=ONE_THREAD),
        [Lira(n_shadows=6), Gaussian(regressor=QUICK_TREES)],
    ),
    "mlp": (blobs(), Mlp(hidden=[8], epochs=5, hardware=ONE_THREAD), [Lira(n_shadows=6)]),
    "images": (
        Records.from_labels(*patterns(200)),
        FastNet(width=4, epochs=4, batch_size=20, hardware=ONE_THREAD),
        [Lira(n_shadows=2)],
    ),
}

# Each run is a process of its own, forked from one that has loaded the libraries.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["catboost", "optuna", "pytorch_lightning", "matplotlib.figure"])


def run(case, cache, out):
    records, target, attacks = CASES[case]
    fields = {"dataset": InMemory(records), "target": target, "attacks": attacks, "fpr": [0.05]}
    Experiment(**fields, cache_dir=cache).run().save(out)


def _run_until(case, folder, last, counts):
    passed = Counter()

    def point(phase):
        passed[phase] += 1
        if (phase, passed[phase]) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def query(*arguments, query=LabModel._query):
        point("querying")
        outputs = query(*arguments)
        point("querying")
        return outputs

    def on_event(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.chmod")) and str(folder) in str(arguments[0]):
            point("writing")

    def advance(bar, steps):
        task = next(task for task in progress._bars.tasks if task.id == bar)
        if task.description.startswith(("Trees", "Epoch", "Training")):
            point("training")

    LabModel._query, progress._bars.advance = query, advance
    sys.addaudithook(on_event)
    run(case, folder / "cache", folder / "out")
    counts.put(passed)


def _in_process(case, folder, last=None):
    counts = PROCESSES.SimpleQueue()
    process = PROCESSES.Process(target=_run_until, args=(case, folder, last, counts))
    process.start()
    process.join(200)
    assert process.exitcode == (-signal.SIGKILL if last else 0)
    return None if last else counts.get()


def undisturbed(case, folder):
    """Its results, and how many points each phase has."""
    points = _in_process(case, folder)
    return Results.load(folder / "out"), points


def kill_and_rerun(case, folder, phase, point, whole):
    """How many models had been finished."""
    _in_process(case, folder, (phase, point))
    for file in folder.rglob("*.lock"):
        with lock_at(file).acquire(blocking=False):
            pass
    entries = [file for file in folder.glob("cache/v1/*/*/entry.json") if not file.parent.suffix]
    written = [file.stat().st_mtime_ns for file in entries]
    finished = sum(file.parent.parent.name == "models" for file in entries)
    if (folder / "out" / "results.json").exists():
        assert Results.load(folder / "out").scores.equals(whole.scores)

    _in_process(case, folder)
    again = Results.load(folder / "out")
    assert again.scores.equals(whole.scores)
    assert again.summary["models_trained"] == whole.summary["models_trained"] - finished
    assert [file.stat().st_mtime_ns for file in entries] == written
    return finished
