"""Where models train."""

from dataclasses import field
from typing import Literal

from mia.settings import Count, settings


@settings
class Hardware:
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"  # for networks; trees use the CPU
    threads: Count | None = None  # None: every core


@settings
class Recipe:
    # Not part of what a recipe is: a model trained on one machine is reused on another.
    hardware: Hardware = field(default=Hardware(), compare=False)
