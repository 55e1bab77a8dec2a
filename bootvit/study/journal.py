"""Writes the study as an Optuna journal, which optuna-dashboard opens. It is built from the records."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from bootvit.results.record import CONDITIONS, Record
from bootvit.study.designs.setting import mean_score
from bootvit.study.ledger import Ledger
from bootvit.study.spec.space import Choices, Factor

JOURNAL = "optuna.journal"


class _Lines(BaseJournalBackend):
    """In memory: Optuna's file backend syncs every line, and cannot write to a bucket."""

    def __init__(self) -> None:
        self.logs: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


def _shown_as(factor: Factor) -> BaseDistribution:
    return CategoricalDistribution(factor.choices) if isinstance(factor, Choices) else factor.distribution()


def _trial(records: list[Record], point: dict[str, Any], space: dict[str, BaseDistribution]) -> FrozenTrial:
    statuses, score = {record.status for record in records}, mean_score(records)
    states = {"running": TrialState.RUNNING, "failed": TrialState.FAIL, "diverged": TrialState.FAIL}
    states |= {"pruned": TrialState.PRUNED, "completed": TrialState.FAIL if score is None else TrialState.COMPLETE}
    state = next(state for status, state in states.items() if status in statuses)
    # An arm or a sweep's centre may lie outside the space.
    inside = {key: value for key, value in point.items() if _contains(space[key], value)}
    return optuna.trial.create_trial(
        state=state,
        value=score,
        params=inside,
        distributions={key: space[key] for key in inside},
        user_attrs={"runs": sorted(record.trial_id for record in records), "status": sorted(statuses)},
    )


def _contains(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value is not None and distribution.low <= value <= distribution.high


def write_journal(ledger: Ledger) -> None:
    """One Optuna study for each arm, and under tpe for each condition. A trial is a setting's mean over seeds."""
    space = {key: _shown_as(factor) for key, factor in ledger.study.space.items()}
    conditions = [key for key in CONDITIONS if key in space and ledger.study.settings.design == "tpe"]
    studies: dict[str, dict[tuple[Any, ...], list[Record]]] = defaultdict(lambda: defaultdict(list))
    sign, objective = 1, None
    for record in ledger.counted().values():
        if record.directions:
            sign, objective = record.sign, record.objective
        if record.stage != "search":
            continue
        for arm in ledger.arms_of(record.trial_id):
            name = ", ".join([arm, *(f"{key}={record.config[key]}" for key in conditions)])
            studies[name][tuple(record.config.get(key) for key in space)].append(record)
    lines = _Lines()
    storage = JournalStorage(lines)
    direction = StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE
    for name, settings in studies.items():
        study = optuna.create_study(storage=storage, study_name=name, direction=direction)
        if objective:
            study.set_metric_names([objective])
        study.add_trials(
            _trial(runs, dict(zip(space, values, strict=True)), space) for values, runs in settings.items()
        )
    ledger.tables.out.write(JOURNAL, "".join(json.dumps(log) + "\n" for log in lines.logs).encode())
