"""Self-checks. Each gives a list of findings, empty if all is well."""

from collections.abc import Sequence

import numpy as np

from mia.analysis.summary import AttackRow, DefenseCost, Finding
from mia.arrays import Floats, Labels, Mask
from mia.data.blinding import Blinded
from mia.data.records import Records
from mia.data.split import Split
from mia.lab.handles import LabModel, signal_of
from mia.lab.shadows import SIZE_TOLERANCE
from mia.stats.calibration import records_needed
from mia.stats.roles import Roles
from mia.training.base import Model, asker_of

FALSE_ALARMS = 0.002  # the chance that one of the tests speaks when all is well
_MAX_COMPARED, _MEMBERS_FITTED = 100_000, 2000


def are_higher(values: Floats, side: Mask) -> bool:
    """Than those of the other side, beyond chance."""
    from scipy import stats

    sides = (values[each][:_MAX_COMPARED] for each in (side, ~side))
    test = stats.mannwhitneyu(*sides, alternative="greater", method="asymptotic")
    return bool(test.pvalue < FALSE_ALARMS)


def mix_ups(blinded: Blinded, target: LabModel) -> list[Finding]:
    """Signs that the roles or the classes were given the wrong way round."""
    from scipy import stats

    records, rows = blinded.candidates, blinded.candidates.people.first_rows  # one a person
    task, labels = records.task, records.labels[rows]

    def answers(outputs: Floats, labels: Labels) -> Floats:
        if not task.has_classes:
            return np.column_stack([task.signal(outputs, labels), np.zeros(len(labels))])
        own = outputs[np.arange(len(labels)), labels]
        return np.column_stack([own - outputs.mean(axis=1), outputs.argmax(axis=1)])

    signal, predictions = signal_of(target, records, answers)[rows].T
    member = blinded.key.member
    findings: list[Finding] = []
    if are_higher(signal, ~member):
        findings.append({"kind": "swapped", "message": task.when_swapped})
    if not task.has_classes:
        return findings

    predictions, n_classes = predictions.astype(int), len(records.classes)
    shares = [
        np.bincount(each, minlength=n_classes) / len(labels) for each in (predictions, labels)
    ]
    correct, chance = int((predictions == labels).sum()), min(shares[0] @ shares[1], 1)
    if stats.binom.cdf(correct, len(labels), chance) < FALSE_ALARMS:
        message = (
            f"The model is right less often ({correct / len(labels):.0%}) than by chance "
            f"({chance:.0%}). Its outputs may be in another order than the classes."
        )
        findings.append({"kind": "wrong_classes", "message": message})
    return findings


def unrelated_weights(members: Records, target: Model) -> list[Finding]:
    """Weights that are asked wrongly hide their members."""
    sample = members.take(slice(_MEMBERS_FITTED))
    if not (fit := sample.task.fit(asker_of(target)(sample), sample.labels)).is_by_chance:
        return []
    message = (
        f"The target's outputs are unrelated to its own members' labels (AUC {fit.auc:.2f}). "
        "Check that target.weights, the preprocessing and the order of the classes are as in "
        "training."
    )
    return [{"kind": "misread", "message": message}]


def repeated_rows(split: Split) -> list[Finding]:
    """Counted, not dropped: dropping them would shift the distribution."""
    if not split.member.has_features:
        return []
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


def too_few_records(roles: Roles, levels: Sequence[float], unit: str) -> list[Finding]:
    sizes = {"calibration": roles.calibrates.sum(), "nonmember": roles.nonmember.sum()}
    if roles.n_folds > 1:
        del sizes["calibration"]
    findings: list[Finding] = []
    for level in levels:
        needed = records_needed(level) * roles.n_folds
        if short := [f"{size:,} {role} {unit}" for role, size in sizes.items() if size < needed]:
            have = " and ".join(short)
            message = f"An FPR of {level * 100:g}% needs {needed:,} {unit}; there are {have}."
            findings.append({"kind": "too_few_records", "message": message, "level": level})
    return findings


def shadow_mismatch(shadow_size: int, target_size: int, same_recipe: bool) -> list[Finding]:
    differences = [] if same_recipe else ["are not known to follow the target's recipe"]
    if shadow_size < int(target_size * (1 - SIZE_TOLERANCE)):
        differences.append(
            f"have {shadow_size:,} training records and the target {target_size:,}, as there are "
            "too few other records to match it"
        )
    if not differences:
        return []
    message = f"The shadows {', and '.join(differences)}. Better shadows may find more."
    return [{"kind": "shadow_mismatch", "message": message}]


def uninformed_attacker(defense: DefenseCost | None) -> list[Finding]:
    if not defense or defense["informed"]:
        return []
    message = (
        "The shadows lack the target's defense. An attacker who knows of it may find much more, "
        "so these figures can overstate the protection."
    )
    return [{"kind": "uninformed_attacker", "message": message}]


def useless_denoiser(attacks: Sequence[AttackRow]) -> list[Finding]:
    return [
        {
            "kind": "useless_denoiser",
            "message": f"On a shadow, {attack['name']} did better without any denoising. "
            "Run denoise=none before you judge the defense.",
        }
        for attack in attacks
        if (attack["denoise"] or {}).get("gain_on_shadow", 0) < 0
    ]


def unprobed(asks_nearby: bool) -> list[Finding]:
    message = (
        "The defense changes only the answers, and no attack asked about nearby records. These "
        "figures can overstate the protection: run attack=boundary too."
    )
    return [] if asks_nearby else [{"kind": "no_boundary", "message": message}]
