"""What the guesses about canaries prove of a model's epsilon."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from mia.analysis.summary import Bounds, Canaries, Epsilon, Finding
from mia.analysis.words import epsilon_in_words
from mia.arrays import Floats
from mia.data.split import Planting
from mia.stats.one_run import best_guesses
from mia.stats.roles import Roles

DELTA = 1e-5
REFUTED = "epsilon_refuted"


@runtime_checkable
class Claiming(Protocol):
    """A defense that promises differential privacy."""

    @property
    def epsilon(self) -> float: ...


@runtime_checkable
class _WithDelta(Protocol):
    @property
    def delta(self) -> float: ...


def described(planting: Planting, defense: object) -> Canaries:
    claimed, delta = planting.claimed_epsilon, planting.delta
    if claimed is None and isinstance(defense, Claiming):
        claimed = float(defense.epsilon)
    if delta is None:
        delta = float(defense.delta) if isinstance(defense, _WithDelta) else DELTA
    return {
        "kind": planting.kind,
        "real_members": planting.n_real,
        "real_nonmembers": len(planting.real.nonmember) if planting.real else 0,
        "claimed_epsilon": claimed,
        "delta": delta,
    }


def one_run_bound(scores: Sequence[Floats], roles: Roles, delta: float, alpha: float) -> Epsilon:
    coins = roles.member | roles.nonmember
    best = best_guesses([own[coins] for own in scores], roles.member[coins], delta, alpha)
    return {
        "lower_bound": best.bound,
        "delta": delta,
        "confidence": 1 - alpha,
        "levels": [],
        "guesses": best.made,
        "right": best.right,
    }


def is_refuted(summary: Bounds) -> bool:
    claimed = summary["canaries"] and summary["canaries"]["claimed_epsilon"]
    return isinstance(claimed, float) and summary["epsilon"]["lower_bound"] > claimed


def refutation(summary: Bounds) -> list[Finding]:
    message = (
        "The training is less private than it claims. Check that each record's gradient is "
        "clipped, that the noise is added to their sum before any division, and that nothing "
        "else, such as a scaler or early stopping, learns from the records."
    )
    return [{"kind": REFUTED, "message": message}] if is_refuted(summary) else []


def claim_in_words(summary: Bounds) -> str:
    own, epsilon = summary["canaries"], summary["epsilon"]
    assert own
    found = (
        f"Of {epsilon['guesses']:,} guesses whether a canary was trained on, {epsilon['right']:,} "
        f"were right. So epsilon is at least {epsilon_in_words(epsilon['lower_bound'])}, with "
        f"{epsilon['confidence']:.0%} confidence."
    )
    if (claimed := own["claimed_epsilon"]) is None:
        return found
    if is_refuted(summary):
        return f"{found} That refutes the claim of {claimed:g}."
    return f"{found} That neither refutes the claim of {claimed:g} nor proves it."
