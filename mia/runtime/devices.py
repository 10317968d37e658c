"""From the hardware settings to torch's devices."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mia.errors import InputError
from mia.runtime.hardware import Hardware

_DEFAULT_THREADS = torch.get_num_threads()
_CPU_PROCESSES = 2  # for `devices=all`, which has no natural count there


def prepare_device(hardware: Hardware) -> torch.device:
    torch.set_num_threads(hardware.threads or min(_DEFAULT_THREADS, hardware.cores))
    if hardware.accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if hardware.accelerator == "gpu":
        raise InputError("trainer=gpu, but torch finds no CUDA device. Use trainer=auto.")
    return torch.device("cpu")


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


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights from torch's global generator, which is the user's too."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
