"""One run on several workers, through Ray Train."""

from contextlib import nullcontext

import ray
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig, WorkerGroupError, get_context
from ray.train.backend import Backend
from ray.train.collective import barrier, broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from bootvit.study.cluster.job import GpuFault, Job, Outcome
from bootvit.study.cluster.worker import Worker
from bootvit.training.process_group import ProcessGroup


class RunFailed(Exception):
    """The run itself failed. Raised so that Ray Train ends the workers that still wait for this one."""


class _BareBackend(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs


class BareConfig(TorchConfig):
    """Leaves the process group and the device to the workers.

    The stock backend listens on every interface. On a GPU that PyTorch cannot use it fails before any check of ours
    could say why, and Train tries again for ever.
    """

    backend_cls = _BareBackend
    train_func_context = nullcontext


def join_group(backend: str, meeting_file: str | None) -> None:
    rank, size = get_context().get_world_rank(), get_context().get_world_size()
    store: dist.Store
    if meeting_file:
        store = dist.FileStore(meeting_file, size)
    elif rank == 0:
        store = server = dist.TCPStore(ray.util.get_node_ip_address(), 0, size, is_master=True, wait_for_workers=False)
        broadcast_from_rank_zero((server.host, server.port))
    else:
        host, port = broadcast_from_rank_zero(None)
        store = dist.TCPStore(host, port, size)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)


def _work(config: dict[str, Job]) -> Outcome:
    job = config["job"]
    worker = Worker(job, get_device().index or 0)
    worker.check_or_retire()
    barrier()  # beside an unfit worker, the others wait here and write nothing
    # NCCL refuses two workers on one GPU.
    backend = "nccl" if worker.uses_cuda and job.placement.gpus == 1 else "gloo"
    join_group(backend, job.setup.rendezvous and f"{job.setup.rendezvous}/{job.attempt}")
    outcome = worker.run(ProcessGroup.current())
    if outcome.failure:
        raise RunFailed(outcome.failure)
    barrier()  # the leader may still be writing
    dist.destroy_process_group()
    return outcome


def run_on_workers(job: Job, storage: str) -> Outcome:
    """`storage` is for Train's own state, which no other node reads."""
    place = job.placement
    trainer = TorchTrainer(
        _work,
        train_loop_config={"job": job},
        torch_config=BareConfig(),
        scaling_config=ScalingConfig(
            num_workers=place.workers, use_gpu=place.gpus > 0, resources_per_worker=place.bundle
        ),
        run_config=RunConfig(name=job.attempt, storage_path=storage),
    )
    try:
        return trainer.fit().return_value
    except WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, GpuFault):
                raise failure from None
        for failure in error.worker_failures.values():
            if isinstance(failure, RunFailed):
                return Outcome(failure=str(failure))
        raise
