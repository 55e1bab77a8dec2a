"""What the fits say of each factor, across arms and conditions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bootvit.results.record import CONDITIONS
from bootvit.results.tables import EARLIER
from bootvit_analysis.advice.ranges import End
from bootvit_analysis.factors import is_number
from bootvit_analysis.ranking import at_edge, ranked

if TYPE_CHECKING:
    from bootvit_analysis.analysis import Analysis

NEAR_END = 0.1  # of a factor's range


def verdicts(analysis: Analysis, arm: str) -> dict[str, str]:
    """Of the factors that the arm searched. One that matters under any condition is not negligible."""
    results, found = analysis.results, {}
    for key, verdict in analysis.sensitivity[arm].indices["verdict"].items():
        if key in results.tunable(arm):
            within = [fit.indices["verdict"].get(key) for fit in analysis.by_condition.get(arm, {}).values()]
            found[key] = "matters" if verdict == "negligible" and "matters" in within else verdict
    return found


def negligible(analysis: Analysis) -> list[str]:
    """The factors that are negligible in every arm that varies them, for its own runs and for those it builds on."""
    said: dict[str, set[str]] = {}
    for arm in analysis.sensitivity:
        for key, verdict in verdicts(analysis, arm).items():
            said.setdefault(key.removeprefix(EARLIER), set()).add(verdict)
    return [key for key, own in said.items() if own == {"negligible"}]


def edges(analysis: Analysis) -> list[tuple[str, End]]:
    """The numeric factors whose best value lies at an end of what was tried, and which end."""
    found = dict.fromkeys([*_of_effects(analysis), *_of_winners(analysis)])
    levels = analysis.results.levels
    return [(key, end) for key, end in found if key not in CONDITIONS and all(map(is_number, levels(key)))]


def _of_effects(analysis: Analysis) -> Iterator[tuple[str, End]]:
    for arm, whole in analysis.sensitivity.items() if analysis.results.direction else ():
        for fit in (whole, *analysis.by_condition.get(arm, {}).values()):
            for key, curve in fit.effects.items():
                rises = curve["worse_low"].max() > analysis.results.threshold
                place = curve["position"][curve["worse"].idxmin()]
                if rises and len(curve) > 2 and not NEAR_END < place < 1 - NEAR_END:
                    yield key, "low" if place < 0.5 else "high"


def _of_winners(analysis: Analysis) -> Iterator[tuple[str, End]]:
    """A winner lies anywhere in a factor of no effect, so its place counts only in one that matters or has no index."""
    results = analysis.results
    for arm, fit in analysis.sensitivity.items():
        telling = fit.indices.index[(fit.indices["verdict"] == "matters") | fit.indices["total"].isna()]
        for best in (best for where in results.conditions() for best in ranked(results, arm, where, 1)):
            for key in telling.intersection(at_edge(results, best)):
                place = results.factor(key, results.select(arm)).position([best.values[key]])[0]
                yield key, "low" if place < 0.5 else "high"
