"""Which way a factor pulls: where its best values lie, and how much worse the others are."""

import numpy as np
import pandas as pd

from bootvit_analysis.factors import FEW_LEVELS, ZERO_GAP, Factor, show
from bootvit_analysis.results import Results
from bootvit_analysis.tables import value_text
from bootvit_analysis.words import amount, listed

SLACK = 0.02  # of a factor's whole effect: the fitted curve ripples by about this much on a plateau
NEAR_TOP = 0.07  # of it: a value that is estimated to lose more is not called best, however wide its interval
VALLEY = 0.25  # of it: a dip this deep parts two peaks
LISTED = 3


def direction(results: Results, factor: Factor, curve: pd.DataFrame) -> str | None:
    """As in "best from 1 to 3, and about 20 points worse above 30". None unless some value is shown to be worse."""
    tried = results.levels(factor.name)
    if factor.bounds and len(tried) <= FEW_LEVELS:  # a grid's range: nothing was measured between its values
        places = {value: place for value, place in zip(tried, factor.position(tried), strict=True) if 0 <= place <= 1}
        nearest = [(curve["position"] - place).abs().idxmin() for place in places.values()]
        curve = curve.loc[nearest].assign(value=list(places)).reset_index(drop=True)
        curve[["worse", "worse_low"]] -= curve["worse"].min()
    good = curve["worse_low"] <= max(results.threshold, SLACK * curve["worse"].max())
    if good.all():
        return None
    best, worse = ("best", "worse") if results.direction else ("highest", "lower")
    if factor.bounds is None or len(tried) <= FEW_LEVELS:
        names = [value_text(results, factor.name, value) for value in curve["value"]]
        winners, worst = [names[row] for row in np.flatnonzero(good)], curve["worse"][~good].idxmax()
        among = listed(winners, "or") if len(winners) <= LISTED else f"{names[curve['worse'].idxmin()]} and some others"
        return f"{best} at {among}, and about {amount(results, curve['worse'][worst])} {worse} at {names[worst]}"

    near_top = curve["worse"] <= max(results.threshold, NEAR_TOP * curve["worse"].max())
    first, last = _best_stretch(curve, good & near_top)
    low, high = (_rounded(factor, curve["value"][row]) for row in (first, last))
    span = f"at about {low}" if low == high else f"from {low} to {high}"
    sides = {"below": curve[:first][::-1], "above": curve[last + 1 :]}
    side = max(sides, key=lambda side: max(sides[side]["worse_low"], default=-np.inf))
    if sides[side].empty or good[sides[side].index].all():  # only a dip inside the stretch is shown to be worse
        return None
    # From where half of the fall is reached, outwards.
    fall = sides[side]["worse"]
    far = sides[side][((fall >= fall.max() / 2) & ~good[fall.index] | (fall == fall.max())).cummax()]
    loss, cut = f"about {amount(results, far['worse'].mean())} {worse}", _rounded(factor, far["value"].iloc[0])
    if len(far) == 1 or cut == _rounded(factor, far["value"].iloc[-1]):
        return f"{best} {span}, and {loss} at {cut}"
    return f"{best} {span}, and {loss} {side} {cut}"


def _best_stretch(curve: pd.DataFrame, good: pd.Series) -> tuple[int, int]:
    """The first and last of the good rows, on the best's side of any valley."""
    hill = (~good & (curve["worse"] > VALLEY * curve["worse"].max())).cumsum()
    rows = curve.index[good & (hill == hill[curve["worse"].idxmin()])]
    return rows[0], rows[-1]


def _rounded(factor: Factor, value: float) -> str:
    """To what the curve can show: about a twentieth of the range."""
    assert factor.bounds is not None
    if all(float(level).is_integer() for level in factor.support) and value < 100:
        return f"{value:.0f}"
    if factor.zero and factor.position([value])[0] < ZERO_GAP / (1 + ZERO_GAP):
        return "0"
    candidates = [0.0] if not factor.log else []
    candidates += [float(f"{value:.{figures}g}") for figures in range(1, 12)]
    gaps = np.abs(factor.position(candidates) - factor.position([value]))
    return show(candidates[np.argmax(gaps < 0.035)])
