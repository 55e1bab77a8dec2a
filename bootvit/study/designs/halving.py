"""Successive halving, decided inside the training loop so that a stopped run frees what it holds."""

import statistics
from collections import defaultdict
from typing import Any

from bootvit.results.record import CONDITIONS, Record

RUNGS = (0.125, 0.25, 0.5)  # shares of a run's budget
MIN_PEERS = 3


def _scores(record: Record) -> dict[float, float]:
    """The first validation score at or after each rung reached, signed so that more is better."""
    sign = -1 if "min" in list(record.directions.values())[:1] else 1
    scored = [row for row in record.history if row.get(record.objective) is not None]
    firsts = {rung: next((row for row in scored if row["step"] >= rung * (record.steps or 0)), None) for rung in RUNGS}
    return {rung: sign * row[record.objective] for rung, row in firsts.items() if row}


def falls_short(record: Record, cutoffs: dict[float, float]) -> bool:
    """Asked after each step; answers only just after a validation."""
    last = record.history[-1] if record.history else {}
    if not cutoffs or last.get("step") != record.step or record.objective not in last:
        return False
    return any(score < cutoffs[rung] for rung, score in _scores(record).items() if rung in cutoffs)


def _group(record: Record) -> tuple[Any, ...]:
    return record.arm, *(record.config[key] for key in CONDITIONS)


class Rungs:
    """What finished runs scored at each rung. Runs compete only within their arm, data set and fraction."""

    def __init__(self) -> None:
        self._seen: dict[tuple[Any, ...], dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, record: Record) -> None:
        if record.finished and record.stage == "search":
            for rung, score in _scores(record).items():
                self._seen[_group(record)][rung].append(score)

    def cutoffs(self, record: Record) -> dict[float, float]:
        seen = self._seen[_group(record)] if record.stage == "search" else {}
        return {rung: statistics.median(scores) for rung, scores in seen.items() if len(scores) >= MIN_PEERS}
