"""The Lightning loop for images, on one device or several. It resumes between epochs."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn

from mia.data.modalities.images import Images
from mia.runtime import progress
from mia.runtime.devices import can_compile_for, prepare_devices, reseed, seeded, uses_bfloat16
from mia.runtime.hardware import Hardware
from mia.runtime.seeds import derive_seed
from mia.training import loop
from mia.training.base import Curves
from mia.training.graphs import Step, replayed, set_rate
from mia.training.images import checkpoint, distributed
from mia.training.images.feed import Feed
from mia.training.images.inputs import Transform
from mia.training.images.network import forward, placed
from mia.training.images.optimizers import optimizer_for
from mia.training.images.preprocessing import Preprocessing
from mia.training.schedules import Schedule

_MAX_SAVING_SHARE = 0.05  # of the time; epochs that are shorter than this allows are not all saved
_PIXELS_WORTH_COMPILING = 10**9  # over all epochs; 40 of them on half of CIFAR-10
_LEAST_PER_GPU = 16  # images of a batch


@dataclass(frozen=True)
class Epochs:
    """What each step sees. It depends on the seed and the epoch alone, so a resumed run agrees."""

    n_images: int
    schedule: Schedule
    seed: int
    n_devices: int

    @property
    def steps(self) -> int:
        return math.ceil(self.n_images / self.schedule.batch_size)

    def draw(self, epoch: int, rank: int) -> tuple[Tensor, Tensor]:
        """One device's rows (steps, batch) and their augmentations (steps, batch, 3)."""
        generator = torch.Generator().manual_seed(derive_seed(self.seed, "epoch", epoch))
        order = torch.randperm(self.n_images, generator=generator)
        draws = torch.rand(self.n_images, 3, generator=generator)
        if (augmentation := self.schedule.augmentation) and augmentation.alternate:
            first = torch.rand(self.n_images, generator=generator.manual_seed(self.seed))
            draws[:, 2] = (first + epoch % 2 / 2) % 1
        # Equal batches, so that one compiled graph serves all. A few images come twice, none never.
        size = max(math.ceil(self.n_images / self.steps / self.n_devices), 2)
        slots = torch.arange(self.steps * self.n_devices * size) % self.n_images
        rows = order[slots].view(self.steps, self.n_devices, size)[:, rank]
        return rows, draws[rows]


class ImageTraining(pl.LightningModule):
    """Subclasses give the loss, and name in `targets` what it needs for each image."""

    gradient_clip: float | None = None

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        images: Images,
        schedule: Schedule,
        hardware: Hardware,
        seed: int,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network = placed(network, torch.device("cpu"))
        self.preprocessing, self.images = preprocessing, images
        self.schedule, self.hardware = schedule, hardware
        self.devices = prepare_devices(hardware)
        self.plan = Epochs(len(images), schedule, seed, len(self.devices))
        self.targets: dict[str, Tensor] = {}  # no buffers: DDP would send those at every step
        self.curves: Curves = {"train_loss": []}
        self.kept: dict[str, Tensor] = {}  # weights that a subclass sets aside
        self.advance: progress.Advance | None = None
        self._optimizer_state: dict[str, Any] | None = None

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def after_epoch(self) -> None:
        pass

    @property
    def epoch(self) -> int:
        return len(self.curves["train_loss"])

    @property
    def finished(self) -> bool:
        return self.epoch >= self.schedule.epochs

    def run(self, file: Path | None) -> None:
        """Train to the end, from the checkpoint in `file` if it holds one."""
        if file and self._restore(file):
            progress.say(f"Resuming after epoch {self.epoch} of {self.schedule.epochs}")
        if self.finished:
            return
        left = self.schedule.epochs - self.epoch
        self._file = file
        with (
            progress.task("Training steps", left * self.plan.steps) as advance,
            seeded(self.plan.seed),
        ):
            if len(self.devices) == 1:
                self.advance = advance
                loop.fit(self, None, self.devices[0], max_epochs=left)
                return
            share = self.schedule.batch_size // len(self.devices)
            if self.devices[0].type == "cuda" and share < _LEAST_PER_GPU:
                progress.say(
                    f"Each GPU gets only {share} images of a batch, and waits for the others in "
                    "every batch norm. One model on each GPU is likely faster: see docs/sweeps.md."
                )
            with tempfile.TemporaryDirectory() as scratch:  # the result comes back as a checkpoint
                self._file = file or Path(scratch, "checkpoint")
                distributed.fit(self, advance, max_epochs=left)
                if not (self._restore(self._file) and self.finished):
                    raise KeyboardInterrupt  # the processes were told to stop

    def setup(self, stage: str) -> None:
        # torch has none for the CPU, and its own conversion drops the activations in timm's norms.
        if len(self.devices) > 1 and self.devices[0].type == "cuda":
            self.network = convert_sync_batchnorm(self.network)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = optimizer_for(self.schedule, self)
        if self._optimizer_state:
            own = optimizer.state_dict()  # its settings depend on the device
            optimizer.load_state_dict(own | {"state": self._optimizer_state["state"]})
        self._optimizer_state = None
        return optimizer

    def train_dataloader(self) -> "_Sized":
        return _Sized(self._batches, self.plan.steps)

    def on_fit_start(self) -> None:
        self.targets = {name: values.to(self.device) for name, values in self.targets.items()}
        self._transform = Transform(self.preprocessing, self.images, self.device)
        self._feed = Feed(
            self.images, self._transform.side, self.hardware, self.device, len(self.devices)
        )
        self._feed.settle()
        torch.backends.cudnn.benchmark = True  # every batch has one shape; `loop.fit` undoes it
        self._bfloat16 = uses_bfloat16(self.hardware, self.device)
        # torch keeps the graph with the function, and reuses it for every network of this shape.
        self._forward: Any = torch.compile(forward, dynamic=False) if self._compiles() else forward
        self._next_save = 0.0

    def on_train_start(self) -> None:
        self._step: Step = self.step
        if self.hardware.graphs and len(self.devices) == 1:
            self._step = replayed(self.step, self.trainer.optimizers[0], self.device)

    def on_train_end(self) -> None:
        self.zero_grad()
        del self._step, self._feed  # with their memory on the device

    def on_train_epoch_start(self) -> None:
        reseed(derive_seed(self.plan.seed, "dropout", self.epoch, self.global_rank))
        self._total_loss = torch.zeros((), device=self.device)
        self.train()

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor], number: int) -> None:
        rate = self.schedule.rate(self.epoch * self.plan.steps + number, self.plan.steps)
        set_rate(self.trainer.optimizers[0], rate)
        self._total_loss += self._step(*batch)
        if self.advance and self.global_rank == 0:
            self.advance(1)

    def step(self, pixels: Tensor, rows: Tensor, draws: Tensor) -> Tensor:
        [optimizer] = self.trainer.optimizers
        optimizer.zero_grad()
        if augmentation := self.schedule.augmentation:
            inputs = self._transform.augmented(pixels, draws, augmentation)
        else:
            inputs = self._transform.plain(pixels)
        loss = self.loss(self._forward(self.network, inputs, self._bfloat16), rows)
        self.manual_backward(loss)
        if self.gradient_clip:
            trained = [weight for group in optimizer.param_groups for weight in group["params"]]
            nn.utils.clip_grad_norm_(trained, self.gradient_clip)
        optimizer.step()
        return loss.detach()

    def on_train_epoch_end(self) -> None:
        loss = float(self.trainer.strategy.reduce(self._total_loss)) / self.plan.steps
        loop.check_finite([loss], self.epoch, self.schedule.learning_rate)
        self.curves["train_loss"].append(loss)
        self.after_epoch()
        self.trainer.should_stop = self.finished
        due = len(self.devices) > 1 if self.finished else time.monotonic() >= self._next_save
        if self._file and due and self.global_rank == 0:
            self._save(self._file)

    def _compiles(self) -> bool:
        if self.hardware.compile != "auto":
            return self.hardware.compile
        pixels = self.schedule.epochs * len(self.images) * self.preprocessing.size**2
        return pixels > _PIXELS_WORTH_COMPILING and can_compile_for(self.device)

    def _batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        rows, draws = self.plan.draw(self.epoch, self.global_rank)
        pixels = self._feed.batches(rows.unbind())
        yield from zip(pixels, rows.to(self.device), draws.to(self.device), strict=True)

    def _save(self, file: Path) -> None:
        start = time.monotonic()
        optimizer = self.trainer.optimizers[0].state_dict()
        state = {"weights": self.state_dict(), "curves": self.curves, "kept": self.kept}
        checkpoint.write(file, state | {"optimizer": optimizer})
        self._next_save = start + (time.monotonic() - start) / _MAX_SAVING_SHARE

    def _restore(self, file: Path) -> bool:
        if state := checkpoint.read(file):
            self.load_state_dict(state["weights"])
            self.curves, self.kept = state["curves"], state["kept"]
            self._optimizer_state = state["optimizer"]
        return bool(state)


@dataclass(frozen=True)
class _Sized:
    """Without a length Lightning would fetch ahead, into an epoch that has not begun."""

    start: Callable[[], Iterator[Any]]
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return self.start()
