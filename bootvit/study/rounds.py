"""Which stored runs count in a study as it now stands, and which changes to a study are refused."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bootvit.data.settings import READING_KEYS
from bootvit.errors import InputError
from bootvit.plugins import code_digests
from bootvit.recipe.keys import recipe_keys
from bootvit.recipe.layers import Layer
from bootvit.recipe.resolve import BUDGETS
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.results.listing import shown
from bootvit.results.record import STUDY_FILE, Record, read_json
from bootvit.results.tables import EARLIER
from bootvit.schema import ARM, LINKS, Recipe
from bootvit.study.designs.fixed import Run
from bootvit.study.spec.space import describe
from bootvit.study.spec.study import Point, Study
from bootvit.training.identity import named_values, parts


@dataclass
class Rounds:
    stored: dict[str, Any]  # the output's study.json; empty if it holds no run
    history: list[dict[str, Any]]  # each round's design and space, the current one last
    counted: dict[str, dict[str, Point]] = field(default_factory=dict)  # by run and arm, a point that resolves to it
    set_aside: dict[str, str] = field(default_factory=dict)  # by run, the reason

    @property
    def is_new(self) -> bool:
        """Whether this command opens a round after an earlier one."""
        return bool(self.stored) and self.history != _stored_history(self.stored)

    def proposals(self) -> dict[str, list[Point]]:
        """By arm, what this round's search has proposed so far."""
        return {} if self.is_new else self.stored.get("proposals", {})

    def earlier(self) -> dict[str, list[Point]]:
        """By arm, the points of the runs that count, oldest run first."""
        found: dict[str, list[Point]] = {}
        for points in self.counted.values():
            for arm, point in points.items():
                found.setdefault(arm, []).append(point)
        return found

    def runs(self, study: Study, records: Iterable[Record]) -> Iterator[Run]:
        """Those of the records that count, as a design would ask for them. After a change of the space, none may."""
        for record in sorted(records, key=lambda record: record.queued):
            if points := self.counted.get(record.trial_id):
                arm, point = next(iter(points.items()))
                if arm in study.arms:
                    yield Run(study.recipe(arm, point, record.config["train.seed"]), arm, point, record.stage)

    def note(self) -> str | None:
        """What has changed since the last command."""
        newly = [reason for run, reason in self.set_aside.items() if run not in self.stored.get("set_aside", {})]
        if not (newly or self.is_new):
            return None
        note = f"Round {len(self.history)}. Stored runs that count: {len(self.counted)}."
        if self.set_aside:
            example = next(iter(newly or self.set_aside.values()))
            note += f" Kept but set aside: {len(self.set_aside)} (in one, {example})."
        return note


def sort_runs(study: Study, out: Folder, records: Mapping[str, Record]) -> Rounds:
    """A run counts if some point of the space resolves to it. Nothing is written."""
    stored = read_json(out, STUDY_FILE) if records else {}
    if stored is None:
        raise InputError(
            f"--out: {out} holds runs of `bootvit train`. Give the study its own folder, and take them with --reuse."
        )
    rounds = Rounds(stored, _history(study, stored))
    study.contents.recognise(records.values())
    search, free = _Search(study, records), _free_keys(rounds.history, records.values())
    for trial_id, record in sorted(records.items(), key=lambda item: item[1].queued):
        if record.arm not in study.declared_arms:
            raise _refusal(study, out, f"arms.{record.arm} is gone")
        served = [record.arm, *stored.get("other_arms", {}).get(trial_id, [])]
        points = search.points(record, [arm for arm in served if arm in study.declared_arms])
        if record.arm not in points and (cause := _change(study, record, free)):
            raise _refusal(study, out, cause)
        if points := points or search.points(record, [arm for arm in study.declared_arms if arm not in served]):
            rounds.counted[trial_id] = points
        else:
            rounds.set_aside[trial_id] = search.reason(record)
    return rounds


def _refusal(study: Study, out: Folder, cause: str) -> InputError:
    return InputError(
        f"{study.origin}{cause}, so its runs cannot be compared with those in {out}. "
        "Undo the change, or use another --out."
    )


def _history(study: Study, stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    current = {"design": study.settings.design, "space": describe(study.space)}
    earlier = _stored_history(stored) if stored else []
    return earlier if earlier[-1:] == [current] else [*earlier, current]


def _stored_history(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    return stored.get("rounds", [{"design": stored["design"], "space": stored["space"]}])


def _free_keys(history: list[dict[str, Any]], records: Iterable[Record]) -> set[str]:
    """Those that may differ between rounds: any round's factors, and keys that are newer than a stored run."""
    free = {key for entry in history for key in entry["space"]}
    for record in records:
        free |= recipe_keys(record.config.get("task.name", CLASSIFICATION)).keys() - record.config.keys()
    return free | set(BUDGETS) if free & set(BUDGETS) else free


def _trained_with(record: Record, key: str) -> Any:
    """A run from before a key existed did what its declared default does."""
    return record.config.get(key, recipe_keys()[key].default)


def _differing(recipe: Recipe, record: Record) -> dict[str, Any]:
    """The recipe's values that would give a run another name than the record's, its data and parents aside."""
    values = named_values(recipe)
    for key in LINKS:  # one folder may hold what another did, but an arm's name and an absent link speak for themselves
        old, new = record.config.get(key), recipe.links().get(key)
        if new and (not old or old.startswith(ARM) or new.startswith(ARM)):
            values[key] = new
    return {key: value for key, value in values.items() if record.config.get(key, value) != value}


def _change(study: Study, record: Record, free: set[str]) -> str | None:
    """What has changed for a stored run besides the factors, whose values are taken from the run itself."""
    if "data.source" in free and record.config["data.source"] not in _data_sources(study, record.arm):
        return None  # which spares opening a data set that the study has dropped
    own = record.recipe or {key: value for key, value in record.config.items() if value is not None}
    factors = {key: value for key, value in own.items() if key in free}
    try:
        recipe = study.own_recipe(record.arm, {}, record.config["train.seed"], Layer(study.origin, factors))
    except InputError:  # its factors no longer go with the others
        return None
    differing = _differing(recipe, record)
    if record.data_fingerprint != study.contents.fingerprint(recipe):
        read_by = {key: value for key, value in recipe.flat().items() if key.removeprefix("data.") in READING_KEYS}
        differing |= {key: value for key, value in read_by.items() if record.config.get(key, value) != value}
        if not differing:
            return f"the content of data.source {recipe.data.source} has changed"
    for key, value in differing.items():
        if key not in free:
            return f"{key} was {record.config[key]} in arm {record.arm} and is now {value}"
    # An earlier arm's change shows in that arm's own runs.
    is_alike = not recipe.stages() and all(_trained_with(record, k) == v for k, v in named_values(recipe).items())
    if is_alike and not differing and study.contents.run_id(recipe) != record.trial_id:
        suspects = [f"what {key} names" for key in recipe.links()]
        if code_digests(parts(recipe)):
            suspects.append("a plugin's code")
        return f"{' or '.join(suspects)} in arm {record.arm} has changed" if suspects else None
    return None


def _data_sources(study: Study, arm: str) -> list[str]:
    listed = study.space["data.source"].levels() if "data.source" in study.space else []
    return [*listed, study.given("data.source", arm)]


class _Search:
    """Looks for a point of the space that resolves to a stored run. The run's name is the proof."""

    def __init__(self, study: Study, records: Mapping[str, Record]) -> None:
        self.study, self.records = study, records
        stages = study.stages()
        self.stage_runs = [record for record in records.values() if record.arm in stages]

    def points(self, record: Record, arms: list[str]) -> dict[str, Point]:
        found = {}
        for arm in arms:
            for point in self._guesses(record, arm):
                recipe = self._recipe(record, arm, point)
                if recipe and self.study.contents.run_id(recipe) == record.trial_id:
                    found[arm] = point
                    break
        return found

    def reason(self, record: Record) -> str:
        values = self._values(record, record.arm)
        for key, value in values.items():
            if not self.study.space[key].contains(value) and self.study.settings.design != "sweep":
                return f"{key} is {shown(value)}, outside the space"
        if (recipe := self._recipe(record, record.arm, self._inside(values))) is None:
            return "its settings no longer go together"
        # Factors first, since the keys that follow them differ too.
        settings = sorted(named_values(recipe).items(), key=lambda item: item[0] not in self.study.space)
        if record.data_fingerprint != self.study.contents.fingerprint(recipe):
            settings.insert(0, ("data.source", recipe.data.source))
        for key, value in settings:
            if (old := _trained_with(record, key)) != value:
                return f"{key} is {shown(old)}, and the study now has {shown(value)}"
        return "the study no longer has the data or the run that it was trained from"

    def _recipe(self, record: Record, arm: str, point: Point) -> Recipe | None:
        with suppress(InputError):  # factors that are valid alone but not together
            return self.study.recipe(arm, point, record.config["train.seed"])
        return None

    def _guesses(self, record: Record, arm: str) -> Iterator[Point]:
        if record.point is not None:
            yield record.point if record.point in self.study.try_first else self._inside(record.point)
        values = self._values(record, arm)
        yield self._inside(values)
        if record.recipe is None and any(str(record.config.get(key)).startswith(ARM) for key in LINKS):
            # An older record does not name its parents.
            for parent in self.stage_runs:
                if parent.config["train.seed"] == record.config["train.seed"]:
                    yield self._inside(self._values(parent, parent.arm) | values)

    def _values(self, record: Record, arm: str) -> Point:
        """Of the factors that reached the run, by itself or through the arms that it builds on."""
        values: Point = {}
        for parent in filter(None, map(self.records.get, record.parents.values())):
            values |= self._values(parent, parent.arm)
        fixed = self.study.fixed_keys(arm) if arm in self.study.declared_arms else set()
        for key, factor in self.study.space.items():
            value = record.config.get(EARLIER + key) if key in fixed else _trained_with(record, key)
            if value is not None:
                values[key] = value
            elif factor.contains(None):
                values.setdefault(key, None)
        return values

    def _inside(self, values: Point) -> Point:
        """A value outside the space is replaced, which renames the run only if it uses that factor."""
        space = self.study.space
        inside = {key: value for key, value in values.items() if key in space and space[key].contains(value)}
        if self.study.settings.design == "sweep":  # whose other factors stay at the recipe's values
            return inside
        return {key: inside[key] if key in inside else factor.levels()[0] for key, factor in space.items()}
