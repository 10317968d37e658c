import dataclasses
import re
import sys

import pytest
from hydra import compose, initialize_config_dir

from mia.attacks.base import attack_named
from mia.attacks.regressors.backbones import FineTuned, Frozen
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.attacks.regressors.mlp import MlpRegressor
from mia.cli import config, hydra_app
from mia.cli.config import CONF
from mia.data.split import RandomSplit
from mia.lab.lab import Lab
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp
from mia.models.vision.convnets import FastNet, ResNet

TABLE = ["dataset=table", "dataset.path=t.csv", "dataset.label=y"]
OWN_DATA = ("text", "table", "image_folder")


def build(*overrides):
    with initialize_config_dir(str(config.CONF), version_base="1.3"):
        return config.build(config.resolve(compose("config", list(overrides))))


def options(group):
    return sorted(file.stem for file in (config.CONF / group).glob("*.yaml"))


def assert_has_its_defaults(part):
    assert part == type(part)()


@pytest.mark.parametrize("name", options("target"))
@pytest.mark.slow
def test_every_target_serves_as_a_shadow_and_has_the_defaults_of_its_class(name):
    experiment, _ = build(f"target={name}", f"shadow={name}", "trainer=cpu")
    # A number in the name, as in resnet18 or wrn28_2, is the one setting that differs.
    size = re.search(r"\d+$", name)
    fields = [f for f in ("depth", "width", "pools") if size and hasattr(experiment.target, f)]
    assert experiment.target == type(experiment.target)(**{f: int(size[0]) for f in fields})
    assert experiment.shadow == experiment.target
    assert experiment.shadow.hardware.accelerator == experiment.target.hardware.accelerator == "cpu"


@pytest.mark.parametrize("name", options("attack"))
def test_every_attack_has_the_defaults_of_its_class(name):
    [attack] = build(f"attack={name}", "regressor=catboost")[0].attacks
    assert_has_its_defaults(attack)
    assert attack.name == name


@pytest.mark.parametrize("name", [n for n in options("dataset") if n not in OWN_DATA])
def test_every_dataset_has_the_defaults_of_its_class(name):
    assert_has_its_defaults(build(f"dataset={name}")[0].dataset)


@pytest.mark.parametrize("name", options("regressor"))
def test_every_regressor_has_the_defaults_of_its_class(name):
    assert_has_its_defaults(build("attack=quantile", f"regressor={name}")[0].attacks[0].regressor)


@pytest.mark.parametrize("name", ["cinic10", "imagenet", "image_folder"])
def test_sets_that_may_differ_are_not_compared_by_default(name):
    split = build(f"dataset={name}", "dataset.path=x")[0].split
    assert (type(split), split.member) == (RandomSplit, 0.5)


@pytest.mark.parametrize(
    ("group", "name"), [(g, n) for g in ("defense", "denoise") for n in options(g) if n != "none"]
)
def test_every_defense_and_denoiser_has_the_defaults_of_its_class(group, name):
    part = getattr(build(f"{group}={name}")[0], group)
    assert_has_its_defaults(part)
    assert part.name == name


def test_the_papers_memguard_setting():
    experiment, _ = build("experiment=memguard_paper")
    [attack] = experiment.attacks
    assert experiment.target.hidden == (1024, 512, 256, 128)
    assert experiment.defense.hidden == (512, 256, 128, 64)
    assert (attack.learner.hidden, attack.shadows) == ((512, 256, 128), "public")
    assert [attack.learner.rate(epoch) for epoch in (299, 300)] == [0.01, 0.001]
    assert not experiment.informed
    other, _ = build("experiment=memguard_paper", "dataset=chmnist", "target=histology_cnn")
    assert (other.target.schedule.epochs, other.split) == (400, experiment.split)


def test_the_other_defaults_are_those_of_the_classes():
    experiment, logger = build("logger=wandb", "attack=quantile")
    assert_has_its_defaults(logger)
    assert_has_its_defaults(experiment.attacks[0].regressor)
    required = {name: getattr(experiment, name) for name in ("dataset", "target", "attacks")}
    assert experiment == type(experiment)(**required)


@pytest.mark.parametrize(
    ("overrides", "target", "regressor"),
    [
        ([], Mlp, MlpRegressor),
        (["dataset=location"], Mlp, MlpRegressor),
        (TABLE, CatBoost, CatBoostRegressor),
        (["dataset=acs", "target=mlp"], Mlp, CatBoostRegressor),
        (["regressor=mlp", "dataset=openml"], CatBoost, MlpRegressor),
        (["dataset=imagenet"], ResNet, FineTuned),
        (["dataset=cifar100", "experiment=small"], FastNet, Frozen),
        (["dataset=cifar10", "experiment=small", "regressor=finetuned"], FastNet, FineTuned),
    ],
)
def test_each_dataset_brings_defaults_that_the_command_overrides(overrides, target, regressor):
    experiment, _ = build("attack=quantile", *overrides)
    assert (type(experiment.target), type(experiment.attacks[0].regressor)) == (target, regressor)


def test_a_single_value_stands_for_a_list():
    experiment, _ = build(*TABLE, "fpr=0.05", "dataset.drop=id", "dataset.label=3")
    assert (experiment.fpr, experiment.dataset.drop) == ((0.05,), ("id",))
    assert experiment.dataset.label == ("3",)


def test_a_users_class_works_through_target():
    overrides = ["attack=marginal", "attack._target_=helpers.Confidence", "~attack.signal"]
    overrides.append("~attack.queries")
    [attack] = build(*overrides, "+attack.power=2")[0].attacks
    assert dataclasses.asdict(attack) == {"power": 2}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("atack=lira", "Did you mean 'attack'?"),
        ("attack=lyra", "learned, lira,"),
        ("attack=lira attack.n_shadow=4", "Did you mean 'attack.n_shadows'?"),
        ("attack.n_shadows=4", "It goes with attack=base|boundary|classifier|combined|entropy|"),
        ("+typo=1", "no setting 'typo'"),
        ("+target.typo=1", "no setting 'target.typo'"),
        ("+regressor.typo=1 attack=lira", "no setting 'regressor.typo'"),
        ("+shadow.epochs=3", "goes with shadow="),
        ("+logger.project=x", "logger=wandb"),
        ("logger=null", "logger=none"),
        ("attack=quantile attack.regressor=catboost", "choose one with regressor="),
        ("attack._target_=no.Such", "cannot be imported"),
        ("attack=lira attack.n_shadows=1", "attack.n_shadows=1 is not possible"),
        ("attack=lira attack.n_shadows=3 attack.variance=per_record", "needs 4"),
        ("attack=lira attack.variance=global", "'pooled' or 'per_record'"),
        ("target.epochs=0", "target.epochs=0 is not possible"),
        ("target.learning_rate=nan", "finite"),
        ("trainer.threads=0", "trainer.threads=0"),
        ("shadow=catboost shadow.depth=40", "shadow.depth=40"),
        ("fpr=[1]", "0.01 for 1%"),
        ("fpr=[]", "one or more"),
        ("seed=-1", "seed=-1"),
        ("seed=1,2", "--multirun"),
        ("split.member=0.9", "add up to 1.2"),
        ("split.public=0.001", "raise split.public"),
        ("dataset=imagenet", "imagenet/train"),
        ("dataset=cifar10 target.epoch=1", "Did you mean 'target.epochs'?"),
        ("dataset=cifar10 split.public=0.1", "It goes with split=half|random"),
        ("target=resnet18 target.weights=absent.pt", "no file of weights"),
        ("target=timm target.weights=timm", "split=listed"),
        ("target=resnet18 target.recipe=slow", "'paper', 'lira', 'fast', 'adamw' or 'memguard'"),
        ("defense=memguard defense.budget=3", "defense.budget=3"),
        ("defense.budget=1", "It goes with defense=memguard"),
        ("+defense.budget=1", "goes with defense=memguard"),
        ("+denoise.t=1", "goes with denoise=nlm"),
        ("defense=dp_sgd target=catboost", "needs a network"),
        ("split=listed", "split.members is required"),
        ("trainer.devices=0", "trainer.devices=0"),
        ("dataset=table", "dataset.path is required"),
        (" ".join(TABLE), "There is no file"),
        ("dataset=acs dataset.task=Wealth", "Choose from Income"),
        ("dataset=acs dataset.state=XX", "dataset.state=XX"),
        ("dataset=acs dataset.year=2020", "2018"),
    ],
)
@pytest.mark.slow
def test_bad_config_fails_in_one_line_before_training(
    overrides, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # restored afterwards
    monkeypatch.setattr(sys, "argv", ["run.py", *overrides.split()])
    monkeypatch.setattr(Lab, "fit", lambda *_: pytest.fail("trained"))
    with pytest.raises(SystemExit) as stop:
        hydra_app.main()
    [line] = capsys.readouterr().err.splitlines()
    assert (stop.value.code, line[:7]) == (2, "error: ")
    assert message in line


def test_the_default_attack_takes_the_regressors_backbone():
    [attack] = build("dataset=cifar10", "experiment=small", "regressor.name=resnet18")[0].attacks
    assert (attack.name, attack.backbone.name, attack.backbone.image_size) == (
        "surrogate",
        "resnet18",
        96,
    )


@pytest.mark.parametrize("name", [file.stem for file in (CONF / "attack").glob("*.yaml")])
def test_an_attack_has_one_name_and_one_set_of_defaults(name):
    experiment, _ = build(*TABLE, f"attack={name}")
    assert experiment.attacks == (attack_named(name)(),)
