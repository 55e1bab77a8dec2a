"""A plugin that plays a node's GPUs: 0 is dead, 1 passes its check and then breaks, and the others work."""

import os
import time
from pathlib import Path

import ray
import torch.distributed as dist

from bootvit.methods.alone import Scratch
from bootvit.training import hardware

broken = False


def gpu():
    return int(ray.get_gpu_ids()[0]) if ray.is_initialized() and ray.get_gpu_ids() else None


def check_gpu():
    if gpu() == 0 or broken:
        raise hardware.GpuError("The GPU cannot be used. A test product failed.")


hardware.check_gpu = check_gpu
init_process_group = dist.init_process_group
dist.init_process_group = lambda backend, **options: init_process_group("gloo", **options)  # NCCL needs real GPUs


class OnSickGpus(Scratch, name="on_sick_gpus"):
    def forward(self, batch, progress):
        global broken
        if gpu() == 1:
            broken = True
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered\nCUDA kernel errors might be late.")
        while gpu() and not Path(os.environ["RAY_TMPDIR"], "go").exists():  # so that the sick ones get more runs
            time.sleep(0.1)
        return super().forward(batch, progress)
