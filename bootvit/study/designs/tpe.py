"""The adaptive design: Optuna's TPE within each arm and data fraction, then the best settings again on fresh seeds."""

import statistics
from collections.abc import Iterator
from itertools import product

import optuna
from optuna.samplers import TPESampler
from optuna.trial import TrialState

from bootvit.errors import InputError
from bootvit.results.record import CONDITIONS, Record
from bootvit.study.designs.fixed import Run, Stage, ask, combinations, sobol_points
from bootvit.study.ledger import Ledger
from bootvit.study.spec.space import Space
from bootvit.study.spec.study import Point, Study

_PROBES = 16


def used_factors(study: Study, arm: str) -> Space:
    """The factors that reach the arm's recipe."""
    probes = [(point, study.recipe(arm, point).flat()) for point in sobol_points(study.space, _PROBES)]
    return {
        key: factor
        for key, factor in study.space.items()
        if key not in study.declared_arms[arm].values and any(flat.get(key) == point[key] for point, flat in probes)
    }


def mean_score(records: list[Record]) -> float | None:
    """Over seeds, and only if all completed: the luckier seeds alone would flatter a setting."""
    scores = [record.scores.get(record.objective) for record in records]
    return None if None in scores else statistics.fmean(score for score in scores if score is not None)


class _Search:
    """One arm at one data fraction. Optuna always maximises here."""

    def __init__(self, ledger: Ledger, arm: str, space: Space, condition: Point, budget: int) -> None:
        self.ledger, self.arm, self.space, self.condition = ledger, arm, space, condition
        self.optuna = optuna.create_study(direction="maximize")
        self.stored = [point for point in ledger.proposals.setdefault(arm, []) if condition.items() <= point.items()]
        self.asked, self.budget = 0, max(budget, len(self.stored))
        self.waiting: list[tuple[optuna.Trial, Point, list[str]]] = []
        self.scores: dict[str, tuple[float, Point]] = {}  # by first run, so that a repeated setting counts once

    def runs(self, point: Point, fresh: bool = False) -> list[Run]:
        study, seeds = self.ledger.study, self.ledger.study.seeds(self.arm, fresh)
        stage: Stage = "confirm" if fresh else "search"
        return [Run(study.recipe(self.arm, point, seed), self.arm, point, stage) for seed in seeds]

    def propose(self) -> list[Run]:
        """Replays the stored proposals before it makes new ones."""
        replaying = self.asked < len(self.stored)
        if replaying:
            stored = self.stored[self.asked]
            self.optuna.enqueue_trial({key: factor.to_optuna(stored[key]) for key, factor in self.space.items()})
        else:
            self.learn()
            # A seed for each proposal: one seed would repeat its first points after a restart.
            seed = len(self.ledger.proposals[self.arm])
            self.optuna.sampler = TPESampler(seed=seed, n_startup_trials=min(10, max(3, self.budget // 3)))
        trial, point = ask(self.optuna, self.space)
        point, self.asked = point | self.condition, self.asked + 1
        if not replaying:
            self.ledger.proposals[self.arm].append(point)
            self.ledger.save()
        try:
            runs = self.runs(point)
        except InputError:  # factors that are valid alone but not together
            self.optuna.tell(trial, state=TrialState.PRUNED)
            return []
        self.waiting.append((trial, point, [self.ledger.contents.run_id(run.recipe) for run in runs]))
        return runs

    def learn(self) -> None:
        for entry in list(self.waiting):
            trial, point, ids = entry
            records = [record for trial_id in ids if (record := self.ledger.settled(trial_id))]
            if len(records) < len(ids):
                continue
            self.waiting.remove(entry)
            if (score := mean_score(records)) is None:
                # TPE ranks a pruned trial last, but ignores a failed one and would propose it again.
                self.optuna.tell(trial, state=TrialState.PRUNED)
            else:
                score *= 1 if next(iter(records[0].directions.values())) == "max" else -1
                self.optuna.tell(trial, score)
                self.scores[ids[0]] = (score, point)

    def best(self, count: int) -> list[Point]:
        return [point for _, point in sorted(self.scores.values(), key=lambda item: -item[0])[:count]]


def _searches(study: Study, arm: str) -> list[tuple[Space, Point, int]]:
    """The arm's trials, dealt among its data sets and fractions. With nothing left to vary there is one setting."""
    space = used_factors(study, arm)
    conditions = combinations({key: space.pop(key) for key in CONDITIONS if key in space})
    budgets = [len(range(index, study.settings.trials, len(conditions))) for index in range(len(conditions))]
    return [(space, condition, budget if space else 1) for condition, budget in zip(conditions, budgets, strict=True)]


def most_runs(study: Study, arm: str) -> int:
    """There are fewer where proposals repeat."""
    return study.settings.seeds * sum(n + min(n, study.settings.confirmed) for _, _, n in _searches(study, arm))


def tpe_runs(ledger: Ledger, arms: list[str]) -> Iterator[Run | None]:
    """Gives None while it waits for results."""
    searches = [_Search(ledger, arm, *search) for arm in arms for search in _searches(ledger.study, arm)]
    for turn, search in product(range(max(search.budget for search in searches)), searches):
        if turn < search.budget:
            yield from search.propose()
    for search in searches:
        search.learn()
        while search.waiting:
            yield None
            search.learn()
        for point in search.best(ledger.study.settings.confirmed):
            yield from search.runs(point, fresh=True)
