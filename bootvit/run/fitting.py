"""Trains one run in this process: its guide first, if it has one of its own."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import nn

from bootvit.data.base import Source
from bootvit.results.folder import Folder
from bootvit.results.record import (
    GUIDE_ARM,
    Record,
    describe_error,
    guides_folder,
    load_record,
    record_failure,
    run_folder,
)
from bootvit.results.tables import Tables
from bootvit.schema import GUIDE, Recipe
from bootvit.text import duration
from bootvit.training.hardware import choose_device, own_random_state
from bootvit.training.identity import Contents
from bootvit.training.interruption import interruption
from bootvit.training.late_test import lacks_test, score_test
from bootvit.training.learner import Learner
from bootvit.training.loop import fit
from bootvit.training.process_group import ProcessGroup
from bootvit.training.timing import measure

log = logging.getLogger("bootvit")


@contextmanager
def _isolated(recipe: Recipe) -> Iterator[None]:
    """From the caller's random state and `no_grad`."""
    with own_random_state(choose_device(recipe.train)), torch.enable_grad():
        yield


@dataclass(frozen=True)
class Fitting:
    source: Source
    contents: Contents
    group: ProcessGroup
    progress: Callable[[Record], None] | None

    def run(self, recipe: Recipe, model: nn.Module | None, record: Record, out: Folder) -> Record:
        with _isolated(recipe):
            if (guide := recipe.own_guide()) is None:
                if recipe.train.preset == "fast":
                    self._forecast(self._seconds_left(recipe, model, record, out))
                return self._fit(recipe, model, record, out, {})

            guides, guide_record = guides_folder(out), self.contents.new_record(guide, arm=GUIDE_ARM)
            # This also finds what is wrong with the ViT's settings before the guide has taken its time.
            seconds = self._seconds_left(recipe, model, record, out)
            self._forecast(seconds + self._seconds_left(guide, None, guide_record, guides))
            guide_record = self._guide(guide, guide_record, guides)
            if guide_record.status == "completed":
                return self._fit(recipe, model, record, out, {GUIDE: run_folder(guides, guide_record.trial_id)})
        error = f"Its guide diverged, with {guide_record.error}. Lower method.guide_lr"
        record = record.model_copy(update={"status": "diverged", "error": error})
        if self.group.leads:
            record.save(out)
        return record

    def with_test(self, recipe: Recipe, model: nn.Module | None, stored: Record, out: Folder) -> Record:
        """A finished run's record, with the test score if the run skipped it and the recipe asks for it."""
        if not lacks_test(stored, recipe, self.source):
            return stored
        stages = {}
        if guide := recipe.own_guide():
            guides, guide_id = guides_folder(out), self.contents.run_id(guide)
            stages[GUIDE] = run_folder(guides, guide_id)
            if guide_record := self.group.from_leader(load_record(guides, guide_id)):
                self.with_test(guide, None, guide_record, guides)
        if self.group.leads:
            log.info(f"Scoring the stored weights of run {stored.trial_id} on the test split.")
            with _isolated(recipe):
                stored = score_test(stored, recipe, self.source, out, stages, model)
            if recipe.is_guide:
                Tables(out).refresh()
        return self.group.from_leader(stored)

    def _seconds_left(self, recipe: Recipe, model: nn.Module | None, record: Record, out: Folder) -> float:
        stored = load_record(out, record.trial_id)
        if stored and stored.finished:
            return 0.0
        done = stored.checkpoint_step / stored.steps if stored and stored.steps else 0.0
        # Under torchrun the recipe need not name the workers, and the whole batch may not fit one's memory.
        shared = replace(recipe, train=recipe.train.model_copy(update={"workers": self.group.size}))
        seconds = measure(shared, self.source, model).run_seconds(recipe, self.source)
        return (1 - done) * seconds / self.group.size

    def _forecast(self, seconds: float) -> None:
        if self.group.leads:
            log.info(f"Training will take about {duration(seconds)}. Ctrl-C saves it, and the same command resumes.")

    def _guide(self, recipe: Recipe, record: Record, guides: Folder) -> Record:
        stored = self.group.from_leader(load_record(guides, record.trial_id))
        if stored and stored.finished:
            return self.with_test(recipe, None, stored, guides)
        with ExitStack() as stack:
            if self.group.leads:
                tables = Tables(guides)
                tables.follow(record.trial_id)
                stack.enter_context(tables.kept_fresh())
            record = self._fit(recipe, None, record, guides, {})
        return self.group.from_leader(record)  # by when the leader has written the weights

    def _fit(
        self, recipe: Recipe, model: nn.Module | None, record: Record, out: Folder, stages: Mapping[str, Folder]
    ) -> Record:
        learner = Learner(recipe, self.source, self.group, model, stages)
        with interruption() as interrupted:

            def watch(current: Record) -> Literal["pause"] | None:
                if self.progress and self.group.leads:
                    self.progress(current)
                return "pause" if interrupted.is_set() else None

            try:
                record = fit(learner, record, out, watch)
            except Exception as error:
                if self.group.leads:
                    with suppress(OSError):
                        record_failure(out, record, describe_error(error))
                raise
        if record.status == "running":
            raise KeyboardInterrupt
        return record
