"""The keys of results.json, with their types. docs/results.md says what they mean."""

from typing import Any, NotRequired, TypedDict

from mia.stats.operating_points import Point


class Finding(TypedDict):
    kind: str
    message: str
    level: NotRequired[float]
    p_value: NotRequired[float]
    counts: NotRequired[dict[str, int]]


class Utility(TypedDict):
    metric: str
    train_score: float | None
    test_score: float | None
    train_accuracy: float | None
    test_accuracy: float | None


class DefenseCost(TypedDict):
    name: str
    informed: bool
    undefended: Utility
    l1_distortion: float | None
    answers_changed: float | None
    labels_changed: float | None


class LevelFigures(TypedDict):
    level: float
    pinball_loss: float | None
    calibrated: Point | None
    roc: Point | None
    native: Point | None


ClassRow = TypedDict(
    "ClassRow",
    {
        "class": str,
        "members": int | None,
        "nonmembers": int | None,
        "tpr": float | None,
        "fpr": float | None,
    },
)


class GroupLevel(TypedDict):
    level: float
    common: Point | None
    conditional: Point | None
    own: Point | None


class GroupRow(TypedDict):
    column: str
    value: str | None
    members: int | None
    nonmembers: int | None
    at_fpr: list[GroupLevel]


class AttackFigures(TypedDict):
    auc: float
    accuracy: float
    rethresholded_accuracy: float | None
    at_fpr: list[LevelFigures]
    classes: list[ClassRow]


class AttackRow(AttackFigures):
    name: str
    n_shadows: int
    shadow_size: int | None
    seconds: float
    seconds_in_this_run: float
    new_queries: int | None
    reads_weights: bool
    denoise: dict[str, Any] | None
    groups: NotRequired[list[GroupRow]]


class Lack(TypedDict):
    kind: str
    attacker: str
    remedy: str


class Strength(TypedDict):
    full_strength: bool
    lacks: list[Lack]
    shadows_wanted: int | None
    shortfall: NotRequired[float]  # of stand-in shadows, which the gate allows for


class Identity(TypedDict):
    """What was tested, and when."""

    date: str
    name: str | None
    kind: str | None
    hash: str | None
    hashed: str | None  # the model's "file", its "weights", or its "answers" on these records
    members: str  # fingerprints
    nonmembers: str
    not_run: dict[str, str]  # by attack, the reason


class Subgroup(TypedDict):
    description: str
    share: float  # of the members
    level: float
    tpr: float
    others_tpr: float


class TrialPoint(TypedDict):
    utility: float
    tpr: float
    chosen: bool


class HardeningRecord(TypedDict):
    message: str
    metric: str
    utility_before: float
    utility: float
    code: str
    trials: list[TrialPoint]


class Canaries(TypedDict):
    kind: str
    real_members: int
    real_nonmembers: int
    claimed_epsilon: float | None
    delta: float


class Run(TypedDict):
    """What was run and measured."""

    config: dict[str, Any]
    data: str | None
    sweep: str | None
    versions: dict[str, str]
    task: str
    records: dict[str, int]
    people: dict[str, int] | None
    folds: int
    target: Utility
    defense: DefenseCost | None
    tuned: dict[str, Any]
    models_trained: int
    findings: list[Finding]
    attacks: list[AttackRow]
    attacker: Strength | None
    release: str | None
    subject: Identity | None
    subgroups: list[Subgroup] | None
    canaries: Canaries | None  # if so, the records that were attacked are those


class Headline(TypedDict):
    attack: str
    level: float
    tpr: float
    tpr_interval: list[float]


class ExposureFigures(TypedDict):
    attack: str
    tpr_lower_bound: float
    tpr_likely_above: float
    level: float
    tpr: float
    most_provable: float


class Exposure(TypedDict):
    column: str | None
    value: str | None
    figures: ExposureFigures | None


class Epsilon(TypedDict):
    lower_bound: float
    delta: float
    confidence: float
    levels: list[float]
    guesses: NotRequired[int]  # about canaries
    right: NotRequired[int]


class Bounds(Run):
    """With what all attacks show together."""

    headline: Headline | None
    by_queries: Headline | None  # where some attacks read the weights: the best of the others
    tpr_lower_bound: float
    exposure: list[Exposure]
    epsilon: Epsilon


class Verdict(TypedDict):
    outcome: str
    severity: str | None
    message: str


class GateResult(TypedDict):
    outcome: str
    max_tpr: float
    tpr_upper_bound: float | None
    message: str


class Summary(Bounds):
    verdict: Verdict
    gate: NotRequired[GateResult]
    hardening: NotRequired[HardeningRecord]
    format: NotRequired[int]  # once it has been saved
