"""Hydra takes sweepers only from this package, and every Hydra program imports all of it."""

from typing import Any

from hydra.plugins.sweeper import Sweeper


class MiaSweeper(Sweeper):
    def __init__(self, **_: Any) -> None:
        """The sweep reads its options from the config."""

    def setup(self, **context: Any) -> None:
        self._context = context

    def sweep(self, arguments: list[str]) -> None:
        from mia.cli.sweeps.sweep import Sweep

        Sweep(**self._context).run(arguments)
