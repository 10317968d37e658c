"""The baseline for images: Lightning with torchvision's DataLoader and per-image transforms."""

import logging
import warnings

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.models.vision.architectures import FastNet
from mia.models.vision.classifier import untrained_classifier
from mia.models.vision.convnets import ConvNet
from mia.training.images.optimizers import optimizer_for


class Pictures(Dataset):
    def __init__(self, records: Records, steps: list) -> None:
        features = records.features
        self.items = features.files if isinstance(features, ImageFiles) else features
        self.labels, self.transform = records.labels, transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        item = self.items[row]
        image = Image.fromarray(item) if isinstance(item, np.ndarray) else Image.open(item)
        return self.transform(image.convert("RGB")), int(self.labels[row])


class Plain(pl.LightningModule):
    """mia's network, optimiser and schedule. Logging, checkpoints and bars are off."""

    def __init__(
        self, recipe: ConvNet, records: Records, seed: int, precision: str, workers: int
    ) -> None:
        super().__init__()
        logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        start = untrained_classifier(recipe, records, seed)
        self.network, self.schedule = start.module, recipe.schedule
        size, augmentation = start.preprocessing.size, recipe.schedule.augmentation
        numbers = [
            transforms.ToTensor(),
            transforms.Normalize(start.preprocessing.mean, start.preprocessing.std),
        ]
        if isinstance(records.features, ImageFiles):
            resize = transforms.Resize(size * 8 // 7, transforms.InterpolationMode.BICUBIC)
            crop = [resize, transforms.RandomCrop(size)]
            self.plain = [resize, transforms.CenterCrop(size), *numbers]
        else:
            mode = "reflect" if augmentation.reflect else "constant"
            crop = [transforms.RandomCrop(size, augmentation.shift, padding_mode=mode)]
            self.plain = numbers
        torch.manual_seed(seed)
        if isinstance(self.network, FastNet):
            self.network.fit_whitener(
                next(iter(DataLoader(Pictures(records, self.plain), 1000)))[0]
            )
        loader = DataLoader(
            Pictures(records, [*crop, transforms.RandomHorizontalFlip(), *numbers]),
            self.schedule.batch_size,
            shuffle=True,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=torch.cuda.is_available(),
        )
        self.steps = len(loader)
        pl.Trainer(
            devices=1,
            max_epochs=self.schedule.epochs,
            precision=precision,
            barebones=True,
            benchmark=True,
        ).fit(self, loader)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return optimizer_for(self.schedule, self)

    def on_train_batch_start(self, batch: list[Tensor], step: int) -> None:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["rate_share"] * self.schedule.rate(self.global_step, self.steps)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        smoothing = self.schedule.label_smoothing
        return nn.functional.cross_entropy(
            self.network(batch[0]), batch[1], label_smoothing=smoothing
        )

    @torch.no_grad()
    def logits(self, records: Records) -> np.ndarray:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        network = self.network.to(device).eval()
        batches = DataLoader(Pictures(records, self.plain), 64)
        return torch.cat([network(images.to(device)).cpu() for images, _ in batches]).numpy()
