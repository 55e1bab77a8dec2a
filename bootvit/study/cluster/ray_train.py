"""One run on several workers, through Ray Train."""

from dataclasses import dataclass
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig, WorkerGroupError
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend

from bootvit.study.cluster.trial import Job, run_job
from bootvit.training.process_group import ProcessGroup


class RunFailed(Exception):
    """The run itself failed. Raised so that Ray Train ends the workers that still wait for this one."""


@dataclass
class PrivateConfig(TorchConfig):
    meeting_file: str = ""

    @property
    def backend_cls(self) -> type:
        return _PrivateBackend


class _PrivateBackend(_TorchBackend):
    """Workers meet in a file. The stock backend's store would listen on every interface."""

    def on_start(self, worker_group: Any, config: PrivateConfig) -> None:
        size, address = len(worker_group), f"file://{config.meeting_file}"
        ray.get([worker_group.execute_single_async(r, _join, config.backend, address, r, size) for r in range(size)])


def _join(backend: str, address: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, address, rank=rank, world_size=size)


def _work(config: dict[str, Job]) -> None:
    if config["job"].placement.gpus:
        torch.cuda.set_device(get_device())
    if failure := run_job(config["job"], ProcessGroup.current()):
        raise RunFailed(failure)


def run_spread(job: Job) -> str | None:
    place, name = job.placement, f"{job.record.trial_id}-{job.tag}"
    # NCCL refuses two workers on one GPU.
    backend = "nccl" if place.gpus == 1 else "gloo"
    private = place.rendezvous and PrivateConfig(backend=backend, meeting_file=f"{place.rendezvous}/{name}")
    # The few bytes of memory let the driver recognise this reservation, should it be left behind.
    resources = {"CPU": place.cpus, "memory": job.tag} | ({"GPU": place.gpus} if place.gpus else {})
    system, path = job.scratch.locate()
    trainer = TorchTrainer(
        _work,
        train_loop_config={"job": job},
        torch_config=private or TorchConfig(backend=backend),
        scaling_config=ScalingConfig(num_workers=place.workers, use_gpu=place.gpus > 0, resources_per_worker=resources),
        run_config=RunConfig(name=name, storage_path=path, storage_filesystem=system),
    )
    try:
        trainer.fit()
    except WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, RunFailed):
                return str(failure)
        raise
    return None
