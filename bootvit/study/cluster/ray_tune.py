"""Has Ray Tune place and run the dispatcher's jobs. Tune's own state is never read back, so it is disposable."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from bootvit.study.cluster.channel import on_this_node
from bootvit.study.cluster.connection import environment
from bootvit.study.cluster.dispatcher import Dispatcher
from bootvit.study.cluster.job import Placement
from bootvit.study.cluster.trial import Trial

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e18",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the real limit
}


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, attempt: str) -> Any:
        self.dispatcher.tick()  # while it has no trial, Tune calls nothing else
        if job := self.dispatcher.next_job(attempt):
            return {"job": job}
        # Not finished while runs fly: one may be lost and come back.
        return Searcher.FINISHED if self.dispatcher.stopping or self.dispatcher.is_done else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Left to `_Events`, which is told the cause of an error too."""

    def save(self, checkpoint_path: str) -> None:
        """The runs' records are the state."""


class _Events(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self._error: Exception | None = None

    @contextmanager
    def _raised_at_next_step(self) -> Iterator[None]:
        """Tune would take the driver's error for the trial's, and the study would wait for that run for ever."""
        try:
            yield
        except Exception as error:
            self._error = error

    def on_step_begin(self, **_: Any) -> None:
        if self._error:
            raise self._error
        self.dispatcher.tick()

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.dispatcher.training.add(trial.trial_id)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        outcome = trial.last_result.pop("outcome")  # or Tune would keep every history
        with self._raised_at_next_step():
            self.dispatcher.ended(trial.trial_id, outcome)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        # `get_error` would look in Tune's storage, which the file has not reached yet.
        report = Path(trial.error_file).read_text(errors="replace").strip()
        with self._raised_at_next_step():
            self.dispatcher.died(trial.trial_id, f"{report.splitlines()[-1]}\n\n{report}")


class _Stopper(tune.Stopper):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __call__(self, trial_id: str, result: Any) -> bool:
        return False

    def __reduce__(self) -> Any:
        # Tune pickles its configuration, which must not drag the whole study along.
        return tune.stopper.NoopStopper, ()

    def stop_all(self) -> bool:
        return self.dispatcher.is_done


def _booking(placement: Placement) -> Any:
    """What the Tune actor itself holds."""
    if placement.workers == 1:
        return tune.PlacementGroupFactory([placement.bundle])
    # Ray Train reserves the workers itself. A core held here could be the one that they wait for.
    token = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    return tune.PlacementGroupFactory([token], bundle_label_selector=[on_this_node()])


def work_through(dispatcher: Dispatcher) -> None:
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # a lost worker is routine here, and would print a traceback
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage, environment(_TUNE_SETTINGS):
            tune.run(
                Trial,
                search_alg=_Searcher(dispatcher),
                callbacks=[_Events(dispatcher)],
                stop=_Stopper(dispatcher),
                resources_per_trial=_booking(dispatcher.capacity.placement),
                num_samples=-1,
                reuse_actors=True,
                raise_on_failed_trial=False,
                trial_dirname_creator=lambda trial: trial.trial_id,
                storage_path=storage,
                verbose=0,
            )
    finally:
        logger.setLevel(level)
