"""The runs of a study, in the order in which its design wants them."""

import math
from collections import Counter, defaultdict

from bootvit.results.record import CONDITIONS
from bootvit.study.designs.adaptive import adaptive_runs
from bootvit.study.designs.conditions import frozen
from bootvit.study.designs.confirm import confirm_runs
from bootvit.study.designs.fixed import first_points, planned_runs, used_factors
from bootvit.study.designs.setting import Runs, in_turn
from bootvit.study.designs.tpe import searches, tpe_runs
from bootvit.study.ledger import Ledger
from bootvit.study.spec.study import Point, Study


def study_runs(ledger: Ledger, arms: list[str]) -> Runs:
    yield from (run for run in ledger.leftovers if run.arm in arms)
    tried: dict[str, list[Point]] = defaultdict(list)
    for run in _search_runs(ledger, arms):
        if run:
            tried[run.arm].append(run.point)
        yield run
    if ledger.study.settings.confirmed:
        yield from in_turn([confirm_runs(ledger, arm, tried[arm]) for arm in arms])


def _search_runs(ledger: Ledger, arms: list[str]) -> Runs:
    if ledger.study.settings.design == "tpe":
        return in_turn([search for arm in arms for search in tpe_runs(ledger, arm)])
    if ledger.study.settings.design == "adaptive":
        return in_turn([adaptive_runs(ledger, arm) for arm in arms])
    # A guide trains only when a run needs it.
    return (run for run in planned_runs(ledger.study, ledger.earlier) if run.arm in arms and not run.recipe.is_guide)


def most_runs(study: Study, arm: str, planned: int) -> int:
    """Given the arm's distinct `planned_runs`. There are fewer where settings repeat or the verdicts come early."""
    settings = study.settings
    if settings.design == "tpe":
        planned = settings.seeds * sum(
            budget + sum(condition.items() <= point.items() for point in first_points(study)) if space else 1
            for space, condition, budget in searches(study, arm)
        )
    if not settings.confirmed:
        return planned
    used = used_factors(study, arm)
    conditions = math.prod(len(used[key].levels()) for key in CONDITIONS if key in used)
    winners = min(planned // settings.seeds, settings.confirmed * conditions)
    if settings.design == "tpe" and used.keys() - set(CONDITIONS):
        winners *= conditions
    return planned + winners * len(study.seeds(arm, fresh=True))


def planned_count(ledger: Ledger) -> int:
    """The runs that the output will hold at most when the study ends."""
    study, stored = ledger.study, ledger.counted()
    arm_of: dict[str, str] = {}
    for run in planned_runs(study, ledger.earlier):
        if not run.recipe.is_guide:
            arm_of.setdefault(ledger.contents.run_id(run.recipe), run.arm)
    planned = Counter(arm_of.values())
    most = sum(most_runs(study, arm, count) if arm in study.arms else count for arm, count in planned.items())
    if study.settings.is_guided:  # whose own stored runs are not among the planned ones
        proposed = {frozen(point) for points in ledger.proposals.values() for point in points}
        others = [run for run in stored if frozen(ledger.points[run]) not in proposed and run not in arm_of]
    else:
        others = [run for run in stored if run not in arm_of]
    return most + len(others)
