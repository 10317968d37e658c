"""An experiment: dataset -> split -> target -> defense -> attacks -> results."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mia.analysis.findings import unprobed, unrelated_weights
from mia.attacks.base import Attack, needs_of, within
from mia.attacks.loss import with_loss
from mia.attacks.needs import IS_DEFENDED, NO_NETWORK, Means
from mia.data.canaries import CanarySplit
from mia.data.groups import by_person, groups_in
from mia.data.member_list import ListedSplit
from mia.data.modalities.images import ImageFiles
from mia.data.records import Dataset, Records, digest
from mia.data.split import RandomSplit, Split, Splitter
from mia.defenses.applying import DefendedModel, Filtered, defend
from mia.defenses.base import Defense, Denoiser, OutputDefense, TrainingDefense, needs_nonmembers
from mia.engine.adversary import ThreatModel
from mia.engine.pipeline import Pipeline
from mia.errors import InputError
from mia.lab.handles import CachedModel, LabModel
from mia.lab.lab import Lab
from mia.lab.stand_ins import StandIn
from mia.models.language import CausalLm, TextClassifier
from mia.models.mlp import Mlp
from mia.models.vision.convnets import ConvNet
from mia.report.results import Results
from mia.runtime.seeds import derive_seed
from mia.runtime.sharing import unless_busy
from mia.settings import Levels, Natural, Several, UserPath, describe, name_of, settings
from mia.training.base import Checkable, Learner, is_trained


@settings
class Experiment:
    """Train a target on part of a dataset, attack it, and measure what the attacks find.

    Args:
        dataset: Anything with `load(data_dir)` that gives `Records`.
        target: The recipe of the model to attack.
        attacks: One or more attacks, which share the target and its shadows.
        shadow: The shadows' recipe, if it is not the target's. `StandIn` finds one by queries.
        defense: What protects the target.
        informed: Whether the attacker's shadows get the same kind of defense.
        denoise: What the attacker applies to the target's answers.
        split: How the records are dealt into members, non-members, calibration and public ones.
        seed: Decides the split and all fits.
        search_seed: Searches run on this seed's split, once for all seeds.
        fpr: The false positive rates to report, as fractions.
        groups: Columns of a table, each value of which is a group.
        person: A column of a table, where people have several rows.
        export_shadows: Keep each model's answers by record, in `Results.shadows`.
        data_dir: Where datasets keep their files.
        cache_dir: Where models are kept. By default, the user's cache folder.

    Example:
        >>> from mia.attacks.marginal import Marginal
        >>> from mia.data.digits import Digits
        >>> from mia.models.forest import RandomForest
        >>> experiment = Experiment(dataset=Digits(), target=RandomForest(), attacks=[Marginal()])
        >>> experiment.run().summary["records"]["member"]
        539
    """

    dataset: Dataset
    target: Learner
    attacks: Annotated[tuple[Attack, ...], Field(min_length=1)]
    shadow: Learner | StandIn | None = None
    defense: Defense | None = None
    informed: bool = True
    denoise: Denoiser | None = None
    split: Splitter = RandomSplit()
    seed: Natural = 0
    search_seed: Natural | None = None
    fpr: Levels = (0.01, 0.001)
    groups: Several[str] = ()
    person: str | None = None
    export_shadows: bool = False
    data_dir: UserPath = Path("data")
    cache_dir: UserPath | None = None

    def __post_init__(self) -> None:
        if is_trained(self.target) and not isinstance(self.split, ListedSplit):
            raise InputError(
                "target.weights needs the list of what they were trained on: add split=listed "
                "split.members=FILE, or split.members=train for the whole training set."
            )
        if not isinstance(self.shadow, StandIn) and is_trained(self.shadow):
            raise InputError("Shadows must be trained here. Remove shadow.weights.")
        if isinstance(self.split, CanarySplit) and (self.person or self.groups):
            raise InputError("Canaries belong to no person or group. Leave out person and groups.")

    def run(self) -> Results:
        lab, records = Lab(self.cache_dir), self._records()
        with lab.in_use():
            pipeline, data = self._pipeline(lab, records), _identity(records)
            if self.search_seed not in (None, self.seed):
                dataclasses.replace(self, seed=self.search_seed)._search(lab, records)
            del records  # the split holds copies
            recipe, threat = self._recipes(lab, pipeline)
            attacks = within(self.attacks, self._means(pipeline.split.member))
            if pipeline.split.planting:
                attacks = with_loss(attacks, pipeline.split.member.task)
            targets = None
            with unless_busy():
                targets = self._targets(lab, pipeline.split, recipe)
            if targets is None:  # another job is training the target
                pipeline.prepare_shadows(attacks, threat)
                targets = self._targets(lab, pipeline.split, recipe)
            (target, undefended), members = targets, pipeline.split.member
            noticed = unrelated_weights(members, undefended or target) if is_trained(recipe) else []
            if isinstance(self.defense, OutputDefense):
                noticed += unprobed(any(needs_of(attack).live_queries for attack in attacks))
            target = dataclasses.replace(target, beside_base=True)
            results = pipeline.run(
                attacks, target, threat, undefended, noticed, self.export_shadows
            )
        results.summary.update({"config": describe(self), "data": data})
        identity = results.summary["subject"]
        assert identity
        identity["kind"] = name_of(self.target)
        if isinstance(
            trained := undefended if isinstance(target, Filtered) else target, CachedModel
        ):
            identity["hash"], identity["hashed"] = trained.entry.digest, "weights"
        return results

    def _records(self) -> Records:
        records = by_person(self.dataset.load(self.data_dir), self.person)
        if isinstance(self.target, CausalLm):
            labels, names, task = self.target.task.labelled(records.labels)
            return dataclasses.replace(records, labels=labels, classes=names, task=task)
        return records

    def _pipeline(self, lab: Lab, records: Records) -> Pipeline:
        """Checked, with nothing trained yet."""
        in_training = records.task.has_tokens and isinstance(self.defense, TrainingDefense)
        if (self.denoise or (self.defense and not in_training)) and not records.task.has_classes:
            remedy = (
                "Choose defense=dp_sgd"
                if records.task.has_tokens
                else "Leave them out, and limit the target's capacity instead"
            )
            raise InputError(
                "Defenses and denoisers are for classifiers with one class a record, and the task "
                f"is {records.task.name}. {remedy}."
            )
        split = self.split.apply(records, self.seed, needs_nonmembers(self.defense))
        groups = groups_in(records, self.groups)
        # The target's own faults show as it starts. The others' would wait for its end.
        if isinstance(self.shadow, Checkable):
            self.shadow.check(split.member)
        split = lab.inspect(split)
        if isinstance(self.defense, TrainingDefense):
            for learner in [self.target, self.shadow if self.informed else None]:
                if isinstance(learner, Learner):
                    self.defense.private(learner, split["defender"])
        pipeline = Pipeline(lab, split, self.fpr, self.seed, groups)
        means = self._means(records)
        pipeline.check(within(self.attacks, means), means)
        return pipeline

    def _means(self, records: Records) -> Means:
        is_open = isinstance(self.defense, TrainingDefense | None)
        is_network = isinstance(self.target, CausalLm | TextClassifier | ConvNet | Mlp)
        return Means(
            records.task,
            without_file=None if is_open else IS_DEFENDED,
            without_gradients=None if is_network else NO_NETWORK,
        )

    def _search(self, lab: Lab, records: Records) -> None:
        """Run every search on this seed's split. The lab then keeps to what they chose."""
        pipeline = self._pipeline(lab, records)
        recipe, threat = self._recipes(lab, pipeline)
        if not isinstance(self.shadow, StandIn):
            threat.shadow(pipeline.plan.public)
        if any(needs_of(attack).searches for attack in self.attacks):
            pipeline.search(self.attacks, self._targets(lab, pipeline.split, recipe)[0], threat)
        lab.settle_searches()

    def _recipes(self, lab: Lab, pipeline: Pipeline) -> tuple[Learner, ThreatModel]:
        """The target's recipe, and what the attacker makes of it."""
        split, given = pipeline.split, self.shadow
        recipe = lab.tune("target", self.target, split.training, derive_seed(self.seed, "target"))

        @functools.cache
        def stand_in(search: StandIn) -> Learner:
            choice = search.like(self._targets(lab, split, recipe)[0], lab, pipeline.plan)
            lab.ledger.recipes["shadows"] = {"type": "stand_in", "found": choice.name}
            return choice.learner

        def shadow(public: Records) -> Learner:
            if given is None:
                return recipe.untrained() if is_trained(recipe) else recipe
            if isinstance(given, StandIn):
                return stand_in(given)
            return lab.tune("shadows", given, public, derive_seed(self.seed, "shadow search"))

        # Stand-ins imitate a private training by its answers.
        imitates = isinstance(given, StandIn) and isinstance(self.defense, TrainingDefense)
        return recipe, ThreatModel(
            shadow=shadow,
            shadows_match=given in (None, recipe) and not is_trained(recipe),
            defense=self.defense,
            informed=self.informed and not imitates,
            denoiser=self.denoise,
            reference=split.defender if split.real else None,
        )

    def _targets(self, lab: Lab, split: Split, recipe: Learner) -> tuple[LabModel, LabModel | None]:
        """The model to attack and, if it is defended, the one that shows what that costs."""
        defense, seed = self.defense, derive_seed(self.seed, "target")
        if isinstance(defense, TrainingDefense):
            private = lab.fit(
                "target", defense.private(recipe, split["defender"]), split.training, seed
            )
            return private, lab.fit("undefended target", recipe, split.training, seed)
        model = lab.fit("target", recipe, split.training, seed)
        if defense is None:
            return model, None
        defended = DefendedModel(
            "target", model, lambda: split.training, lambda: split["defender"], seed
        )
        return defend(lab, defense, [defended])[0], model


def _identity(records: Records) -> str:
    """Tells datasets apart whatever the seed. Image files count by name, as a run may skip most."""
    if isinstance(records.features, ImageFiles):
        return digest(records.labels, records.features.names.tolist())[:16]
    return records.fingerprint[:16]
