"""Reads Optuna's studies without Optuna: from a `Study`, an SQLite storage or a journal."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from bootvit.errors import InputError

SQLITE_START, JOURNAL_START = b"SQLite format 3\0", b'{"op_code"'
_METRIC_NAMES = "study:metric_names"
# Optuna's enumerations, in their order.
_STATES = ("RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING")
_DIRECTIONS = ("NOT_SET", "MINIMIZE", "MAXIMIZE")
_CREATE_STUDY, _DELETE_STUDY, _STUDY_ATTR, _CREATE_TRIAL, _PARAM, _STATE, _TRIAL_ATTR = 0, 1, 3, 4, 5, 6, 8
_INFINITIES = {"INF_POS": float("inf"), "INF_NEG": float("-inf")}


@runtime_checkable
class StudyLike(Protocol):
    study_name: str

    def get_trials(self, deepcopy: bool = ...) -> Sequence[Any]: ...


@dataclass
class Trial:
    state: str
    values: list[float] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, dict[str, Any]] = field(default_factory=dict)  # choices, or low, high, log and step
    attributes: dict[str, Any] = field(default_factory=dict)  # the user's

    def set_stored(self, name: str, value: float, distribution: str) -> None:
        """A storage holds a category as its place among the choices."""
        described = self.distributions[name] = json.loads(distribution)["attributes"]
        self.params[name] = described["choices"][int(value)] if "choices" in described else value


@dataclass
class Study:
    name: str
    directions: list[str]
    metrics: list[str] | None = None
    trials: list[Trial] = field(default_factory=list)


def from_object(study: Any) -> Study:
    trials = [
        Trial(
            trial.state.name,
            trial.values or [],
            trial.params,
            {name: vars(distribution) for name, distribution in trial.distributions.items()},
            trial.user_attrs,
        )
        for trial in study.get_trials(deepcopy=False)
    ]
    return Study(study.study_name, [direction.name for direction in study.directions], study.metric_names, trials)


def from_sqlite(path: Path) -> list[Study]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")  # one view of a search that is still going on
            return _query(database)
    except (sqlite3.Error, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not a storage of Optuna 3 or later ({error}). Run `optuna storage upgrade` on an older one."
        ) from None


def _query(database: sqlite3.Connection) -> list[Study]:
    rows = database.execute
    studies = {key: Study(name, []) for key, name in rows("SELECT study_id, study_name FROM studies ORDER BY 1")}
    for key, direction in rows("SELECT study_id, direction FROM study_directions ORDER BY objective"):
        studies[key].directions.append(direction)
    for key, names in rows("SELECT study_id, value_json FROM study_system_attributes WHERE key = ?", [_METRIC_NAMES]):
        studies[key].metrics = json.loads(names)
    trials = {}
    for key, study, state in rows("SELECT trial_id, study_id, state FROM trials ORDER BY number"):
        trials[key] = Trial(state)
        studies[study].trials.append(trials[key])
    for key, *param in rows("SELECT trial_id, param_name, param_value, distribution_json FROM trial_params"):
        trials[key].set_stored(*param)
    for key, value, kind in rows("SELECT trial_id, value, value_type FROM trial_values ORDER BY objective"):
        trials[key].values.append(_INFINITIES.get(kind, value))
    for key, name, value in rows("SELECT trial_id, key, value_json FROM trial_user_attributes"):
        trials[key].attributes[name] = json.loads(value)
    return list(studies.values())


def from_journal(content: bytes, where: str) -> list[Study]:
    journal = _Journal()
    # What follows the last line break is still being written.
    for number, line in enumerate(content.split(b"\n")[:-1], 1):
        try:
            journal.apply(json.loads(line))
        except ValueError, LookupError, TypeError:
            raise InputError(f"{where}, line {number} is not an entry of Optuna's journal. Restore it.") from None
    return list(journal.studies.values())


class _Journal:
    """A journal also holds the operations that Optuna refused, such as a second worker's creating the same study."""

    def __init__(self) -> None:
        self.studies: dict[int, Study] = {}
        self._trials: list[Trial] = []
        self._created = 0

    def apply(self, entry: dict[str, Any]) -> None:
        operation = entry["op_code"]
        if operation == _CREATE_STUDY:
            self._create_study(entry["study_name"], entry["directions"])
        elif operation in (_PARAM, _STATE, _TRIAL_ATTR):
            self._change(self._trials[entry["trial_id"]], entry)
        elif (study := self.studies.get(entry.get("study_id", -1))) is None:
            return
        elif operation == _DELETE_STUDY:
            del self.studies[entry["study_id"]]
        elif operation == _STUDY_ATTR:
            study.metrics = entry["system_attr"].get(_METRIC_NAMES, study.metrics)
        elif operation == _CREATE_TRIAL:
            self._create_trial(study, entry)

    def _create_study(self, name: str, directions: list[int]) -> None:
        if all(study.name != name for study in self.studies.values()):
            self.studies[self._created] = Study(name, [_DIRECTIONS[direction] for direction in directions])
            self._created += 1

    def _create_trial(self, study: Study, entry: dict[str, Any]) -> None:
        values = entry.get("values") or [entry.get("value")]
        trial = Trial(_STATES[entry.get("state", 0)], values, attributes=entry.get("user_attrs", {}))
        for name, value in entry.get("params", {}).items():
            trial.set_stored(name, value, entry["distributions"][name])
        study.trials.append(trial)
        self._trials.append(trial)

    def _change(self, trial: Trial, entry: dict[str, Any]) -> None:
        if trial.state not in ("RUNNING", "WAITING"):
            return
        if entry["op_code"] == _PARAM:
            trial.set_stored(entry["param_name"], entry["param_value_internal"], entry["distribution"])
        elif entry["op_code"] == _STATE:
            trial.state, trial.values = _STATES[entry["state"]], entry["values"] or trial.values
        else:
            trial.attributes |= entry["user_attr"]
