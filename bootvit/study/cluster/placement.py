"""Decides what a run's workers book, and refuses a run that the cluster can never hold."""

import logging
import math
import sys
from collections.abc import Mapping
from typing import Any

import ray

from bootvit.errors import InputError
from bootvit.schema import Recipe
from bootvit.study.cluster import internals
from bootvit.study.cluster.autoscaler import Bundles, can_provide
from bootvit.study.cluster.job import Placement
from bootvit.study.spec.study import Study

log = logging.getLogger("bootvit")


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def workers_on(resources: Mapping[str, float], placement: Placement) -> int:
    """How many workers fit on one node."""
    by_gpu = resources.get("GPU", 0) * math.floor(1 / placement.gpus + 1e-9) if placement.gpus else math.inf
    return int(min(resources.get("CPU", 0) // placement.cpus, by_gpu))


def workers_now(placement: Placement) -> int:
    return sum(workers_on(node["Resources"], placement) for node in live_nodes())


class Placer:
    """Asks the cluster each question once."""

    def __init__(self, study: Study, is_private: bool, deadline: float) -> None:
        self.study, self.is_private, self.deadline = study, is_private, deadline
        self.autoscales = not is_private and internals.has_autoscaler()
        self._placements: dict[tuple[int, str], Placement] = {}

    def place(self, recipe: Recipe) -> Placement:
        if (key := (recipe.train.workers, recipe.train.device)) not in self._placements:
            self._placements[key] = self._place(*key)
        return self._placements[key]

    def _place(self, workers: int, device: str) -> Placement:
        cpus, gpus = self.study.settings.cpus, self.study.settings.gpus
        if gpus == 0 and device == "cuda":
            raise InputError(f"{self.study.origin}train.device is cuda, but gpus is 0. Change one of them.")
        # Ray counts a Mac's GPU too, but only CUDA's are booked.
        wants_gpu = device == "cuda" or (device == "auto" and sys.platform != "darwin")
        default_share = 1.0 if wants_gpu else 0.0
        placement = Placement(workers, cpus, default_share if gpus is None else gpus)
        if self._holds(placement):
            return placement
        if gpus is None and device == "auto" and placement.gpus and not self._has_gpus():
            if not self.is_private:
                log.warning("This cluster has no GPU and can start none, so the runs train on its CPUs.")
            if self._holds(placement := Placement(workers, cpus, 0.0)):
                return placement
        limit = f"the cluster can hold at most {workers_now(placement)} such workers"
        if self.autoscales:
            limit += " now, and its autoscaler cannot start enough. Check its node types and max_workers"
        raise InputError(f"{self.study.origin}A run needs {placement}, but {limit}. Ask for less, or add nodes.")

    def _holds(self, placement: Placement) -> bool:
        bundles = [placement.bundle] * placement.workers
        return workers_now(placement) >= placement.workers or self._can_start(bundles, str(placement))

    def _has_gpus(self) -> bool:
        return any(node["Resources"].get("GPU") for node in live_nodes()) or self._can_start([{"GPU": 1}], "any GPU")

    def _can_start(self, bundles: Bundles, what: str) -> bool:
        if self.autoscales:
            log.info(f"Asking the autoscaler for {what}.")
            return can_provide(bundles, self.deadline)
        if not self.is_private and internals.has_old_autoscaler():
            raise InputError(
                f"The cluster has no room for {what} now, and its autoscaler does not say what it can start. "
                "Start the head with RAY_enable_autoscaler_v2=1, or start the nodes first. On CPUs, set gpus=0."
            )
        return False
