"""Chooses the device and the precision, and says what they are."""

import logging
import os
import platform
import shutil
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from bootvit.errors import InputError
from bootvit.schema import TrainSettings

log = logging.getLogger("bootvit")
_PICK_A_BUILD = "install a build of PyTorch that suits the GPU (pytorch.org/get-started)"


class GpuError(InputError):
    """A GPU that was asked for or booked cannot compute."""


def _diagnosis(error: Exception) -> str:
    """The cause, and what to do about it."""
    said, built_for = str(error).strip().partition("\n")[0], torch.version.cuda
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} was built without CUDA. To use the GPU, {_PICK_A_BUILD}."
    if "no NVIDIA driver" in said:
        return "No NVIDIA driver was found. Install one, or start the container with --gpus all."
    if "driver" in said.lower() or "forward compatibility" in said:
        return (
            f"The NVIDIA driver does not match PyTorch {torch.__version__}, which needs one for CUDA {built_for} "
            f"({said}). `nvidia-smi` shows the newest CUDA that the driver serves. "
            "Update the driver, or install a build of PyTorch for that CUDA (pytorch.org/get-started)."
        )
    if "no kernel image" in said:
        return f"PyTorch {torch.__version__} has no kernels for this GPU's generation. To use it, {_PICK_A_BUILD}."
    if "No CUDA GPUs" in said:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            return "PyTorch finds none. Check that `nvidia-smi` lists one."
        return f"PyTorch finds none, and CUDA_VISIBLE_DEVICES is {visible!r}. Name one that `nvidia-smi` lists."
    return f"A test product failed ({said}). Check it with `nvidia-smi`, or use another."


def check_gpu() -> None:
    """Multiplies two matrices on the current CUDA device. A GPU that PyTorch lists may still be unable to."""
    try:
        ones = torch.ones(8, 8, device="cuda")
        total = (ones @ ones).sum().item()
    except torch.OutOfMemoryError:
        raise
    except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        raise GpuError(f"The GPU cannot be used. {_diagnosis(error)}") from None
    if total != 8**3:
        raise GpuError(f"The GPU cannot be used. A test product gave {total} and not {8**3}. Use another.")


def shows_nvidia_gpu() -> bool:
    """Whether this machine offers one, whatever PyTorch makes of it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")  # the last is Slurm's
    return shutil.which("nvidia-smi") is not None and not hidden


@cache
def _note_idle_gpu() -> None:
    try:
        check_gpu()
    except GpuError as error:
        log.warning(f"Using the CPU. {error}")


def _has_one_worker(settings: TrainSettings) -> bool:
    """Under torchrun, the recipe need not say how many there are."""
    return settings.workers == 1 and os.environ.get("WORLD_SIZE", "1") == "1"


def device_type(settings: TrainSettings) -> str:
    """What `train.device` comes to here. It starts no work on a GPU."""
    if settings.device != "auto":
        return settings.device
    if torch.cuda.is_available():
        return "cuda"
    if shows_nvidia_gpu():
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            return "cuda"  # a scheduler has booked it, so the run must stop and say what is wrong
        _note_idle_gpu()
    return "mps" if _has_one_worker(settings) and torch.backends.mps.is_available() else "cpu"


def choose_device(settings: TrainSettings) -> torch.device:
    """A GPU is never silently replaced by the CPU."""
    kind = device_type(settings)
    if kind == "cuda":
        try:
            check_gpu()
        except GpuError as error:
            raise GpuError(f"train.device is {settings.device}. {error} Or set train.device=cpu.") from None
        return torch.device("cuda", torch.cuda.current_device())
    if kind == "mps":
        if not torch.backends.mps.is_available():
            raise GpuError("train.device is mps, but PyTorch sees no Apple GPU here. Set train.device=auto.")
        if not _has_one_worker(settings):
            raise InputError("train.device is mps, which several workers cannot share. Use one, or train.device=cpu.")
        return torch.device("mps", 0)
    return torch.device("cpu")


def take_own_gpu(local_rank: int) -> None:
    """Under torchrun, before any other use of a GPU: or every worker would take memory on the first."""
    count = torch.cuda.device_count()
    if count > 0 and local_rank >= count:
        raise GpuError(f"Worker {local_rank} has no GPU: this machine shows {count}. Use --nproc-per-node {count}.")
    if torch.cuda.is_available():  # if not, `choose_device` says why
        torch.cuda.set_device(local_rank)


def choose_precision(settings: TrainSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    # Emulated bf16 is slower than fp32.
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if device.type == "mps":
        return "fp32"  # only the newer Macs have bf16
    return "bf16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else "fp32"


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` visits every backend, which is too slow for each step."""
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """Afterwards, the generators of the CPU and of the device are as they were."""
    if device.type == "cpu":
        return torch.random.fork_rng([], device_type="cpu")
    return torch.random.fork_rng([device.index], device_type=device.type)


@cache
def environment(device: torch.device) -> dict[str, str]:
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    elif device.type == "mps":
        hardware = torch.backends.mps.get_name()
    else:
        info = Path("/proc/cpuinfo")
        lines = info.read_text("utf-8").splitlines() if info.exists() else []
        names = [line for line in lines if "model name" in line]
        hardware = names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()
    libraries = {name: version(name) for name in ("torch", "numpy", "pyarrow")}
    return {"hardware": hardware, "python": platform.python_version(), **libraries}
