"""The adaptive design: a Sobol opening, then the settings that narrow the verdicts most, until each factor has one."""

import math

from bootvit.study.designs.conditions import conditions, crossed, distinct, searched, within
from bootvit.study.designs.fixed import Earlier, first_points, settings_needed, sobol_settings
from bootvit.study.designs.setting import Runs, Setting, under_way
from bootvit.study.designs.sobol import sobol_points
from bootvit.study.ledger import Ledger
from bootvit.study.spec.study import Point
from bootvit_analysis import load
from bootvit_analysis.acquisition import batch_size, next_settings, opening_size


def adaptive_runs(ledger: Ledger, arm: str) -> Runs:
    study, proposals = ledger.study, ledger.proposals.setdefault(arm, [])
    space, copies = searched(study.space), len(conditions(study.space))
    budget = settings_needed(study)
    width = study.settings.parallel or batch_size(budget)
    opening_count = min(budget, max(width, opening_size(len(space), copies)))
    opening = sobol_settings(study, opening_count, _unproposed(ledger))

    tried = [Setting(ledger, arm, point) for point in first_points(study)]
    yield from (run for setting in tried for run in setting.runs)
    left, batch = study.settings.trials, distinct([*opening, *proposals])
    while True:
        for point in crossed(batch, study.space)[:left]:
            tried.append(setting := Setting(ledger, arm, point))
            left -= 1
            yield from setting.runs
        if not left:
            return
        # The next batch is chosen while half of this one trains, so that a cluster does not drain.
        pending = under_way(tried)
        while len(pending := under_way(pending)) > width * copies // 2:
            yield None
        count = min(width - len(pending) // copies, math.ceil(left / copies))
        if not (batch := _look(ledger, arm, tried, count)):
            if not pending:
                return
            # The runs under way may yet reopen a verdict.
            while pending := under_way(pending):
                yield None
        proposals += batch
        ledger.save()


def _unproposed(ledger: Ledger) -> Earlier:
    """The stored settings without this round's proposals, so that a resumed search opens as it first did."""
    space = searched(ledger.study.space)
    return {
        arm: [point for point in points if within(point, space) not in ledger.proposals.get(arm, [])]
        for arm, points in ledger.earlier.items()
    }


def _look(ledger: Ledger, arm: str, tried: list[Setting], count: int) -> list[Point]:
    """Asks the report's own analysis, so that the study stops on the verdicts that the report will give."""
    study, space = ledger.study, searched(ledger.study.space)
    unscored = [setting for setting in tried if setting.merit is None]
    if not (scored := [setting for setting in tried if setting.merit is not None]):
        known = [within(setting.point, space) for setting in tried]
        return [point for point in distinct(sobol_points(space, len(known) + count)) if point not in known][:count]
    ledger.save()  # or a new round would be read with the last one's space
    ledger.tables.refresh()
    results = load(ledger.tables.out.root, metric=scored[0].records[0].objective)
    avoided = distinct([within(setting.point, space) for setting in unscored if space.keys() <= setting.point.keys()])
    return next_settings(results, arm, avoided, count, study.settings.seeds)
