"""When a run under way writes its record and its checkpoint."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bootvit.results.folder import Folder
from bootvit.results.record import Record, run_folder
from bootvit.training.checkpoint import save_checkpoint, save_weights, tidy
from bootvit.training.learner import Learner

RECORD_SECONDS, CHECKPOINT_SECONDS = 2.0, 10.0


def _next_save(begun: float, least: float) -> float:
    """When to save again, so that saving takes at most 2 % of the time."""
    now = time.perf_counter()
    return now + max(least, 50 * (now - begun))


class Saver:
    """Every worker has one, and only the leader's writes."""

    def __init__(self, learner: Learner, record: Record, out: Folder, seconds_before: float) -> None:
        self.learner, self.record, self.out = learner, record, out
        self.folder, self.writes = run_folder(out, record.trial_id), learner.group.leads
        now = time.perf_counter()
        self.started, self.warned = now - seconds_before, False
        self.record_due, self.checkpoint_due = now, self._next_checkpoint(now)

    def save_if_due(self, epoch_state: Callable[[], dict[str, Any]]) -> None:
        """A write that fails is left for the next time: it is not worth the run."""
        if (begun := time.perf_counter()) >= self.checkpoint_due:
            with self._skipped_on_failure():
                self._write_checkpoint(epoch_state(), patient=False)
            self.checkpoint_due = self._next_checkpoint(begun)
        self.save_record_if_due()

    def save_record_if_due(self) -> None:
        if (begun := time.perf_counter()) >= self.record_due:
            with self._skipped_on_failure():
                self._write_record(patient=False)
            self.record_due = _next_save(begun, RECORD_SECONDS)

    def pause(self, epoch_state: dict[str, Any]) -> None:
        self._write_checkpoint(epoch_state, patient=True)
        self._write_record(patient=True)

    def finish(self) -> None:
        """In this order, a kill at any point leaves either a finished run or one that resumes."""
        if self.writes and self.record.status == "completed":
            save_weights(self.folder, self.learner)
        self._write_record(patient=True)
        if self.writes:
            with suppress(OSError):  # what is left over costs only space
                tidy(self.folder)

    def _write_record(self, *, patient: bool) -> None:
        self.record.seconds = time.perf_counter() - self.started
        if self.writes:
            self.record.save(self.out, patient=patient)

    def _write_checkpoint(self, epoch_state: dict[str, Any], *, patient: bool) -> None:
        record, seconds = self.record, time.perf_counter() - self.started
        if self.writes:
            progress = {"step": record.step, "history": record.history, "seconds": seconds, "epoch": epoch_state}
            save_checkpoint(self.folder, self.learner, progress, patient=patient)
        record.checkpoint_step = record.step

    def _next_checkpoint(self, begun: float) -> float:
        asked = self.learner.recipe.train.checkpoint_seconds
        return _next_save(begun, CHECKPOINT_SECONDS) if asked is None else time.perf_counter() + asked

    @contextmanager
    def _skipped_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.warned:
                logging.getLogger("bootvit").warning(
                    f"Progress could not be saved in {self.folder} ({error}). Training goes on, and will try again."
                )
            self.warned = True
