"""Decides which run goes next and what becomes of one that ends. It knows nothing of Ray."""

import logging
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace

from bootvit.results.record import Record, load_record, record_failure
from bootvit.study.designs.fixed import Run
from bootvit.study.designs.halving import Group, Rungs, group_of
from bootvit.study.designs.schedule import study_runs
from bootvit.study.ledger import Ledger
from bootvit.training.late_test import lacks_test

ATTEMPTS = 4  # of a run whose worker keeps dying at the same step
FIRST_FEW = 4


class Queue:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.tables = ledger, ledger.tables
        self.rungs = Rungs()
        self.active: dict[str, Run] = {}
        self.first_arm = {trial_id: record.arm for trial_id, record in ledger.counted().items()}
        self.fatal: str | None = None  # why the study cannot go on
        self._source: Iterator[Run | None] | None = None
        self._waiting: dict[str, list[str]] = {}  # runs, and the ones that they build on
        self._ready: deque[str] = deque()
        self._deaths: Counter[tuple[str, int]] = Counter()
        self._started: list[str] = []
        self._ended: set[str] = set()
        self._groups: dict[str, Group] = {}  # of the active runs that compete at the rungs
        self._stages = ledger.study.stages()  # others need these arms' weights
        if ledger.study.settings.early_stopping:
            for trial_id in ledger.counted():
                if (record := load_record(self.tables.out, trial_id)) and record.stage == "search":
                    self.rungs.add(group_of(record.arm, record.config), record)

    def feed(self, runs: Iterator[Run | None]) -> None:
        self._source = runs

    def feed_arms(self, arms: list[str]) -> None:
        self.feed(study_runs(self.ledger, arms))

    @property
    def exhausted(self) -> bool:
        return self._source is None and not self.active

    def is_wanted(self, run: Run, trial_id: str) -> bool:
        """False for a run that has trained already, in this arm or another, unless it has yet to be tested."""
        self.ledger.take_over(run, trial_id)
        if self.first_arm.setdefault(trial_id, run.arm) != run.arm:
            others = self.ledger.other_arms.setdefault(trial_id, [])
            if run.arm not in others:
                others.append(run.arm)
        if trial_id in self.active or trial_id in self._ended:
            return False
        return (record := self.ledger.settled(trial_id)) is None or self._lacks_test(run, record)

    def _lacks_test(self, run: Run, record: Record) -> bool:
        return lacks_test(record, run.recipe, self.ledger.contents.source(run.recipe))

    def review(self) -> bool:
        """Whether anything is left to train. On the way, runs are taken from other outputs and shared among arms."""
        has_work = False
        for run in study_runs(self.ledger, self.ledger.study.arms):
            # Further proposals are better made later, from more results.
            if run is None or (has_work and self.ledger.study.settings.is_guided):
                return True
            has_work |= self.is_wanted(run, self.ledger.contents.run_id(run.recipe))
        return has_work

    def take(self) -> str | None:
        """The next run's id, or None if there is none for now."""
        if not self.backlog(1):
            return None
        trial_id = self._ready.popleft()
        self.ledger.tables_of(self.active[trial_id].recipe).follow(trial_id)
        return trial_id

    def backlog(self, most: int) -> int:
        """How many runs could start now, up to `most`."""
        while len(self._ready) < most and self._source:
            run = next(self._source, False)
            if run is None:
                break
            if isinstance(run, Run):
                self._admit(run)
            else:
                self._source = None
        return min(most, len(self._ready))

    def _admit(self, run: Run) -> str:
        if self.is_wanted(run, trial_id := self.ledger.contents.run_id(run.recipe)):
            self.active[trial_id] = run
            if run.stage == "search" and not run.recipe.is_guide:
                self._groups[trial_id] = group_of(run.arm, run.recipe.flat())
            self._waiting[trial_id] = [self._admit(earlier) for earlier in run.earlier().values()]
            self._release(trial_id)
        return trial_id

    def _release(self, trial_id: str) -> None:
        """Lets a run go once those that it builds on have ended."""
        if trial_id not in self._waiting or any(other in self.active for other in self._waiting[trial_id]):
            return
        earlier = [self.ledger.record(other) for other in self._waiting.pop(trial_id)]
        if broken := next((record for record in earlier if record and record.status != "completed"), None):
            cause = f": {broken.error}" if broken.error else "."
            self.ended(
                trial_id, f"It builds on run {broken.trial_id} of arm {broken.arm}, which {broken.status}{cause}"
            )
        else:
            self._started.append(trial_id)
            self._ready.append(trial_id)

    def blank_record(self, trial_id: str) -> Record:
        return self.ledger.blank_record(replace(self.active[trial_id], arm=self.first_arm[trial_id]))

    def observe(self, live: Record) -> None:
        """Takes the scores of a run under way."""
        if self._competes(live.trial_id):
            self.rungs.add(self._groups[live.trial_id], live)

    def cutoffs(self, trial_id: str) -> dict[float, float]:
        """The scores that the run must reach, as they stand now. There are none for a run that may not be stopped."""
        if not self._competes(trial_id) or self.active[trial_id].arm in self._stages:
            return {}
        return self.rungs.cutoffs(self._groups[trial_id])

    def _competes(self, trial_id: str) -> bool:
        return self.ledger.study.settings.early_stopping and trial_id in self._groups

    def put_back(self, trial_id: str) -> None:
        """For a run that its machine let down. It goes next, and nothing is held against it."""
        self._ready.appendleft(trial_id)

    def ended(
        self, trial_id: str, failure: str | None = None, death: str = "it left no result", record: Record | None = None
    ) -> None:
        """`failure` is the run's own. A run that neither failed nor finished lost its worker, and goes again.

        `record` is the result as the worker sent it. A shared disk may not show the run's file for a minute.
        """
        run = self.active[trial_id]
        tables = self.ledger.tables_of(run.recipe)
        tables.unfollow(trial_id)
        record = tables.add(record) if record else tables.read(trial_id)
        if not failure and (not record or not record.finished or self._lacks_test(run, record)):
            # Pre-emption is not the run's fault, so only deaths without progress count against it.
            self._deaths[place := (trial_id, record.checkpoint_step if record else 0)] += 1
            if self._deaths[place] < ATTEMPTS:
                self._ready.append(trial_id)
                return
            failure = f"Its worker died {ATTEMPTS} times, perhaps out of memory: {death}"
        if failure:
            record = tables.add(record_failure(tables.out, self.blank_record(trial_id), failure))
        assert record is not None
        if failure and self._lacks_test(run, record):
            cause = failure.partition("\n")[0]
            logging.getLogger("bootvit").warning(f"Run {trial_id} stays without a test score. {cause}")
        del self.active[trial_id]
        self._ended.add(trial_id)
        self.observe(record)
        self._groups.pop(trial_id, None)
        if record.status == "failed":
            self.ledger.failed[trial_id] = record.error or ""
            self._check_failures(record.error or "")
        for other in [other for other, needs in self._waiting.items() if trial_id in needs]:
            self._release(other)

    def _check_failures(self, latest: str) -> None:
        # By order of starting: runs that fail end sooner than the good ones beside them.
        causes = [self.ledger.failed.get(trial_id) for trial_id in self._started[:FIRST_FEW]]
        without_numbers = {re.sub(r"\w*\d\w*", "", cause) for cause in causes if cause}
        alike = len(causes) == FIRST_FEW and all(causes) and len(without_numbers) == 1
        if "No space left on device" in latest or "Disk quota exceeded" in latest:
            self.fatal = f"The disk is full: {latest}"
        elif alike and not any(record.finished for record in self.tables.records.values()):
            self.fatal = f"The first {FIRST_FEW} runs all failed alike: {causes[0]}"
