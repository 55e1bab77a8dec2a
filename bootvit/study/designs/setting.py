"""One setting of an arm, with its runs on every seed, as the designs that read results see it."""

import statistics
from collections.abc import Iterator

from bootvit.errors import InputError
from bootvit.results.record import Record
from bootvit.study.designs.fixed import Run, Stage
from bootvit.study.ledger import Ledger
from bootvit.study.spec.study import Point

Runs = Iterator[Run | None]  # None while the design waits for results


def mean_score(records: list[Record]) -> float | None:
    """Over seeds, and only if all completed: the luckier seeds alone would flatter a setting."""
    scores = [record.scores.get(record.objective) for record in records]
    return None if not scores or None in scores else statistics.fmean(score for score in scores if score is not None)


class Setting:
    def __init__(self, ledger: Ledger, arm: str, point: Point, stage: Stage = "search") -> None:
        self.ledger, self.point, study = ledger, point, ledger.study
        seeds = study.seeds(arm, fresh=stage == "confirm")
        try:
            self.runs = [Run(study.recipe(arm, point, seed), arm, point, stage) for seed in seeds]
        except InputError:  # factors that are valid alone but not together
            self.runs = []
        self.ids = [ledger.contents.run_id(run.recipe) for run in self.runs]

    @property
    def has_ended(self) -> bool:
        return all(map(self.ledger.settled, self.ids))

    @property
    def records(self) -> list[Record]:
        """Of its runs that have ended."""
        return [record for trial_id in self.ids if (record := self.ledger.settled(trial_id))]

    @property
    def merit(self) -> float | None:
        """The mean validation score, signed so that more is better."""
        if (score := mean_score(records := self.records)) is None:
            return None
        return records[0].sign * score


def under_way(settings: list[Setting]) -> list[Setting]:
    return [setting for setting in settings if not setting.has_ended]


def in_turn(sources: list[Runs]) -> Runs:
    """A run from each source in turn. It waits only when all of them do."""
    while sources:
        waiting = 0
        for source in list(sources):
            run = next(source, False)
            if isinstance(run, Run):
                yield run
            elif run is None:
                waiting += 1
            else:
                sources.remove(source)
        if sources and waiting == len(sources):
            yield None
