"""What a study's output holds: the runs that count, those that are set aside, and the study's own file."""

import json
import logging
from collections import Counter
from typing import Any

from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION, STUDY_FILE, Record, guides_folder, run_folder
from bootvit.results.tables import Tables
from bootvit.schema import Recipe
from bootvit.study.designs.fixed import Run
from bootvit.study.reuse import OtherOutputs, copy_run
from bootvit.study.rounds import sort_runs
from bootvit.study.spec.definition import definition, limits
from bootvit.study.spec.influence import inherited
from bootvit.study.spec.presentation import describe_report
from bootvit.study.spec.space import describe
from bootvit.study.spec.study import Point, Study
from bootvit.training.identity import used_values
from bootvit.training.late_test import TESTS


class Ledger:
    def __init__(self, study: Study, tables: Tables, reuse: OtherOutputs | None = None) -> None:
        self.study, self.tables, self.contents = study, tables, study.contents
        self.guides = Tables(guides_folder(tables.out))
        self.failed: dict[str, str] = {}  # in this command; earlier failures get another try
        self.reused: list[str] = []
        self.planned = 0
        self._reuse, self._report = reuse or OtherOutputs(study.contents), describe_report(study)

        rounds = sort_runs(study, tables.out, tables.records)
        self.rounds, self.set_aside = rounds.history, rounds.set_aside
        self.earlier = rounds.earlier()
        # TPE's proposals depend on the order in which results came in, so they alone cannot be worked out again.
        self.proposals: dict[str, list[Point]] = rounds.proposals()
        # A run that several arms resolve to trains once and has one row; these are its other arms.
        self.other_arms: dict[str, list[str]] = {}
        self.points: dict[str, Point] = {}  # of the runs that count, in the current space
        for trial_id, points in rounds.counted.items():
            arm, *others = points
            if others:
                self.other_arms[trial_id] = others
            self._count(trial_id, arm, points[arm])
        self.leftovers = list(rounds.runs(study, filter(self._is_left_over, tables.records.values())))
        if note := rounds.note():
            logging.getLogger("bootvit").warning(note)

    def save(self) -> None:
        study = self.study
        tried = Counter(arm for trial_id in self.counted() for arm in self.arms_of(trial_id))
        arms = [arm for arm in study.declared_arms if arm in study.arms or (tried[arm] and arm not in study.stages())]
        described = {
            "name": study.name,
            "design": study.settings.design,
            "space": describe(study.space),
            "arms": list(study.declared_arms),
            "stages": study.stages(),
            "other_arms": {trial_id: list(arms) for trial_id, arms in self.other_arms.items()},
            "planned": self.planned,
            "rounds": self.rounds,
            "set_aside": dict(self.set_aside),
            "definition": definition(study, arms),
            "limits": limits(study),
            **self._report,
        }
        content = {"format_version": FORMAT_VERSION, **described, "proposals": self.proposals}
        self.tables.out.write(STUDY_FILE, json.dumps(content, indent=1).encode())
        self.tables.describe(described)

    def stages_of(self, recipe: Recipe) -> dict[str, Folder]:
        """By key, the folder of each run that the recipe builds on."""
        return {
            key: run_folder(self.tables_of(other).out, self.contents.run_id(other))
            for key, other in recipe.earlier.items()
        }

    def tables_of(self, recipe: Recipe) -> Tables:
        return self.guides if recipe.is_guide else self.tables

    def record(self, trial_id: str) -> Record | None:
        return self.tables.records.get(trial_id) or self.guides.records.get(trial_id)

    def settled(self, trial_id: str) -> Record | None:
        """The run's record, once nothing more will come of it in this command."""
        record = self.record(trial_id)
        return record if record and (record.finished or trial_id in self.failed) else None

    def counted(self) -> dict[str, Record]:
        """The runs that lie in the current space, oldest first."""
        records = sorted(self.tables.records.copy().values(), key=lambda record: record.queued)
        return {record.trial_id: record for record in records if record.trial_id not in self.set_aside}

    def arms_of(self, trial_id: str) -> list[str]:
        return [self.tables.records[trial_id].arm, *self.other_arms.get(trial_id, [])]

    def blank_record(self, run: Run) -> Record:
        record = self.contents.new_record(run.recipe, arm=run.arm, stage=run.stage)
        if not run.recipe.is_guide:
            record.point = run.point
            record.config |= inherited(self.study, run.arm, run.recipe)
        return record

    def take_over(self, run: Run, trial_id: str) -> None:
        """For a run that the design asks for. It counts, and is copied if another output has finished it."""
        if self.set_aside.pop(trial_id, None):
            self._count(trial_id, run.arm, run.point)
        if not run.recipe.is_guide:
            self.points.setdefault(trial_id, run.point)
        if not self.settled(trial_id) and (source := self._reuse.holder(trial_id)):
            for earlier in run.earlier().values():
                self.take_over(earlier, self.contents.run_id(earlier.recipe))
            tables = self.tables_of(run.recipe)
            copy_run(source, self.blank_record(run), tables.out)
            tables.read(trial_id)
            if not run.recipe.is_guide:
                self.reused.append(trial_id)

    def _is_left_over(self, record: Record) -> bool:
        """Paused, failed, or trained without the test score that the study now asks for."""
        return not record.finished or (record.config.get(TESTS) == 0 and self.study.given(TESTS, record.arm) > 0)

    def _count(self, trial_id: str, arm: str, point: Point) -> None:
        """Brings a stored run's labels up to this round: its arm, its parents, and its value of each new factor."""
        self.points[trial_id], record = point, self.tables.records[trial_id]
        if arm == record.arm and not self.study.stages() and self.study.space.keys() <= record.config.keys():
            return
        recipe = self.study.recipe(arm, point, record.config["train.seed"])
        used = used_values(recipe)
        factors = {key: used.get(key) for key in self.study.space if key not in record.config}
        labels: dict[str, Any] = {"arm": arm, "config": record.config | factors | inherited(self.study, arm, recipe)}
        if recipe.stages():
            labels["parents"] = self.contents.parents(recipe)
        if any(getattr(record, name) != value for name, value in labels.items()):
            self.tables.relabel(trial_id, labels)
