"""From the hardware settings to torch's devices."""

import functools
import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from mia.errors import InputError
from mia.runtime import progress
from mia.runtime.hardware import Hardware

_DEFAULT_THREADS = torch.get_num_threads()
_CPU_PROCESSES = 2  # for `devices=all`, which has no natural count there


def prepare_device(hardware: Hardware) -> torch.device:
    torch.set_num_threads(hardware.threads or min(_DEFAULT_THREADS, hardware.cores))
    if hardware.accelerator == "cpu":
        return _announced("cpu", "")
    if torch.cuda.is_available():
        return _announced("cuda", "")
    if hardware.accelerator == "gpu":
        reason = _why_no_gpu() or "Use trainer=auto."
        raise InputError(f"trainer=gpu, but torch finds no CUDA device. {reason}")
    return _announced("cpu", _why_no_gpu())


@functools.cache  # once in a process
def _announced(kind: str, remark: str) -> torch.device:
    name = torch.cuda.get_device_name() if kind == "cuda" else "the CPU"
    progress.say(f"Networks run on {name}. {remark}".strip())
    return torch.device(kind)


def _why_no_gpu() -> str:
    """Empty if the machine has none, or hides them on purpose."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    if not torch.version.cuda:
        return "There is an NVIDIA driver, but this torch was built without CUDA. Install another."
    return (
        f"There is an NVIDIA driver, but torch cannot use it. If nvidia-smi shows a GPU and a CUDA "
        f"version below {torch.version.cuda}, update the driver or install a torch built for it."
    )


def prepare_devices(hardware: Hardware) -> list[torch.device]:
    device = prepare_device(hardware)
    if device.type == "cpu":
        return [device] * (_CPU_PROCESSES if hardware.devices == "all" else hardware.devices)
    present = torch.cuda.device_count()
    count = present if hardware.devices == "all" else hardware.devices
    if count > present:
        raise InputError(f"trainer.devices={count}, but torch finds {present} CUDA devices.")
    return [torch.device("cuda", index) for index in range(count)]


def uses_bfloat16(hardware: Hardware, device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if hardware.precision != "auto":
        return hardware.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def can_compile_for(device: torch.device) -> bool:
    """Triton writes the kernels, and builds their launcher from C."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (7, 0)
        and find_spec("triton") is not None
        and any(map(shutil.which, compilers))
        and Path(sysconfig.get_path("include"), "Python.h").is_file()
    )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """First weights and dropout come from torch's global generators, which are the user's too."""
    with torch.random.fork_rng(devices=_started_gpus()):
        reseed(seed)
        yield


def reseed(seed: int) -> None:
    """Only within `seeded`. `torch.manual_seed` would also seed a CUDA that starts much later."""
    torch.default_generator.manual_seed(seed)
    for index in _started_gpus():
        torch.cuda.default_generators[index].manual_seed(seed)


def _started_gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)


@contextmanager
def full_float32() -> Iterator[None]:
    """Without TF32, which keeps three digits. Afterwards the user's switches are as they were.

    torch has an older and a newer set of them, and refuses to read the older where they differ.
    """
    cudnn, products = torch.backends.cudnn, torch.backends.cuda.matmul
    newer: list[Any] = [cudnn.conv, cudnn.rnn, products, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before, tuned = [each.fp32_precision for each in newer], cudnn.benchmark
    older = "medium" if before[3] == "bf16" else "high" if before[2] == "tf32" else "highest"

    def switch(older: str, precisions: list[str], tunes: bool) -> None:
        torch.set_float32_matmul_precision(older)
        cudnn.allow_tf32, cudnn.benchmark = precisions[0] == "tf32", tunes
        for each, precision in zip(newer, precisions, strict=True):
            each.fp32_precision = precision

    switch("highest", ["ieee"] * len(newer), False)
    try:
        yield
    finally:
        switch(older, before, tuned)
