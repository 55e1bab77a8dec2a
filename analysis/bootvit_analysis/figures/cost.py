"""Each arm's score against what it costs to train."""

from typing import Any

from matplotlib.ticker import LogLocator

from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import colour, legend, marker, panels, score_axis
from bootvit_analysis.formats import Table
from bootvit_analysis.ranking import winners
from bootvit_analysis.results import Results
from bootvit_analysis.tuning import cost_frontier

_COSTS = {"train_flops": "training FLOPs", "seconds": "seconds of training"}


def arm_look(results: Results, arm: str) -> dict[str, Any]:
    place = results.arms.index(arm)
    return {"color": colour(place), "marker": marker(place)}


def cost_figure(results: Results, best_arms: Table) -> tuple[Sheet | None, str]:
    """A panel for each data set, at its largest fraction. `results` are `at_best`."""
    data = best_arms.data
    if (cost := next((name for name in _COSTS if (data[name] > 0).all()), None)) is None:
        return None, ""
    places = [best.within for best in winners(results)]
    cells = [data[data["column"] == (results.label(where) or results.metric)] for where in places]
    lines = [
        {arm: cost_frontier(results, arm, where, cost) for arm in own["arm"]}
        for where, own in zip(places, cells, strict=True)
    ]
    if all(sum(map(len, own.values())) < 2 for own in lines):
        return None, ""
    figure, axes = panels(len(places), 1.9)
    for plot, where, own, frontiers in zip(axes, places, cells, lines, strict=True):
        for _, cell in own.iterrows():
            look, line = arm_look(results, cell["arm"]), frontiers[cell["arm"]]
            if len(line) > 1:
                plot.plot(line["cost"], line["score"], lw=0.8, markersize=3, markerfacecolor="white", **look)
            plot.errorbar(cell[cost], cell["mean"], cell["sd"], capsize=2, **look)
        plot.set(xscale="log", xlabel=f"{_COSTS[cost]} (log scale)", ylabel=results.labels(results.metric))
        plot.set_title(results.labels(results.label(where)))
        plot.margins(0.12)
        if (span := plot.get_xlim())[1] < 100 * span[0]:  # powers of ten alone would give a single tick
            plot.set_xlim(span[0] / 1.5, span[1] * 1.5)
            plot.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        score_axis(plot, results.metric)
    legend(figure, [(results.labels(arm), arm_look(results, arm)) for arm in data["arm"].unique()])
    caption = f"Each arm's best setting against the {_COSTS[cost]} of one run."
    if data["n"].max() > 1:
        caption += " A bar is one standard deviation over seeds either way."
    if any(len(line) > 1 for own in lines for line in own.values()):
        caption += " A line joins the arm's settings that beat all of its cheaper ones on the validation split."
    return figure, caption
