"""Run an experiment, as in `python run.py dataset=location attack=lira`."""

from mia.cli.hydra_app import main

if __name__ == "__main__":
    main()
