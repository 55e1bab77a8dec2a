"""Everything that a report holds, as data frames and figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bootvit.results.inspection import Inspection
from bootvit.results.record import CONDITIONS
from bootvit_analysis import tables
from bootvit_analysis.comparison import arms_layout, by_value, compare
from bootvit_analysis.early import early_ranking
from bootvit_analysis.figures.arms import arms_figure
from bootvit_analysis.figures.attention import attention_figure, distance_figure
from bootvit_analysis.figures.curves import curves_figure, training_figure
from bootvit_analysis.figures.mistakes import confusion_figure, mistakes_figure
from bootvit_analysis.figures.parallel import parallel_figure
from bootvit_analysis.figures.samples import samples_figure
from bootvit_analysis.figures.scatter import scatter_figure
from bootvit_analysis.figures.sensitivity import early_figure, effects_figure, fit_figure, indices_figure
from bootvit_analysis.figures.style import STYLE
from bootvit_analysis.formats import Table
from bootvit_analysis.layout import Slice
from bootvit_analysis.ranking import Setting, leading_conditions, ranked
from bootvit_analysis.results import FRACTION, Results
from bootvit_analysis.sobol import Sensitivity, sensitivity

BEST_SHOWN = 3
Section = Literal["run", "comparison", "sensitivity", "runs", "best", "checks"]


@dataclass
class Analysis:
    results: Results
    sensitivity: dict[str, Sensitivity] = field(default_factory=dict)  # by arm
    by_fraction: dict[str, dict[float, Sensitivity]] = field(default_factory=dict)
    early: pd.DataFrame = field(default_factory=pd.DataFrame)
    best: Setting | None = None
    tables: dict[str, Table] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)  # of the figures
    order: list[tuple[Section, Literal["table", "figure"], str]] = field(default_factory=list)

    def outliers(self) -> pd.DataFrame:
        """The runs that any arm's sensitivity set aside."""
        rows = [row for fit in self.sensitivity.values() for row in fit.outliers]
        return self.results.trials.loc[rows].drop_duplicates("trial_id").sort_values(self.results.metric)

    def add(self, section: Section, name: str, item: Table | Figure | None, caption: str = "") -> None:
        if item is None:
            return
        while name in (self.tables if isinstance(item, Table) else self.figures):  # a layout may use any name
            name += "_"
        if isinstance(item, Table):
            self.tables[name] = item
        else:
            self.figures[name], self.captions[name] = item, caption
        self.order.append((section, "table" if isinstance(item, Table) else "figure", name))


def analyse(results: Results) -> Analysis:
    analysis = Analysis(results, early=early_ranking(results))
    with matplotlib.rc_context(STYLE):
        if results.inspection:
            _inspect(analysis, results.inspection)
        _compare(analysis)
        for number, arm in enumerate(results.fitted_arms, 1):
            _study_arm(analysis, arm, "" if number == 1 else f"_arm{number}")
        _rank(analysis)
        caption = "How well early scores rank the final ones, among runs of one arm and data fraction."
        analysis.add("checks", "early_ranking", early_figure(analysis.early), caption)
        analysis.add("checks", "trouble", tables.trouble_table(results))
        analysis.add("checks", "outliers", tables.outliers_table(results, analysis.outliers()))
        analysis.add("checks", "metrics", tables.metrics_table(results))
        analysis.add("checks", "networks", tables.networks_table(results))
    return analysis


def _rank(analysis: Analysis) -> None:
    results = analysis.results
    scores = results.completed()[results.metric]
    groups = [group for where in leading_conditions(results) if (group := ranked(results, None, where, BEST_SHOWN))]
    if groups and (len(scores) == 1 or scores.nunique() > 1):
        analysis.best = groups[0][0]
        analysis.add("best", "best", tables.best_table(results, groups))


def _inspect(analysis: Analysis, run: Inspection) -> None:
    epochs = analysis.results.epochs
    caption = "Training images as the network sees them, before augmentation, under the names of their classes."
    analysis.add("run", "samples", samples_figure(run), caption)
    analysis.add("run", "training", training_figure(epochs[epochs["trial_id"] == run.trial_id]), "Epoch by epoch.")
    analysis.add("run", "classes", tables.classes_table(run))
    analysis.add("run", "confusion", *confusion_figure(run))
    caption = "The most confident mistakes: the true class, then the predicted one. Wrong labels show up here first."
    analysis.add("run", "mistakes", mistakes_figure(run), caption)
    analysis.add("run", "mistakes", tables.mistakes_table(run))
    caption = "What the classifier's token attends to in each block, averaged over heads. Each map has its own scale."
    analysis.add("run", "attention", attention_figure(run), caption)
    caption = (
        "How far a patch looks, averaged over up to 64 images: a dot for each head and a line for their mean. "
        "Heads near the lower line have taken on a convolution's locality."
    )
    analysis.add("run", "attention_distance", distance_figure(run), caption)


def _compare(analysis: Analysis) -> None:
    results, band = analysis.results, "The mean over runs, in a band from their 10th to their 90th percentile."
    for name, layout in results.layout.tables.items():
        analysis.add("comparison", name, compare(results, layout))
    for name, curves in results.layout.curves.items():
        panels, metric = by_value(results, curves.panels), curves.metric or results.metric
        figure = curves_figure(results, curves.lines, panels, metric, curves.against)
        analysis.add("comparison", name, figure, f"{curves.title}. {band}")
    arms = arms_layout(results)
    analysis.add("comparison", "arms", table := compare(results, arms))
    if len(results.trials) == 1 and results.inspection:  # its own section has drawn all there is
        return
    if len(arms.rows) > 1:
        analysis.add("comparison", "arms", arms_figure(table, results.metric))
    parts: Sequence[Slice] = arms.columns if isinstance(arms.columns, list) else []
    figure = curves_figure(results, arms.rows, parts, results.metric)
    analysis.add("comparison", "curves", figure, f"Learning curves. {band}")


def _study_arm(analysis: Analysis, arm: str, suffix: str) -> None:
    results = analysis.results
    runs = results.select(arm, stage="search")
    keys = results.varied(runs)
    # An arm that differs only by what the tables already set side by side has no more to show.
    searched = set(keys) - set(CONDITIONS)
    if suffix and not searched:
        return
    fit = analysis.sensitivity[arm] = sensitivity(results, arm)
    place = f" in {arm}" if len(results.fitted_arms) > 1 else ""
    if results.factors:
        analysis.add(
            "sensitivity", f"sensitivity{suffix}", tables.indices_table(results, arm, f"Sensitivity{place}", {"": fit})
        )
    if keys and not searched and results.layout.tables | results.layout.curves:
        return
    analysis.add("sensitivity", f"indices{suffix}", indices_figure(results, fit))
    caption = f"Each factor's effect{place}, averaged over the others, with a 90 % band."
    analysis.add("sensitivity", f"effects{suffix}", effects_figure(results, fit), caption)
    if len(fit.interactions):
        table = tables.interactions_table(results, f"The strongest interactions{place}", fit)
        analysis.add("sensitivity", f"interactions{suffix}", table)
    if searched and FRACTION in keys and (ran := results.conditions([FRACTION], runs))[0]:
        fits = analysis.by_fraction[arm] = {where[FRACTION]: sensitivity(results, arm, where) for where in ran}
        labelled = {results.label({FRACTION: fraction}): within for fraction, within in fits.items()}
        table = tables.indices_table(results, arm, f"Sensitivity{place} within each data fraction", labelled)
        analysis.add("sensitivity", f"sensitivity_by_fraction{suffix}", table)
    caption = f"Every run{place} against each factor, as measured."
    analysis.add("runs", f"factors{suffix}", scatter_figure(results, runs, keys), caption)
    analysis.add("runs", f"parallel{suffix}", parallel_figure(results, runs, keys), f"A line for each run{place}.")
    ceiling = "" if fit.r2_ceiling is None else f" Seed noise would hold a perfect model to about {fit.r2_ceiling:.2f}."
    caption = f"The model behind the indices{place}, with each setting left out in turn.{ceiling}"
    analysis.add("checks", f"fit{suffix}", fit_figure(results, fit), caption)
