"""An experiment: dataset -> split -> target -> attacks -> results."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from mia.attacks.base import Attack
from mia.data.member_list import ListedSplit
from mia.data.records import Dataset, Records
from mia.data.split import RandomSplit, Splitter
from mia.errors import InputError
from mia.lab.lab import Lab
from mia.models.base import Checkable, Learner, is_trained
from mia.pipeline import Pipeline
from mia.report.results import Results
from mia.seeds import derive_seed
from mia.settings import Natural, Several, UserPath, describe, settings


def _check_levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not levels or not all(1e-9 <= level < 1 for level in levels):
        raise ValueError("give one or more fractions between 1e-9 and 1, such as 0.01 for 1%")
    return tuple(dict.fromkeys(levels))


@settings
class Experiment:
    dataset: Dataset
    target: Learner
    attacks: Annotated[tuple[Attack, ...], Field(min_length=1)]
    shadow: Learner | None = None  # None: the target's recipe
    split: Splitter = RandomSplit()
    seed: Natural = 0
    fpr: Annotated[Several[float], AfterValidator(_check_levels)] = (0.01, 0.001)
    data_dir: UserPath = Path("data")
    cache_dir: UserPath | None = None  # None: the user's cache folder

    def __post_init__(self) -> None:
        if is_trained(self.target) and not isinstance(self.split, ListedSplit):
            raise InputError(
                "target.weights needs the list of what they were trained on: add split=listed "
                "split.members=FILE, or split.members=train for the whole training set."
            )
        if is_trained(self.shadow):
            raise InputError("Shadows must be trained here. Remove shadow.weights.")

    def run(self) -> Results:
        lab = Lab(self.cache_dir)
        split = self.split.apply(self.dataset.load(self.data_dir), self.seed)
        # The target's own faults show as it starts. The others' would wait for its end.
        for part in (self.shadow, *self.attacks):
            if isinstance(part, Checkable):
                part.check(split.member)
        split = lab.inspect(split)
        pipeline = Pipeline(lab, split, self.attacks, self.fpr, self.seed)

        seed = derive_seed(self.seed, "target")
        recipe = lab.tune("target", self.target, split.member, seed)
        target = lab.fit("target", recipe, split.member, seed)

        def shadow(public: Records) -> Learner:
            if self.shadow is None:
                return recipe.untrained() if is_trained(recipe) else recipe
            return lab.tune("shadows", self.shadow, public, derive_seed(self.seed, "shadow search"))

        shadows_match = self.shadow in (None, recipe) and not is_trained(recipe)
        results = pipeline.run(target, shadow, shadows_match)
        results.summary["config"] = describe(self)
        return results
