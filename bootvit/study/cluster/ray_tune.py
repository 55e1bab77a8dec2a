"""Has Ray Tune work through the queue. Tune's own state is never read back, so it is disposable."""

import logging
import secrets
import tempfile
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from bootvit.results.folder import Folder
from bootvit.results.record import run_folder
from bootvit.study.cluster import nodes
from bootvit.study.cluster.connection import environment
from bootvit.study.cluster.plugin_transfer import Shipment
from bootvit.study.cluster.trial import STOP_FILE, Job, Placement, Trial
from bootvit.study.queue import Queue

# Runs in flight for each that fits. The surplus keeps actors warm and asks an autoscaler for more nodes.
OVERBOOKING = 1.5
GRACE_SECONDS = 15.0  # for runs to save, once they are asked to stop
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e18",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the real limit
}


class _Dispatcher(Searcher):
    """Hands Tune as many runs as the cluster has room for at the moment."""

    def __init__(
        self, queue: Queue, placement: Placement, scratch: Folder, plugins: Shipment, should_stop: Callable[[], bool]
    ) -> None:
        super().__init__()
        self.queue, self.placement, self.scratch, self.should_stop = queue, placement, scratch, should_stop
        self.plugins = plugins
        self.flying: dict[str, Job] = {}
        self.training: set[str] = set()
        self.stop_by: float | None = None
        self._room, self._room_due = 0.0, 0.0

    def room(self) -> float:
        if time.monotonic() >= self._room_due:
            fitting = nodes.slots(nodes.present_nodes(), self.placement) // self.placement.workers
            self._room, self._room_due = OVERBOOKING * max(1, fitting), time.monotonic() + 1
        return self._room

    def suggest(self, tune_id: str) -> Any:
        if self.stopping():
            return Searcher.FINISHED
        if len(self.flying) >= self.room():
            return None
        if (trial_id := self.queue.take()) is None:
            # Not finished while runs fly: one may be lost and come back.
            return Searcher.FINISHED if self.queue.exhausted else None
        queue, record = self.queue, self.queue.blank_record(trial_id)
        ledger, recipe = queue.ledger, queue.active[trial_id].recipe
        out = ledger.tables_of(recipe).out
        cutoffs, tag = queue.cutoffs(trial_id), 1 + secrets.randbelow(2**22)
        stages = {
            key: run_folder(ledger.tables_of(other).out, ledger.contents.run_id(other))
            for key, other in recipe.earlier.items()
        }
        job = Job(recipe.flat(), stages, record, out, self.scratch, self.plugins, self.placement, cutoffs, tag)
        self.flying[tune_id] = job
        return {"job": job}

    def land(self, trial: Any) -> str:
        self.training.discard(trial.trial_id)
        job = self.flying.pop(trial.trial_id)
        if self.placement.workers > 1:
            nodes.release(job.tag)
        return job.record.trial_id

    def stopping(self) -> bool:
        if self.stop_by is None and self.should_stop():
            self.stop_by = time.monotonic() + GRACE_SECONDS
            self.scratch.write(STOP_FILE, b"")
        return self.stop_by is not None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Left to `_Outcomes`, which is told the cause of an error too."""

    def save(self, checkpoint_path: str) -> None:
        """The runs' records are the state."""


class _Outcomes(tune.Callback):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self.dispatcher = dispatcher

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.dispatcher.training.add(trial.trial_id)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self.dispatcher.queue.ended(self.dispatcher.land(trial), trial.last_result["failure"])

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self.dispatcher.queue.ended(self.dispatcher.land(trial), death=str(trial.get_error()))


class _Stopper(tune.Stopper):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __call__(self, trial_id: str, result: Any) -> bool:
        return False

    def __reduce__(self) -> Any:
        # Tune pickles its configuration, which must not drag the whole study along.
        return tune.stopper.NoopStopper, ()

    def stop_all(self) -> bool:
        state = self.dispatcher
        return state.stopping() and (not state.training or time.monotonic() > (state.stop_by or 0))


def work_through(
    queue: Queue, placement: Placement, scratch: Folder, plugins: Shipment, should_stop: Callable[[], bool]
) -> None:
    dispatcher = _Dispatcher(queue, placement, scratch, plugins, should_stop)
    if placement.workers == 1:
        resources = {"CPU": placement.cpus, "GPU": placement.gpus}
    else:
        # Ray Train reserves the workers itself. A core held here could be the one that they wait for.
        # The driver's node also outlives spot workers.
        resources = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # a lost worker is routine here, and would print a traceback
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage, environment(_TUNE_SETTINGS):
            tune.run(
                Trial,
                search_alg=dispatcher,
                callbacks=[_Outcomes(dispatcher)],
                stop=_Stopper(dispatcher),
                resources_per_trial=tune.PlacementGroupFactory([resources]),
                num_samples=-1,
                reuse_actors=True,
                raise_on_failed_trial=False,
                trial_dirname_creator=lambda trial: trial.trial_id,
                storage_path=storage,
                verbose=0,
            )
    finally:
        logger.setLevel(level)
        for job in dispatcher.flying.values():
            nodes.release(job.tag)
