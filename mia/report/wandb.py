"""Log a finished run to Weights & Biases. Nothing about a single record is sent."""

import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from mia.analysis.summary import Run
from mia.errors import InputError, MiaError, first_line
from mia.report.folders import folders_with
from mia.report.plots import roc_picture
from mia.report.results import SUMMARY_FILE, Results
from mia.report.setup import Setup, digest_of, is_complete, setup_of
from mia.report.table import OPERATING_POINTS
from mia.runtime import progress
from mia.settings import Several, settings

_MAIN = -1  # of several attacks, by place and not by result: an audit's baseline comes first
_ROC_POINTS = 100
_SECONDS_TO_UPLOAD = 300  # by default it would retry for ever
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

    def upload(self, roots: Sequence[Path]) -> None:
        """Every run below the folders. One that cannot be read does not stop the others."""
        if not (folders := folders_with(SUMMARY_FILE, roots)):
            raise InputError(f"There are no results in {', '.join(map(str, roots))}.")
        unread = []
        with progress.task("Logging the runs", len(folders)) as advance:
            for folder in folders:
                try:
                    self._send(Results.load(folder), folder)
                except InputError as error:
                    unread.append(str(error))
                advance(1)
        if unread:
            raise InputError(f"{len(unread)} of {len(folders)} runs were left out. {unread[0]}")

    def log(self, results: Results, folder: Path) -> None:
        try:
            self._send(results, folder)
        except MiaError as error:
            if self.mode == "offline":
                raise
            progress.say(str(error))
            dataclasses.replace(self, mode="offline")._send(results, folder)

    def _send(self, results: Results, folder: Path) -> None:
        """Unless the same results in this folder have gone to the same place."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        config = _config(results.summary, folder)
        try:
            online = self.mode == "auto" and wandb.login(prompt=False, verify=False)
            receipt = self._receipt(results, config, folder, online)
            if receipt.exists():
                progress.say(f"{folder} was logged before. To log it again, delete {receipt}")
                return
            with wandb.init(
                project=self.project,
                entity=self.entity,
                name=self.name or f"{config['setup']}, seed {config.get('seed')}",
                group=results.summary["sweep"],
                job_type=config["kind"]["attack"],
                tags=self.tags,
                dir=folder,
                config=config,
                mode="online" if online else _mode_without_login(),
                settings=wandb.Settings(
                    console="off",
                    disable_code=True,
                    disable_git=True,
                    finish_timeout=_SECONDS_TO_UPLOAD,
                    finish_timeout_raises=True,
                    quiet=True,
                    x_disable_meta=True,
                    x_disable_stats=True,
                    x_save_requirements=False,
                ),
            ) as run:
                _log_curves(run, results)
                _log_outcome(run, results)
                if run.offline:
                    progress.say(f"W&B is offline. To upload: wandb sync {Path(run.dir).parent}")
                is_kept = not run.disabled
            if is_kept:
                receipt.parent.mkdir(exist_ok=True)
                receipt.touch()
        except (wandb.Error, TimeoutError) as error:
            raise MiaError(
                f"The results are in {folder}, but W&B failed: {first_line(error)}"
            ) from error

    def _receipt(self, results: Results, config: Setup, folder: Path, online: bool) -> Path:
        figures = [attack["at_fpr"] for attack in results.summary["attacks"]]
        place = {"online": online, "entity": self.entity, "project": self.project}
        what = {"setup": config["setup"], "seed": config.get("seed"), "figures": figures}
        return folder / "wandb" / f"logged-{digest_of(place | what)}"


def _config(summary: Run, folder: Path) -> Setup:
    """With `kind.*` to filter by, and `setup` to group by: it is equal only across seeds."""
    setup = setup_of(summary, _MAIN)
    kinds = {key: setup.get(key) or "none" for key in ("dataset", "target", "attack", "defense")}
    # The level counts, as `attack/tpr` is at the first.
    defining = setup | {"level": summary["attacks"][0]["at_fpr"][0]["level"]}
    if not is_complete(setup):
        defining["run"] = str(folder.resolve())
    names = (str(kind) for kind in kinds.values() if kind != "none")
    return summary["config"] | {"kind": kinds, "setup": " ".join([*names, digest_of(defining)])}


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


def _log_outcome(run: Any, results: Results) -> None:
    import wandb

    summary = results.summary
    metrics: dict[str, Any] = {
        f"target/{key}": value for key, value in summary["target"].items() if key != "metric"
    }
    if defense := summary["defense"]:
        metrics["defense/l1_distortion"] = defense["l1_distortion"]
        metrics["defense/labels_changed"] = defense["labels_changed"]
        metrics["defense/undefended_test_accuracy"] = defense["undefended"]["test_accuracy"]
    metrics["epsilon_lower_bound"] = summary["epsilon"]["lower_bound"]
    metrics["models_trained"] = summary["models_trained"]
    table = wandb.Table(columns=["attack", "level", "threshold", *_RATES, "pinball_loss"])
    curve = wandb.Table(columns=["attack", "fpr", "tpr"])
    for attack in summary["attacks"]:
        name = attack["name"]
        own: dict[str, Any] = {
            "auc": attack["auc"],
            "accuracy": attack["accuracy"],
            "seconds": attack["seconds"],
            "n_shadows": attack["n_shadows"],
        }
        if first := attack["at_fpr"][0]["calibrated"]:
            own |= {"precision": first["precision"], "tpr": first["tpr"], "fpr": first["fpr"]}
        for at in attack["at_fpr"]:
            for threshold in OPERATING_POINTS:
                if not (point := at[threshold]):
                    continue
                low, high = point.get("tpr_interval", (None, None))
                rates = point["precision"], point["tpr"], point["fpr"], low, high
                table.add_data(name, at["level"], threshold, *rates, at["pinball_loss"])
                for rate, value in zip(_RATES, rates, strict=True):
                    own[f"{threshold}/{rate}@{at['level']:g}"] = value
        # `attack` whatever the attack, so that runs can be compared on it.
        prefixes = ["attack"] * (attack is summary["attacks"][_MAIN])
        for prefix in prefixes + [name] * (len(summary["attacks"]) > 1):
            metrics |= {f"{prefix}/{key}": own[key] for key in own if own[key] is not None}
        roc = results.roc(name)
        for level in np.geomspace(1 / summary["records"]["nonmember"], 1, _ROC_POINTS):
            curve.add_data(name, level, roc.best_within(level)[0])
    plot = wandb.Image(Image.open(io.BytesIO(roc_picture(results))))
    run.log(metrics | {"precision_at_fpr": table, "roc_curve": curve, "roc": plot})
