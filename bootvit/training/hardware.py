"""Chooses the device and the precision, and says what they are."""

import ctypes
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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


def _widened(conv: nn.Conv2d, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    rows, columns = (max(0, stride - side) for stride, side in zip(conv.stride, inputs[0].shape[-2:], strict=True))
    return (F.pad(inputs[0], (0, columns, 0, rows)), *inputs[1:]) if rows or columns else None


def guard_narrow_convolutions(module: nn.Module) -> None:
    """In bf16, oneDNN leaves a weight's gradient uninitialised where a padded input is narrower than the stride.

    Zeros that widen it to the stride change no output.
    """
    for conv in module.modules():
        if isinstance(conv, nn.Conv2d) and conv.padding_mode == "zeros" and max(conv.stride) > 1:
            halves = tuple(gap * (side - 1) / 2 for gap, side in zip(conv.dilation, conv.kernel_size, strict=True))
            if conv.padding == halves:
                conv.register_forward_pre_hook(_widened)


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` visits every backend, which is too slow for each step."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(seed)


@cache
def keep_freed_memory() -> None:
    """Stops glibc from returning large activations to the system, and faulting them in again, at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        for option, value in ((trim_threshold, -1), (most_mappings, 0)):
            ctypes.CDLL(None).mallopt(option, value)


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
