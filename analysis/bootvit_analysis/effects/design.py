"""What the settings that were tried can and cannot tell about each factor."""

from itertools import combinations

import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.factors import MAX_CATEGORIES, Factor, show
from bootvit_analysis.results import column

MAX_FACTORS = 40
MIN_RANKED = 4  # so few values agree in their order by chance
TOO_FEW, NOT_USED = "not enough runs", "not used by these runs"
UNUSED = -1  # the position of a factor in a setting that does not use it


def why_no_index(factor: Factor, runs: pd.DataFrame, tried: pd.DataFrame) -> str | None:
    values = runs[column(factor.name)].dropna().unique()
    if runs.empty:
        return "no completed run"
    if len(values) == 0:
        return NOT_USED
    if len(values) == 1:
        constant = tried[column(factor.name)].nunique() == 1
        return f"constant: always {show(values[0])}" if constant else f"only runs with {show(values[0])} count"
    if not factor.ordered and len(factor.support) > MAX_CATEGORIES:
        return f"{len(factor.support)} categories, and the limit is {MAX_CATEGORIES}"
    return None


def twins(places: pd.DataFrame) -> dict[str, str]:
    """Pairs of factors that the design never varied apart."""
    found: dict[str, str] = {}
    for first, second in combinations(places.columns[:MAX_FACTORS], 2):
        pair = places.loc[(places[first] != UNUSED) & (places[second] != UNUSED), [first, second]]
        crossed = len(pair)
        if first not in CONDITIONS and second not in CONDITIONS:  # a setting counts once, under however many conditions
            pair = pair[~places.drop(columns=list(CONDITIONS), errors="ignore").duplicated()[pair.index]]
        levels, together = pair.nunique(), len(pair.drop_duplicates())
        if levels.min() < 2:
            continue
        # Among many distinct values any two columns determine each other, so there only their order counts.
        tied = together == levels.max() and 2 * together <= (len(pair) if together > MIN_RANKED else crossed)
        if tied or (len(pair) > MIN_RANKED and abs(pair[first].rank().corr(pair[second].rank())) > 0.99):
            found.setdefault(first, second)
            found.setdefault(second, first)
    return found


def obstacle(scores: pd.Series, settings: int, factors: int) -> str | None:
    """Why no model can be fitted at all."""
    if factors > MAX_FACTORS:
        return f"{factors} factors vary, and the limit is {MAX_FACTORS}"
    if settings <= factors or len(scores) < 2 * (factors + 1):
        return (
            f"{TOO_FEW}: {len(scores)} over {settings} settings, "
            f"where the model needs {2 * (factors + 1)} over {factors + 1}"
        )
    return "every run has the same score" if scores.nunique() == 1 else None


def swept_alone(places: pd.DataFrame, key: str) -> bool:
    """Whether the factor moved only while the others stood at one setting, so that no interaction could show."""
    used = places[places[key] != UNUSED]
    moved = used[used[key] != used[key].mode()[0]]
    return places.shape[1] > 1 and len(moved.drop(columns=key).drop_duplicates()) == 1 and len(used) > len(moved) + 1
