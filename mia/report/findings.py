"""Self-checks. Each gives a list of findings, empty if all is well."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mia.data.split import Split
from mia.lab.shadows import SIZE_TOLERANCE
from mia.stats.calibration import records_needed

Finding = dict[str, Any]


def shift(split: Split) -> list[Finding]:
    if not split.may_be_shifted:
        return []
    message = (
        "Non-members come from the test set, which may differ from the training set. An attack "
        "can find that difference in a model that leaks nothing, so these figures may overstate "
        "the leakage. Where it can be done, take non-members from the training set."
    )
    return [{"kind": "shift", "message": message}]


def repeated_rows(split: Split) -> list[Finding]:
    """Counted, not dropped: dropping them would shift the distribution."""
    hashes = {role: split[role].row_hashes() for role in split.roles}
    counts = {}
    for role in hashes:
        elsewhere = np.concatenate([hashes[other] for other in hashes if other != role])
        counts[role] = int(np.isin(hashes[role], elsewhere).sum())
    if not any(counts.values()):
        return []
    twins = int(np.isin(hashes["nonmember"], hashes["member"]).sum())
    message = (
        f"{sum(counts.values()):,} records have the features and label of a record in another "
        f"role. {twins:,} of {len(split.nonmember):,} non-members equal a member, and no attack "
        "can tell those apart. All were kept."
    )
    return [{"kind": "repeated_rows", "message": message, "counts": counts}]


def too_few_records(split: Split, levels: Sequence[float]) -> list[Finding]:
    findings = []
    for level in levels:
        needed = records_needed(level)
        short = [role for role in ("calibration", "nonmember") if len(split[role]) < needed]
        if short:
            have = " and ".join(f"{len(split[role]):,} {role} records" for role in short)
            message = f"An FPR of {level * 100:g}% needs {needed:,} records; there are {have}."
            findings.append({"kind": "too_few_records", "message": message, "level": level})
    return findings


def shadow_mismatch(shadow_size: int, target_size: int, same_recipe: bool) -> list[Finding]:
    differences = [] if same_recipe else ["are not known to follow the target's recipe"]
    if shadow_size < target_size * (1 - SIZE_TOLERANCE):
        differences.append(
            f"train on {shadow_size:,} records, for want of more, and the target on {target_size:,}"
        )
    if not differences:
        return []
    message = f"The shadows {', and '.join(differences)}. A weak result then proves little."
    return [{"kind": "shadow_mismatch", "message": message}]


def uninformed_attacker(defense: dict[str, Any] | None) -> list[Finding]:
    if not defense or defense["informed"]:
        return []
    message = (
        "The shadows lack the target's defense. An attacker who knows of it may find much more, "
        "so these figures can overstate the protection."
    )
    return [{"kind": "uninformed_attacker", "message": message}]


def useless_denoiser(attacks: Sequence[dict[str, Any]]) -> list[Finding]:
    return [
        {
            "kind": "useless_denoiser",
            "message": f"On a shadow, {attack['name']} did better without any denoising. "
            "Run denoise=none before you judge the defense.",
        }
        for attack in attacks
        if (attack["denoise"] or {}).get("gain_on_shadow", 0) < 0
    ]
