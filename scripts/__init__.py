"""Run each from the repository root, as in `python -m scripts.benchmarks.features DATA`."""
