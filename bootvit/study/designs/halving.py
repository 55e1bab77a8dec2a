"""Successive halving. The driver keeps the cut-offs, and each run stops itself, so that it frees what it holds."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bootvit.results.record import CONDITIONS, Record

RUNGS = (0.125, 0.25, 0.5)  # shares of a run's budget
SAFE = 0.75  # past this share, stopping a run saves too little
MIN_SCORES = 3
Group = tuple[Any, ...]


def group_of(arm: str, config: Mapping[str, Any]) -> Group:
    """Runs compete only within their arm, data set and fraction."""
    return arm, *(config[key] for key in CONDITIONS)


def _scores(record: Record) -> dict[float, float]:
    """The first validation score at or after each rung reached, signed so that more is better."""
    scored = [row for row in record.history if row.get(record.objective) is not None]
    firsts = {rung: next((row for row in scored if row["step"] >= rung * (record.steps or 0)), None) for rung in RUNGS}
    return {rung: record.sign * row[record.objective] for rung, row in firsts.items() if row}


def falls_short(record: Record, cutoffs: dict[float, float]) -> bool:
    """Whether the run is under the cut-off of the last rung that it reached.

    Asked at every step: the first run to reach a rung can be judged only when others have followed.
    """
    if not cutoffs or record.step > SAFE * (record.steps or 0) or not (scores := _scores(record)):
        return False
    rung = max(scores)
    return rung in cutoffs and scores[rung] < cutoffs[rung]


class Rungs:
    """What runs scored at each rung, whether or not they have ended."""

    def __init__(self) -> None:
        self._seen: dict[Group, dict[float, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        self._cutoffs: dict[Group, dict[float, float]] = {}

    def add(self, group: Group, record: Record) -> None:
        """A run counts once at a rung, however often it is added."""
        for rung, score in _scores(record).items():
            if self._seen[group][rung].get(record.trial_id) != score:
                self._seen[group][rung][record.trial_id] = score
                self._cutoffs.pop(group, None)

    def cutoffs(self, group: Group) -> dict[float, float]:
        if group not in self._cutoffs:
            self._cutoffs[group] = {
                rung: statistics.median(scores.values())
                for rung, scores in self._seen[group].items()
                if len(scores) >= MIN_SCORES
            }
        return self._cutoffs[group]
