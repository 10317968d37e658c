"""Short names that tell setups apart: only what varies."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

from mia.report.setup import Setup

_ABSENT = "unset"
_TELLING = ("attack.n_shadows", "dataset.task", "dataset.task_id")  # shown even if constant
_ONE_OF_A_KIND = (
    "Location", "Purchase100", "Texas100", "Cifar10", "Cifar100", "Cinic10", "FashionMnist",
    "ChMnist", "ImageNet",
)  # fmt: skip


def group_of(key: str) -> str:
    return key.partition(".")[0]


def is_about_data(key: str) -> bool:
    return group_of(key) in ("dataset", "data", "run")


def varying(setups: Sequence[Setup], scopes: Sequence[Hashable]) -> list[list[str]]:
    """Each setup's keys that vary within some scope, among setups with the same kinds of parts.

    So `target.depth` is not named merely because an MLP has none.
    """
    peers: dict[tuple[str, ...], dict[Hashable, set[str]]] = defaultdict(lambda: defaultdict(set))
    keys = list(dict.fromkeys(key for setup in setups for key in setup))
    for setup, scope in zip(setups, scopes, strict=True):
        for key in keys:
            peers[_slot(setup, key)][scope].add(json.dumps(setup.get(key, _ABSENT)))
    varied = {slot for slot, seen in peers.items() if any(len(each) > 1 for each in seen.values())}
    return [[key for key in setup if _slot(setup, key) in varied] for setup in setups]


def _slot(setup: Setup, key: str) -> tuple[str, ...]:
    return key, *(str(setup.get(parent)) for parent in _parents(key))


def _parents(key: str) -> Iterator[str]:
    while key := key.rpartition(".")[0]:
        yield key


def phrase(setup: Setup, keys: Sequence[str], group: str) -> str:
    """As in `lira n_shadows=4`, `target=ResNet depth=18` or `informed=false`."""
    own = [key for key in setup if group_of(key) == group and key != group]
    named = [key for key in own if key in keys or key in _TELLING]
    kind = text_of(setup.get(group))
    words = [f"{key.partition('.')[2]}={text_of(setup[key])}" for key in named]
    if group == "shadow" and setup.get(group) is None:
        kind = "same"
    return " ".join([kind if group in ("attack", "dataset") else f"{group}={kind}", *words])


def dataset_names(setups: Sequence[Setup]) -> list[str]:
    """The file's or the dataset's name, and as much more as it takes to keep them apart."""
    sources = [{key: setup[key] for key in setup if is_about_data(key)} for setup in setups]
    choices = [
        _names(source, keys)
        for source, keys in zip(sources, varying(sources, [0] * len(sources)), strict=True)
    ]
    meanings = defaultdict(set)
    for source, names in zip(sources, choices, strict=True):
        for name in names:
            meanings[name].add(json.dumps(source, sort_keys=True))
    return [next((n for n in names if len(meanings[n]) == 1), names[-1]) for names in choices]


def _names(source: Setup, keys: Sequence[str]) -> list[str]:
    """From the shortest to the fullest."""
    if "run" in source:
        return [PurePath(source["run"]).name, source["run"]]
    full = phrase(source, keys, "dataset")
    short = phrase(source, [], "dataset")
    if (path := source.get("dataset.path")) and source.get("dataset") not in _ONE_OF_A_KIND:
        short = PurePath(PurePath(str(path)).name.removesuffix(".gz")).stem
    return [short, full, f"{full} data={source['data']}"]


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "none" if value is None else json.dumps(value, separators=(",", ":"))
