"""Chooses the device and the precision, and says what they are."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from bootvit.errors import InputError
from bootvit.recipe.schema import TrainSettings


def choose_device(settings: TrainSettings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("train.device is cuda, but PyTorch sees no GPU here. Set train.device=auto.")
    if settings.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def choose_precision(settings: TrainSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    # Emulated bf16 is slower than fp32.
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else "fp32"


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` visits every backend, which is too slow for each step."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(seed)


@cache
def environment(device: torch.device) -> dict[str, str]:
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        info = Path("/proc/cpuinfo")
        names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
        hardware = names[0].partition(":")[2].strip() if names else platform.machine()
    libraries = {name: version(name) for name in ("torch", "numpy", "pyarrow")}
    return {"hardware": hardware, "python": platform.python_version(), **libraries}
