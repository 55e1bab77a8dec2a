"""Each factor's effect under each condition, and each arm's score against the amount of data."""

from typing import Any

from bootvit_analysis.figures.cost import arm_look
from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import colour, factor_axis, legend, marker, panels, score_axis
from bootvit_analysis.results import Results
from bootvit_analysis.sobol import Sensitivity
from bootvit_analysis.transfer.savings import DataCurves

MAX_PANELS = 6


def overlay_figure(results: Results, whole: Sensitivity, fits: dict[str, Sensitivity]) -> tuple[Sheet | None, str]:
    """`fits` are by condition. `whole` orders the factors, and gives the conditions one axis."""
    factors = {factor.name: factor for factor in whole.factors}
    keys = [key for key in whole.indices.index if key in factors and sum(key in f.effects for f in fits.values()) > 1]
    if not keys:
        return None, ""
    looks: dict[str, dict[str, Any]] = {
        label: {"color": colour(number), "marker": marker(number), "markersize": 3} for number, label in enumerate(fits)
    }
    figure, axes = panels(min(len(keys), MAX_PANELS), 1.5, share_y=True)
    for plot, key in zip(axes, keys, strict=False):
        factor = factors[key]
        plot.axhline(0, color="#888888", lw=0.8)
        for number, (label, fit) in enumerate(fits.items()):
            if (curve := fit.effects.get(key)) is None:
                continue
            places, look = factor.position(curve["value"]), looks[label]
            if factor.bounds:
                plot.plot(places, curve["effect"], markevery=0.25, **look)
                plot.fill_between(places, curve["low"], curve["high"], color=look["color"], alpha=0.15, lw=0)
            else:
                apart = 0.3 * (number / (len(fits) - 1) - 0.5) / len(curve)
                reach = [curve["effect"] - curve["low"], curve["high"] - curve["effect"]]
                plot.errorbar(places + apart, curve["effect"], reach, ls="-" if factor.ordered else "", **look)
        factor_axis(plot, factor, results.labels)
    figure.supylabel(f"change in {results.labels(results.metric)}")
    legend(figure, [(results.labels(label), look) for label, look in looks.items()])
    caption = "Each factor's effect under each condition, with a 90 % band. Where the peaks agree, tuning transfers."
    weaker = f" Left out, as weaker: {', '.join(map(results.labels, keys[MAX_PANELS:]))}."
    return figure, caption + (weaker if len(keys) > MAX_PANELS else "")


def data_figure(results: Results, found: list[DataCurves]) -> tuple[Sheet | None, str]:
    if not found:
        return None, ""
    figure, axes = panels(len(found), 1.9)
    for plot, curves in zip(axes, found, strict=True):
        for arm, scores in curves.scores.items():
            plot.errorbar(100 * scores.columns, scores.mean(), scores.std(), capsize=2, **arm_look(results, arm))
        shares = sorted({100 * fraction for scores in curves.scores.values() for fraction in scores})
        plot.set(xscale="log", xlabel="% of the training data (log scale)", ylabel=results.labels(results.metric))
        plot.set_xticks(shares, [f"{share:.3g}" for share in shares])
        plot.set_xticks([], minor=True)
        plot.set_title(results.labels(results.label(curves.where)))
        score_axis(plot, results.metric)
    arms = dict.fromkeys(arm for curves in found for arm in curves.scores)
    legend(figure, [(results.labels(arm), arm_look(results, arm)) for arm in arms])
    tuned = ", at its best setting for each amount" if results.layout.tuned else ""
    repeated = any(scores.count().max() > 1 for curves in found for scores in curves.scores.values())
    bars = "A bar is one standard deviation over seeds either way." if repeated else "Each point is of one seed."
    return figure, f"Each arm's {results.labels(results.metric)} against the amount of data{tuned}. {bars}"
