"""Run an experiment, as in `python run.py dataset=location attack=lira`."""

from mia.cli import experiment

if __name__ == "__main__":
    experiment()
