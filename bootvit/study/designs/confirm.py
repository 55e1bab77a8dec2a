"""The best settings of each arm and condition, again on fresh seeds: the seeds that chose a winner flatter it."""

from collections import defaultdict

from bootvit.study.designs.conditions import crossed, distinct, searched, within
from bootvit.study.designs.halving import Group, group_of
from bootvit.study.designs.setting import Runs, Setting, under_way
from bootvit.study.ledger import Ledger
from bootvit.study.spec.study import Point


def confirm_runs(ledger: Ledger, arm: str, tried: list[Point]) -> Runs:
    """`tried` are the points that the search has queued. The settings of earlier rounds compete too."""
    study = ledger.study
    pending = settings = [Setting(ledger, arm, point) for point in distinct(tried)]
    while pending := under_way(pending):
        yield None
    settings += [Setting(ledger, arm, point) for point in distinct(ledger.earlier.get(arm, []))]
    winners = _best(arm, settings, study.settings.confirmed)
    if study.settings.design == "tpe":
        # Each condition had its own search, so only these runs show how a winner does under the others.
        winners = crossed([within(point, searched(study.space)) for point in winners], study.space)
    for point in winners:
        yield from Setting(ledger, arm, point, "confirm").runs


def _best(arm: str, settings: list[Setting], count: int) -> list[Point]:
    # By first run, so that points which resolve to one setting count once.
    groups: dict[Group, dict[str, tuple[float, Point]]] = defaultdict(dict)
    for setting in settings:
        if (merit := setting.merit) is not None:
            group = groups[group_of(arm, setting.runs[0].recipe.flat())]
            group.setdefault(setting.ids[0], (merit, setting.point))
    # A tie goes by the name, so that a resumed study picks the same winners.
    ranked = [sorted(group.items(), key=lambda item: (-item[1][0], item[0])) for group in groups.values()]
    return [point for group in ranked for _, (_, point) in group[:count]]
