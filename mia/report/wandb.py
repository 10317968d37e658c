"""Log a finished run to Weights & Biases. Nothing about a single record is sent."""

import os
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from mia import progress
from mia.errors import MiaError
from mia.report.plots import PLOT_FILE
from mia.report.results import Results
from mia.report.table import OPERATING_POINTS
from mia.settings import Several, settings

_ROC_POINTS = 100
_RATES = ("precision", "tpr", "fpr", "tpr_low", "tpr_high")


@runtime_checkable
class Logger(Protocol):
    def log(self, results: Results, folder: Path) -> None:
        """Called once the results and their plot are saved in `folder`."""


@settings
class WandbLogger:
    project: str = "mia"
    entity: str | None = None
    name: str | None = None
    tags: Several[str] = ()
    mode: Literal["auto", "offline"] = "auto"  # auto: online if there is a login

    def log(self, results: Results, folder: Path) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        try:
            online = self.mode == "auto" and wandb.login(prompt=False, verify=False)
            with wandb.init(
                project=self.project,
                entity=self.entity,
                name=self.name,
                tags=self.tags,
                dir=folder,
                config=results.summary["config"],
                mode="online" if online else _mode_without_login(),
                settings=wandb.Settings(
                    console="off",
                    disable_code=True,
                    disable_git=True,
                    quiet=True,
                    x_disable_meta=True,
                    x_disable_stats=True,
                    x_save_requirements=False,
                ),
            ) as run:
                _log_curves(run, results)
                _log_outcome(run, results, folder)
                if run.offline:
                    progress.say(f"W&B is offline. To upload: wandb sync {Path(run.dir).parent}")
        except wandb.Error as error:
            raise MiaError(
                f"The results are in {folder}, but W&B failed: {error} Try logger.mode=offline."
            ) from error


def _mode_without_login() -> Literal["offline", "disabled"]:
    return "disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline"


def _log_curves(run: Any, results: Results) -> None:
    curves = {
        f"curves/{model.replace(' ', '_')}/{loss}": values
        for model, losses in results.curves.items()
        for loss, values in losses.items()
    }
    run.define_metric("curves/*", step_metric="epoch_or_tree")
    for step in range(max(map(len, curves.values()), default=0)):
        row = {name: values[step] for name, values in curves.items() if step < len(values)}
        run.log(row | {"epoch_or_tree": step + 1})


def _log_outcome(run: Any, results: Results, folder: Path) -> None:
    import wandb

    summary = results.summary
    metrics = {
        f"target/{key}": summary["target"][key] for key in ("train_accuracy", "test_accuracy")
    }
    if defense := summary.get("defense"):
        metrics |= {f"defense/{key}": defense[key] for key in ("l1_distortion", "labels_changed")}
        metrics["defense/undefended_test_accuracy"] = defense["undefended"]["test_accuracy"]
    metrics["models_trained"] = summary["models_trained"]
    table = wandb.Table(columns=["attack", "level", "threshold", *_RATES, "pinball_loss"])
    curve = wandb.Table(columns=["attack", "fpr", "tpr"])
    for attack in summary["attacks"]:
        name = attack["name"]
        # One name whatever the attack, so that runs can be compared on it.
        prefix = "attack" if len(summary["attacks"]) == 1 else name
        metrics |= {f"{prefix}/{key}": attack[key] for key in ("auc", "accuracy", "seconds")}
        for at in attack["at_fpr"]:
            for threshold in filter(at.get, OPERATING_POINTS):
                point = at[threshold]
                low, high = point.get("tpr_interval", (None, None))
                rates = point["precision"], point["tpr"], point["fpr"], low, high
                table.add_data(name, at["level"], threshold, *rates, at["pinball_loss"])
                metrics |= {
                    f"{prefix}/{threshold}/{rate}@{at['level']:g}": value
                    for rate, value in zip(_RATES, rates, strict=True)
                    if value is not None
                }
        roc = results.roc(name)
        for level in np.geomspace(1 / summary["records"]["nonmember"], 1, _ROC_POINTS):
            curve.add_data(name, level, roc.best_within(level)[0])
    plot = wandb.Image(str(folder / PLOT_FILE))
    run.log(metrics | {"precision_at_fpr": table, "roc_curve": curve, "roc": plot})
