"""One run inside Ray: in a reused Tune actor, or from there through Ray Train."""

from typing import Any

import torch
from ray import tune

from bootvit.study.cluster.job import Job
from bootvit.study.cluster.worker import Worker
from bootvit.training.process_group import ProcessGroup


class Trial(tune.Trainable):
    """The whole run is one step. The process outlives it, with its imports and data kept warm."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        job: Job = self.config["job"]
        if job.placement.workers > 1:
            from bootvit.study.cluster.ray_train import run_on_workers  # Ray Train is slow to import

            return {"done": True, "outcome": run_on_workers(job, self.logdir)}
        worker = Worker(job)
        worker.check_or_retire()
        outcome = worker.run(ProcessGroup())
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # other runs may share the GPU
        return {"done": True, "outcome": outcome}
