"""Turns the queue's runs into jobs, as many as the cluster has room for, and keeps in touch with them."""

import time
from collections.abc import Callable

import ray

from bootvit.results.record import Record
from bootvit.study.cluster.capacity import Capacity
from bootvit.study.cluster.channel import DriverEnd
from bootvit.study.cluster.internals import abandoned_reservations
from bootvit.study.cluster.job import Job, Outcome, Setup
from bootvit.study.queue import Queue

OVERBOOKING = 1.5  # runs in flight for each that fits; the surplus keeps actors warm
GRACE_SECONDS = 15.0  # for runs to save, once they are asked to stop
SURVEY_SECONDS, SWEEP_SECONDS = 1.0, 5.0
DYING_SECONDS = 120.0  # for Ray to learn that a Train controller has gone with its trial


class Dispatcher:
    def __init__(
        self, queue: Queue, capacity: Capacity, setup: Setup, channel: DriverEnd, should_stop: Callable[[], bool]
    ) -> None:
        self.queue, self.capacity, self.setup, self.channel = queue, capacity, setup, channel
        self.should_stop = should_stop
        self.flying: dict[str, str] = {}  # by attempt, the run
        self.training: set[str] = set()  # the attempts that have an actor
        self._stop_by: float | None = None
        self._survey_due = self._sweep_due = 0.0
        self._sweep_until = time.monotonic() + DYING_SECONDS  # an earlier dispatcher's runs may still be ending

    def next_job(self, attempt: str) -> Job | None:
        if self.stopping or len(self.flying) >= OVERBOOKING * max(1, self.capacity.runs):
            return None
        if (trial_id := self.queue.take()) is None:
            return None
        self.flying[attempt] = trial_id
        ledger, recipe = self.queue.ledger, self.queue.active[trial_id].recipe
        return Job(
            attempt=attempt,
            values=recipe.flat(),
            stages=ledger.stages_of(recipe),
            record=self.queue.blank_record(trial_id),
            out=ledger.tables_of(recipe).out,
            placement=self.capacity.placement,
            setup=self.setup,
            early_stopping=ledger.study.settings.early_stopping,
        )

    def ended(self, attempt: str, outcome: Outcome) -> None:
        if trial_id := self._land(attempt):
            self.queue.ended(trial_id, outcome.failure, record=outcome.record)

    def died(self, attempt: str, cause: str) -> None:
        self._sweep_until = time.monotonic() + DYING_SECONDS
        if trial_id := self._land(attempt):
            self.queue.ended(trial_id, death=cause)

    def _land(self, attempt: str) -> str | None:
        """None for a retired attempt, whose run has gone back to the queue already."""
        self.training.discard(attempt)
        self.capacity.retired.pop(attempt, None)
        return self.flying.pop(attempt, None)

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    @property
    def is_done(self) -> bool:
        if self._stop_by is None:
            return self.queue.exhausted
        return not self.training or time.monotonic() > self._stop_by

    def tick(self) -> None:
        """Called several times a second."""
        now = time.monotonic()
        if (self.should_stop() or self.capacity.problem) and not self.stopping:
            self._stop_by = now + GRACE_SECONDS
        self._exchange_mail()
        if now >= self._survey_due and not self.stopping:
            self._survey_due = now + SURVEY_SECONDS
            self.capacity.update()
            if self.flying:  # real runs go first
                self.capacity.ask_for_more()
        if self._sweep_due <= now < self._sweep_until:
            self._sweep_due = now + SWEEP_SECONDS
            self._sweep()

    def close(self) -> None:
        self.capacity.close()
        self._sweep()

    def _exchange_mail(self) -> None:
        mail = self.channel.collect()
        for attempt, record in mail.records.items():
            if attempt in self.flying:
                self.queue.observe(Record.model_validate_json(record))
        for attempt, unfit in mail.unfit.items():
            if attempt in self.flying:
                self.training.discard(attempt)
                self.queue.put_back(self.flying.pop(attempt))
                self.capacity.retire(attempt, unfit)
        if self.channel.is_due:
            self.channel.send(self.stopping, {attempt: self.queue.cutoffs(run) for attempt, run in self.flying.items()})

    def _sweep(self) -> None:
        """Frees what a killed run on several workers has left booked."""
        for reservation in abandoned_reservations():
            ray.util.remove_placement_group(reservation)
