"""What defines a result apart from its seed, in one form for commands and for Python's runs."""

import hashlib
import json
import re
from typing import Any

from mia.analysis.summary import Run

Setup = dict[str, Any]  # by dotted key; `target` itself holds the kind of the target

# They say where and how fast a run goes, or what it reports.
_IGNORED = {
    "seed",
    "worker",
    "fpr",
    "groups",
    "data_dir",
    "cache_dir",
    "logger",
    "max_tpr",
    "release",
    "export_shadows",
}
_OPAQUE = re.compile(r"<\w+>")


def setup_of(summary: Run, position: int) -> Setup:
    """For one of a run's attacks."""
    config = {key: value for key, value in summary["config"].items() if key not in _IGNORED}
    attacks = config.pop("attacks", None) or [config.get("attack")]
    unchosen = [None] * (len(summary["attacks"]) - len(attacks))  # as loss is beside canaries
    config["attack"] = [*unchosen, *attacks][position]
    config.pop("type", None)
    setup: Setup = {}
    for key, value in config.items():
        setup |= _flat(key, value)
    name = summary["attacks"][position]["name"].partition("#")[0]
    if "." not in str(setup.get("attack")):  # a user's class keeps its full path
        setup["attack"] = name
    # Before results held the data's digest, only its place told it apart.
    setup["data"] = summary["data"] or summary["config"].get("data_dir")
    setup["version"] = summary["versions"].get("mia-lab")
    return setup


def is_complete(setup: Setup) -> bool:
    """Not so for an audit, whose model came from outside, or with objects known only by type."""
    parts = (value for key, value in setup.items() if not key.startswith("dataset"))  # see `data`
    return "target" in setup and not any(_OPAQUE.search(str(part)) for part in parts)


def digest_of(setup: Setup) -> str:
    return hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:12]


def _flat(key: str, node: Any) -> Setup:
    if not isinstance(node, dict):
        return {key: node}
    fields = dict(node)
    kind = fields.pop("_target_", None) or fields.pop("type", None)
    if isinstance(kind, str) and kind.startswith("mia."):
        kind = kind.rpartition(".")[2]
    if kind == "Hardware":
        return {}
    flat = {key: kind}
    for name, child in fields.items():
        flat |= _flat(f"{key}.{name}", child)
    return flat
