"""Optuna's TPE, within each arm and condition."""

import math

import optuna
from optuna.samplers import TPESampler
from optuna.trial import TrialState

from bootvit.study.designs.conditions import conditions, distinct, searched, within
from bootvit.study.designs.fixed import first_points, used_factors
from bootvit.study.designs.setting import Runs, Setting
from bootvit.study.designs.sobol import sobol_points, with_stand_ins
from bootvit.study.ledger import Ledger
from bootvit.study.spec.space import Space
from bootvit.study.spec.study import Point, Study

LEAST_OPENING, MOST_OPENING = 3, 10  # settings that are tried before TPE has anything to learn from


class _Search:
    """One arm under one condition. Optuna always maximises here."""

    def __init__(self, ledger: Ledger, arm: str, space: Space, condition: Point, budget: int) -> None:
        self.ledger, self.arm, self.space, self.condition, self.budget = ledger, arm, space, condition, budget
        self.optuna = optuna.create_study(direction="maximize")
        self.waiting: list[tuple[optuna.Trial, Setting]] = []
        self.told: set[str] = set()  # the first run of each setting that Optuna knows

    def runs(self) -> Runs:
        study, proposals = self.ledger.study, self.ledger.proposals.setdefault(self.arm, [])
        stored = self._own(proposals)
        for point in [*self._own(first_points(study)), *stored]:
            yield from self._add(self._setting(point)).runs
        # A setting that ran here only to be confirmed has no score on the search's seeds.
        others = map(self._setting, distinct(self._own(self.ledger.earlier.get(self.arm, []))))
        earlier = [self._add(setting, to_run=False).point for setting in others if setting.records]

        # A proposal learns only from the results that are in, so a large cluster must not be given them all at once.
        quarter = max(LEAST_OPENING, math.ceil(self.budget / 4))
        width = study.settings.parallel or quarter
        opening = self._opening(min(self.budget, max(width, min(quarter, MOST_OPENING))), [*stored, *earlier])
        for _ in range(self.budget - len(stored)):
            while self._learn() >= width or not (opening or self._has_learnt()):
                yield None
            setting = self._add(self._setting(opening.pop(0) | self.condition)) if opening else self._propose()
            proposals.append(setting.point)
            self.ledger.save()
            yield from setting.runs

    def _own(self, points: list[Point]) -> list[Point]:
        return [point for point in points if self.condition.items() <= point.items()]

    def _opening(self, count: int, tried: list[Point]) -> list[Point]:
        """Sobol points, since they cover the space better than random ones, less those that are covered already."""
        targets = sobol_points(self.space, count)
        tried = [within(point, self.space) for point in tried if self.space.keys() <= point.keys()]
        return [point for point in distinct(with_stand_ins(self.space, targets, tried)) if point not in tried]

    def _has_learnt(self) -> bool:
        return not self.waiting or len(self.told) - len(self.waiting) >= LEAST_OPENING

    def _ask(self) -> optuna.Trial:
        return self.optuna.ask({key: factor.distribution() for key, factor in self.space.items()})

    def _setting(self, point: Point) -> Setting:
        return Setting(self.ledger, self.arm, point)

    def _add(self, setting: Setting, to_run: bool = True) -> Setting:
        """Tells Optuna of a setting that it did not propose in this command."""
        if setting.ids and setting.ids[0] in self.told:
            return setting
        left_to_recipe = setting.runs[0].recipe.flat() if setting.runs else {}
        values = within(left_to_recipe | setting.point, self.space)
        self.optuna.enqueue_trial({key: self.space[key].to_optuna(value) for key, value in values.items()})
        self._follow(self._ask(), setting, to_run)
        return setting

    def _propose(self) -> Setting:
        # A seed for each proposal: one seed would repeat its first points after a restart.
        seed = len(self.ledger.proposals[self.arm])
        # The liar keeps a proposal away from the settings that are under way.
        self.optuna.sampler = TPESampler(seed=seed, n_startup_trials=LEAST_OPENING, constant_liar=True)
        trial = self._ask()
        point = {key: factor.from_optuna(trial.params[key]) for key, factor in self.space.items()}
        self._follow(trial, setting := self._setting(point | self.condition), to_run=True)
        return setting

    def _follow(self, trial: optuna.Trial, setting: Setting, to_run: bool) -> None:
        self.told.update(setting.ids[:1])
        if to_run:
            self.waiting.append((trial, setting))
        else:
            self._tell(trial, setting)

    def _learn(self) -> int:
        """Tells Optuna of the settings that have ended, and returns how many have not."""
        for entry in [entry for entry in self.waiting if entry[1].has_ended]:
            self.waiting.remove(entry)
            self._tell(*entry)
        return len(self.waiting)

    def _tell(self, trial: optuna.Trial, setting: Setting) -> None:
        if (merit := setting.merit) is None:
            # TPE ranks a pruned trial last, but ignores a failed one and would propose it again.
            self.optuna.tell(trial, state=TrialState.PRUNED)
        else:
            self.optuna.tell(trial, merit)


def searches(study: Study, arm: str) -> list[tuple[Space, Point, int]]:
    """The arm's trials, dealt among its conditions. With nothing left to vary there is one setting."""
    used = used_factors(study, arm)
    space, listed = searched(used), conditions(used)
    budgets = [len(range(index, study.settings.trials, len(listed))) for index in range(len(listed))]
    return [(space, condition, budget if space else 1) for condition, budget in zip(listed, budgets, strict=True)]


def tpe_runs(ledger: Ledger, arm: str) -> list[Runs]:
    return [_Search(ledger, arm, *search).runs() for search in searches(ledger.study, arm)]
