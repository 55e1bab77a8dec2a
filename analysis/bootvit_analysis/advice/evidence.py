"""What the fits say of each factor, across arms and conditions."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bootvit.results.record import CONDITIONS
from bootvit.results.tables import EARLIER
from bootvit_analysis.advice.ranges import End
from bootvit_analysis.factors import is_number
from bootvit_analysis.ranking import at_edge, ranked
from bootvit_analysis.results import Results
from bootvit_analysis.sobol import Sensitivity

NEAR_END = 0.1  # of a factor's range


@dataclass(repr=False)
class Evidence:
    results: Results
    sensitivity: dict[str, Sensitivity] = field(default_factory=dict)  # by arm
    by_condition: dict[str, dict[str, Sensitivity]] = field(default_factory=dict)  # by arm and the condition's label


def verdicts(evidence: Evidence, arm: str) -> dict[str, str]:
    """Of the factors that the arm searched. One that matters under any condition is not negligible."""
    results, found = evidence.results, {}
    for key, verdict in evidence.sensitivity[arm].indices["verdict"].items():
        if key in results.tunable(arm):
            within = [fit.indices["verdict"].get(key) for fit in evidence.by_condition.get(arm, {}).values()]
            found[key] = "matters" if verdict == "negligible" and "matters" in within else verdict
    return found


def negligible(evidence: Evidence) -> list[str]:
    """The factors that are negligible in every arm that varies them, for its own runs and for those it builds on."""
    said: dict[str, set[str]] = {}
    for arm in evidence.sensitivity:
        for key, verdict in verdicts(evidence, arm).items():
            said.setdefault(key.removeprefix(EARLIER), set()).add(verdict)
    return [key for key, own in said.items() if own == {"negligible"}]


def edges(evidence: Evidence) -> list[tuple[str, End]]:
    """The numeric factors whose best value lies at an end of what was tried, and which end."""
    found = dict.fromkeys([*_of_effects(evidence), *_of_winners(evidence)])
    levels = evidence.results.levels
    return [(key, end) for key, end in found if key not in CONDITIONS and all(map(is_number, levels(key)))]


def _of_effects(evidence: Evidence) -> Iterator[tuple[str, End]]:
    if evidence.results.direction is None:
        return
    for arm, whole in evidence.sensitivity.items():
        for fit in (whole, *evidence.by_condition.get(arm, {}).values()):
            for key, curve in fit.effects.items():
                # On a plateau that reaches past the middle, the best value lies at the end only by chance.
                rises = np.interp(0.5, curve["position"], curve["worse_low"]) > evidence.results.threshold
                place = curve["position"][curve["worse"].idxmin()]
                if rises and len(curve) > 2 and not NEAR_END < place < 1 - NEAR_END:
                    yield key, "low" if place < 0.5 else "high"


def _of_winners(evidence: Evidence) -> Iterator[tuple[str, End]]:
    """A winner lies anywhere in a factor of no effect, so its place counts only in one that matters or has no index."""
    results = evidence.results
    for arm, fit in evidence.sensitivity.items():
        telling = fit.indices.index[(fit.indices["verdict"] == "matters") | fit.indices["total"].isna()]
        bests = [best for where in results.conditions() for best in ranked(results, arm, where, 1)]
        for best in bests:
            for key in telling.intersection(at_edge(results, best)):
                place = results.factor(key, results.select(arm)).position([best.values[key]])[0]
                yield key, "low" if place < 0.5 else "high"
