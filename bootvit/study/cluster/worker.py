"""One worker's part in a run, alike in a Tune actor and under Ray Train."""

import time
from contextlib import suppress
from typing import Literal

import ray
import torch
import torch.distributed as dist

from bootvit.data.sources import warm_source
from bootvit.recipe.resolve import stored_recipe
from bootvit.results.folder import Folder
from bootvit.results.record import Record, describe_error, load_record, read_record
from bootvit.study.cluster.channel import RunEnd, Unfit
from bootvit.study.cluster.job import GpuFault, Job, Outcome
from bootvit.study.cluster.nodes import appears, node_name, node_problem
from bootvit.study.designs.halving import falls_short
from bootvit.training import hardware
from bootvit.training.late_test import lacks_test, score_test
from bootvit.training.learner import Learner
from bootvit.training.loop import fit
from bootvit.training.process_group import ProcessGroup, WorkerLost
from bootvit.training.weights import WEIGHTS

REMINDER_SECONDS = 5.0
# These break CUDA for the process, but a run's own code can cause them on any GPU.
KERNEL_BUGS = ("device-side assert", "illegal memory access", "illegal instruction", "misaligned address")


class Worker:
    def __init__(self, job: Job, device_index: int = 0) -> None:
        """`device_index` is the booked GPU's place among those that this process sees."""
        self.job, self.channel, self.device_index = job, RunEnd(job.setup.mailbox, job.attempt), device_index
        self.node = node_name(ray.util.get_node_ip_address(), ray.get_runtime_context().get_node_id())
        self.uses_cuda = job.placement.gpus > 0 and job.values["train.device"] in ("auto", "cuda")
        self.gpu = f"GPU {ray.get_gpu_ids()[0]}" if self.uses_cuda else ""

    def check_or_retire(self) -> None:
        """An unfit worker never returns. It keeps its booking to the study's end, so that no other run gets it."""
        job = self.job
        torch.set_num_threads(job.placement.cpus)
        data = [(job.values, job.record.data_fingerprint)]  # last, since it may take minutes to fetch
        cause = node_problem(job.setup, []) or self._gpu_problem() or node_problem(job.setup, data)
        while cause:
            self.channel.report_unfit(Unfit(self.node, cause))
            time.sleep(REMINDER_SECONDS)

    def run(self, group: ProcessGroup) -> Outcome:
        """Raises where the process must be replaced: a fellow worker is lost, or CUDA is broken."""
        try:
            record = self._train(group)
        except Exception as error:
            if self.uses_cuda:
                self._raise_if_cuda_broke(error)
            if isinstance(error, WorkerLost | dist.DistError):  # SyncBatchNorm makes its own collectives
                raise
            return Outcome(failure=describe_error(error))
        if self.uses_cuda:
            self._note_gpu(None)
        return Outcome(record)

    def _train(self, group: ProcessGroup) -> Record:
        job = self.job
        # Workers on different nodes may not see the same files.
        stored = group.from_leader(load_record(job.out, job.record.trial_id) if group.leads else None)
        for stage in job.stages.values():
            _await_run(stage, job.setup.patience)
        # Ray may leave a GPU visible to a worker that has not booked it.
        unbooked = not job.placement.gpus and job.values["train.device"] == "auto"
        recipe = stored_recipe(job.values | {"train.device": "cpu"} if unbooked else job.values)
        source = warm_source(recipe.data, job.record.data_fingerprint)
        if stored and stored.finished:
            is_due = group.leads and lacks_test(stored, recipe, source)
            return score_test(stored, recipe, source, job.out, job.stages) if is_due else stored
        watch = self._watch if group.leads else lambda record: None
        return fit(Learner(recipe, source, group, stages=job.stages), job.record, job.out, watch)

    def _watch(self, record: Record) -> Literal["pause", "prune"] | None:
        last = record.history[-1] if record.history else {}
        has_news = self.job.early_stopping and last.get("step") == record.step and record.objective in last
        orders = self.channel.orders(record.model_dump_json() if has_news else None)
        if falls_short(record, orders.cutoffs):
            return "prune"
        return "pause" if orders.stop else None

    def _gpu_problem(self) -> str | None:
        if not self.uses_cuda:
            return None
        if sickness := self.channel.sickness(f"{self.node} {self.gpu}"):
            return f"{self.gpu} {sickness}"
        try:
            if torch.cuda.is_available():
                torch.cuda.set_device(self.device_index)
            hardware.check_gpu()
        except torch.OutOfMemoryError:
            # Runs that share a GPU fill it themselves.
            return f"{self.gpu} is full, though no other run has booked it." if self.job.placement.gpus == 1 else None
        except Exception as error:
            return f"{self.gpu} was booked. {_first_line(error)}"
        return None

    def _raise_if_cuda_broke(self, error: Exception) -> None:
        try:
            with suppress(torch.OutOfMemoryError):
                hardware.check_gpu()
        except Exception:
            if not any(words in str(error) for words in KERNEL_BUGS):
                self._note_gpu(_first_line(error))
            raise GpuFault(f"{self.gpu} of node {self.node}: {_first_line(error)}") from None

    def _note_gpu(self, fault: str | None) -> None:
        self.channel.note_gpu(f"{self.node} {self.gpu}", fault)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") + "."


def _await_run(folder: Folder, patience: float) -> None:
    """If its files never show, loading them says so."""

    def is_there() -> bool:
        record = read_record(folder)
        return record is not None and record.finished and WEIGHTS in folder.names()

    if folder.on_disk:
        appears(folder, is_there, patience)
