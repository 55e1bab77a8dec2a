"""What a study's output holds, and whether this command may add to it."""

import json
from typing import Any

from bootvit.errors import InputError
from bootvit.plugins import code_digests
from bootvit.recipe.schema import Recipe
from bootvit.results.record import FORMAT_VERSION, PLACEMENT, STUDY_FILE, Record, read_json
from bootvit.results.tables import EARLIER, Tables
from bootvit.study.contents import Contents
from bootvit.study.spec.presentation import describe_report
from bootvit.study.spec.space import describe
from bootvit.study.spec.study import Point, Study
from bootvit.training.guides import guides_folder


class Ledger:
    def __init__(self, study: Study, tables: Tables, contents: Contents) -> None:
        self.study, self.tables, self.contents = study, tables, contents
        self.guides = Tables(guides_folder(tables.out))
        self.failed: dict[str, str] = {}  # in this command; earlier failures get another try
        stored = read_json(tables.out, STUDY_FILE)
        if tables.records:
            self._check_extends(stored)
        kept = stored if stored and tables.records else {}
        # TPE's proposals depend on the order in which results came in, so they alone cannot be worked out again.
        self.proposals: dict[str, list[Point]] = kept.get("proposals", {})
        # A run that several arms resolve to trains once and has one row; these are its other arms.
        self.other_arms: dict[str, list[str]] = kept.get("other_arms", {})
        self.planned, self._report = 0, describe_report(study)

    def save(self) -> None:
        study = self.study
        described = {
            "name": study.name,
            "design": study.settings.design,
            "space": describe(study.space),
            "arms": list(study.declared_arms),
            "stages": study.stages(),
            "other_arms": {trial_id: list(arms) for trial_id, arms in self.other_arms.items()},
            "planned": self.planned,
            **self._report,
        }
        content = {"format_version": FORMAT_VERSION, **described, "proposals": self.proposals}
        self.tables.out.write(STUDY_FILE, json.dumps(content, indent=1).encode())
        self.tables.describe(described)

    def tables_of(self, recipe: Recipe) -> Tables:
        return self.guides if recipe.is_guide else self.tables

    def record(self, trial_id: str) -> Record | None:
        return self.tables.records.get(trial_id) or self.guides.records.get(trial_id)

    def settled(self, trial_id: str) -> Record | None:
        """The run's record, once nothing more will come of it in this command."""
        record = self.record(trial_id)
        return record if record and (record.finished or trial_id in self.failed) else None

    def _check_extends(self, stored: dict[str, Any] | None) -> None:
        study = self.study

        def refuse(cause: str) -> InputError:
            return InputError(
                f"{study.origin}{cause}, so its runs cannot be compared with those in {self.tables.out}. "
                "Undo the change, or use another --out."
            )

        if stored is None:
            raise InputError(f"--out: {self.tables.out} holds runs of `bootvit train`. Give the study its own folder.")
        if stored["design"] != study.settings.design:
            raise refuse(f"design was {stored['design']} and is now {study.settings.design}")
        space = describe(study.space)
        for key in sorted(stored["space"].keys() | space.keys()):
            old, new = stored["space"].get(key, {}), space.get(key, {})
            # More values only fill a grid in; they would move every point of a sampled design.
            listed = stored["design"] in ("grid", "sweep") and "choices" in old and "choices" in new
            if old != new and not (listed and set(old["choices"]) <= set(new["choices"])):
                raise refuse(f"space.{key} was {old or 'not a factor'} and is now {new or 'not a factor'}")
        for record in self.tables.records.values():
            if record.arm not in study.declared_arms:
                raise refuse(f"arms.{record.arm} is gone")
            if cause := self._difference(record):
                raise refuse(cause)

    def _difference(self, record: Record) -> str | None:
        """Why this study would not give a stored run the same name."""
        config, space = record.config, self.study.space
        point = {
            key: value
            for key, factor in space.items()
            if (value := config.get(EARLIER + key, config.get(key))) is not None or None in factor.levels()
        }
        recipe = self.study.recipe(record.arm, point, config["train.seed"])
        if self.contents.run_id(recipe) == record.trial_id:
            return None
        for key, value in recipe.flat().items():
            if key not in PLACEMENT | {"data.source"} and config.get(key, value) != value:
                return f"{key} was {config.get(key)} in arm {record.arm} and is now {value}"
        if record.data_fingerprint == self.contents.source(recipe).fingerprint:
            suspects = [f"what {key} names" for key in recipe.links()]
            suspects += ["a plugin's code"] * bool(code_digests(recipe.parts()) or not suspects)
            return f"{' or '.join(suspects)} in arm {record.arm} has changed"
        return f"the content of data.source {recipe.data.source} has changed"
