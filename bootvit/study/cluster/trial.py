"""One run inside Ray: in a reused Tune actor, or from there through Ray Train."""

import socket
import time
from dataclasses import dataclass
from typing import Any, Literal

import torch
from ray import tune

from bootvit.data.sources import warm_source
from bootvit.errors import InputError
from bootvit.recipe.resolve import stored_recipe
from bootvit.results.folder import Folder
from bootvit.results.record import Record, describe_error, load_record
from bootvit.study.cluster.plugin_transfer import Shipment, receive
from bootvit.study.designs.halving import falls_short
from bootvit.training.learner import Learner
from bootvit.training.loop import fit
from bootvit.training.process_group import ProcessGroup, WorkerLost

MARKER_FILE, STOP_FILE = "visible", "stop"  # in the scratch folder, written by the driver
_STOP_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int  # of each worker, as is the share of a GPU
    gpus: float
    rendezvous: str | None  # a folder for workers to meet in, if the Ray is private


@dataclass(frozen=True, repr=False)  # Tune names a folder after the repr
class Job:
    values: dict[str, Any]  # the resolved recipe
    stages: dict[str, Folder]  # by key, the finished runs that it builds on
    record: Record
    out: Folder
    scratch: Folder  # visible to every node, and removed when the command ends
    plugins: Shipment
    placement: Placement
    cutoffs: dict[float, float]
    tag: int  # marks the resources that this attempt reserves


def check_output(scratch: Folder) -> None:
    if scratch.read(MARKER_FILE) is None:
        raise InputError(
            f"{socket.gethostname()} cannot see the output {Folder(scratch.root)}. Use a shared folder or a bucket."
        )


def run_job(job: Job, group: ProcessGroup) -> str | None:
    """Trains, and returns the cause if the run failed. The loss of a fellow worker is raised, to be retried."""
    torch.set_num_threads(job.placement.cpus)
    poll_due, stopping = 0.0, False

    def watch(record: Record) -> Literal["pause", "prune"] | None:
        nonlocal poll_due, stopping
        if group.leads and time.monotonic() >= poll_due:
            poll_due, stopping = time.monotonic() + _STOP_POLL_SECONDS, job.scratch.read(STOP_FILE) is not None
        return "prune" if falls_short(record, job.cutoffs) else "pause" if stopping else None

    try:
        # A node that joined after the first inspection would otherwise train into a folder of its own.
        check_output(job.scratch)
        receive(job.plugins, job.scratch)
        if not ((stored := load_record(job.out, job.record.trial_id)) and stored.finished):
            # Ray may leave a GPU visible to a worker that has not booked it.
            device = {} if job.placement.gpus else {"train.device": "cpu"}
            recipe = stored_recipe(job.values | device)
            source = warm_source(recipe.data, job.record.data_fingerprint)
            fit(Learner(recipe, source, group, stages=job.stages), job.record, job.out, watch)
    except WorkerLost:
        raise
    except Exception as error:
        return describe_error(error)
    return None


class Trial(tune.Trainable):
    """The whole run is one step. The process outlives it, with its imports and data kept warm."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        job: Job = self.config["job"]
        if job.placement.workers > 1:
            from bootvit.study.cluster.ray_train import run_spread  # Ray Train is slow to import

            return {"done": True, "failure": run_spread(job)}
        failure = run_job(job, ProcessGroup())
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # other runs may share the GPU
        return {"done": True, "failure": failure}
