"""Everything that a report holds, as data frames and figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import matplotlib
import pandas as pd

from bootvit.results.inspection import Inspection
from bootvit.results.record import CONDITIONS
from bootvit_analysis import tables
from bootvit_analysis.advice.evidence import Evidence
from bootvit_analysis.advice.steps import Advice, advise
from bootvit_analysis.comparison import arms_layout, by_value, compare
from bootvit_analysis.early import early_ranking
from bootvit_analysis.figures.arms import arms_figure
from bootvit_analysis.figures.attention import attention_figure, distance_figure
from bootvit_analysis.figures.cost import cost_figure
from bootvit_analysis.figures.curves import curves_figure, training_figure
from bootvit_analysis.figures.mistakes import confusion_figure, mistakes_figure
from bootvit_analysis.figures.parallel import parallel_figure
from bootvit_analysis.figures.samples import samples_figure
from bootvit_analysis.figures.scatter import scatter_figure
from bootvit_analysis.figures.sensitivity import early_figure, effects_figure, fit_figure, indices_figure
from bootvit_analysis.figures.sheet import STYLE, Sheet
from bootvit_analysis.figures.strongest import left_out, strongest
from bootvit_analysis.formats import Table
from bootvit_analysis.layout import Slice
from bootvit_analysis.ranking import Setting, leading_conditions, ranked
from bootvit_analysis.results import FRACTION, SOURCE, Results
from bootvit_analysis.sobol import Sensitivity, sensitivity
from bootvit_analysis.transfer.figures import data_figure, overlay_figure
from bootvit_analysis.transfer.losses import tuning_losses
from bootvit_analysis.transfer.savings import data_curves, savings
from bootvit_analysis.transfer.tables import losses_table, savings_table
from bootvit_analysis.tuning import at_best, best_arms_table, is_held_out, is_searched

BEST_SHOWN = 3
Section = Literal["run", "comparison", "transfer", "sensitivity", "runs", "best", "next", "checks"]


@dataclass(repr=False)
class Analysis(Evidence):
    by_fraction: dict[str, dict[float, Sensitivity]] = field(default_factory=dict)
    losses: pd.DataFrame = field(default_factory=pd.DataFrame)  # from tuning under another condition
    savings: pd.DataFrame = field(default_factory=pd.DataFrame)  # of data
    held_out: bool = True  # no arm's best is scored on what chose it
    early: pd.DataFrame = field(default_factory=pd.DataFrame)
    best: Setting | None = None
    tables: dict[str, Table] = field(default_factory=dict)
    figures: dict[str, Sheet] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)  # of the figures
    opening: str | None = None  # the figure that gives the answer
    advice: Advice = field(default_factory=Advice)
    order: list[tuple[Section, Literal["table", "figure"], str]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Analysis({self.results.name!r}, tables={list(self.tables)}, figures={list(self.figures)})"

    def _repr_html_(self) -> str:
        from bootvit_analysis.notebook import notebook_html  # which imports this module

        return notebook_html(self)

    @property
    def next_steps(self) -> list[str]:
        return self.advice.steps

    def outliers(self) -> pd.DataFrame:
        """The runs that any arm's sensitivity set aside."""
        rows = [row for fit in self.sensitivity.values() for row in fit.outliers]
        return self.results.trials.loc[rows].drop_duplicates("trial_id").sort_values(self.results.metric)

    def add(self, section: Section, name: str, item: Table | Sheet | None, caption: str = "") -> None:
        if item is None:
            return
        while name in (self.tables if isinstance(item, Table) else self.figures):  # a layout may use any name
            name += "_"
        item.formulas = self.results.labels.formulas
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
        for arm, suffix in _suffixes(results).items():
            _study_arm(analysis, arm, suffix)
        _transfer(analysis)
        _rank(analysis)
        analysis.advice = advise(analysis)
        analysis.opening = _opening(analysis)
        caption = "How well early scores rank the final ones, among runs of one arm and data fraction."
        analysis.add("checks", "early_ranking", early_figure(analysis.early), caption)
        analysis.add("checks", "trouble", tables.trouble_table(results))
        analysis.add("checks", "outliers", tables.outliers_table(results, analysis.outliers()))
        analysis.add("checks", "set_aside", tables.set_aside_table(results))
        analysis.add("checks", "metrics", tables.metrics_table(results))
        analysis.add("checks", "networks", tables.networks_table(results))
    return analysis


def _suffixes(results: Results) -> dict[str, str]:
    """The arms that get a fit, with how their files' names end. One alone needs no ending."""
    first, *others = results.fitted_arms
    # An arm that differs only by what the tables already set side by side has no more to show.
    others = [arm for arm in others if results.tunable(arm)]
    if not others:
        return {first: ""}
    words = {arm: re.sub(r"[^a-z0-9]+", "_", arm.lower()).strip("_")[:40] for arm in [first, *others]}
    return {arm: f"_{word or f'arm{number}'}" for number, (arm, word) in enumerate(words.items(), 1)}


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
    own = epochs[epochs["trial_id"] == run.trial_id]
    caption = "Each term of the training loss, and the score on the validation split, epoch by epoch."
    analysis.add("run", "training", training_figure(analysis.results, own), caption)
    analysis.add("run", "classes", tables.classes_table(run))
    analysis.add("run", "confusion", *confusion_figure(run))
    caption = "The most confident mistakes, with how sure the run was of each. Wrong labels show up here first."
    analysis.add("run", "mistakes", mistakes_figure(run), caption)
    analysis.add("run", "mistakes", tables.mistakes_table(run))
    caption = (
        "Where the classifier's token looks in each block, averaged over heads. "
        "Brighter is more attention, and each map has its own scale."
    )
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
    _compare_at_best(analysis)
    arms = arms_layout(results)
    analysis.add("comparison", "arms", table := compare(results, arms))
    if len(results.trials) == 1 and results.inspection:  # its own section has drawn all there is
        return
    if len(arms.rows) > 1:
        analysis.add("comparison", "arms", *arms_figure(table, results))
    parts: Sequence[Slice] = arms.columns if isinstance(arms.columns, list) else []
    figure = curves_figure(results, arms.rows, parts, results.metric)
    analysis.add(
        "comparison", "curves", figure, f"How {results.labels(results.metric)} changed during training. {band}"
    )


def _compare_at_best(analysis: Analysis) -> None:
    results, tuned = analysis.results, at_best(analysis.results)
    if results.ranking_metric is None or results.fraction_is_range or (table := best_arms_table(tuned)) is None:
        return
    if is_searched(results):
        analysis.held_out = is_held_out(tuned, table.data)
        analysis.add("comparison", "best_arms", table)
        if len(results.arms) > 1:
            figure, caption = arms_figure(table, tuned)
            analysis.add("comparison", "best_arms", figure, f"{caption} Each arm is at its best setting.")
    analysis.add("comparison", "cost", *cost_figure(tuned, table))


def _transfer(analysis: Analysis) -> None:
    results = analysis.results
    compared = at_best(results) if is_searched(results) else results
    curves = data_curves(compared)
    if analysis.held_out:  # or the best of many settings would save data by luck alone
        analysis.savings = pd.DataFrame([row for own in curves for row in savings(compared, own)])
    analysis.add("transfer", "data", *data_figure(compared, curves))
    analysis.add("transfer", "data_saved", savings_table(compared, analysis.savings))

    losses = []
    for arm in filter(results.tunable, results.arms):
        fits = analysis.by_condition.get(arm, {})
        losses.append(tuning_losses(results, arm, {label: fit.residual_sd for label, fit in fits.items()}))
    analysis.losses = pd.concat([pd.DataFrame(), *losses], ignore_index=True)
    analysis.add("transfer", "transfer", losses_table(results, analysis.losses))


def _opening(analysis: Analysis) -> str | None:
    """The figure that answers the study's first question: which arm wins, or else what each factor does."""
    results, names = analysis.results, [*analysis.results.layout.curves]
    if len(results.arms) > 1 and analysis.held_out:
        names += ["data", "best_arms"]
    if len(results.arms) > 1:
        names += ["arms"]
    if len(results.trials) > 1:
        names += [
            name for kind in ("effects_by", "effects", "factors") for name in analysis.figures if name.startswith(kind)
        ]
    return next((name for name in [*names, "training", "arms", "curves"] if name in analysis.figures), None)


def _study_conditions(analysis: Analysis, arm: str, suffix: str, place: str) -> None:
    """Fits the arm within each fraction, and within each data set and fraction where the data sets differ too."""
    results = analysis.results
    runs = results.select(arm, stage="search")

    def within(keys: Sequence[str], name: str, title: str) -> dict[str, Sensitivity]:
        fits = {results.label(where): sensitivity(results, arm, where) for where in results.conditions(keys, runs)}
        table = tables.indices_table(results, arm, f"Sensitivity{place} within each {title}", fits)
        analysis.add("sensitivity", f"sensitivity_by_{name}{suffix}", table)
        return fits

    if (fractions := results.conditions([FRACTION], runs))[0]:
        fits = analysis.by_condition[arm] = within([FRACTION], "fraction", "data fraction")
        analysis.by_fraction[arm] = {where[FRACTION]: fits[results.label(where)] for where in fractions}
    if results.conditions([SOURCE], runs)[0]:
        title = "data set and fraction" if fractions[0] else "data set"
        analysis.by_condition[arm] = within(CONDITIONS, "condition", title)
    overlay = overlay_figure(results, analysis.sensitivity[arm], analysis.by_condition.get(arm, {}))
    analysis.add("transfer", f"effects_by_condition{suffix}", *overlay)


def _study_arm(analysis: Analysis, arm: str, suffix: str) -> None:
    results = analysis.results
    runs = results.select(arm, stage="search")
    keys = results.varied(runs)
    searched = results.tunable(arm)
    fit = analysis.sensitivity[arm] = sensitivity(results, arm)
    place = f" in {results.labels(arm)}" if len(results.fitted_arms) > 1 else ""
    if len(fit.indices):
        analysis.add(
            "sensitivity", f"sensitivity{suffix}", tables.indices_table(results, arm, f"Sensitivity{place}", {"": fit})
        )
    if keys and not searched and results.layout.tables | results.layout.curves:
        return
    drawn, metric = strongest(results, runs, keys, [fit]), results.labels(results.metric)
    others = left_out(results, keys, drawn)
    caption = (
        f"How much each factor moves {metric}{place}, with 90 % intervals: as a share of the variance, and as a "
        f"spread in the metric's own units. A factor matters if its spread lies beyond the dotted line.{others}"
    )
    analysis.add("sensitivity", f"indices{suffix}", indices_figure(results, fit, drawn), caption)
    caption = f"How {metric} changes with each factor{place}, averaged over the others, with a 90 % band.{others}"
    analysis.add("sensitivity", f"effects{suffix}", effects_figure(results, fit, drawn), caption)
    if len(fit.interactions):
        table = tables.interactions_table(results, f"The strongest interactions{place}", fit)
        analysis.add("sensitivity", f"interactions{suffix}", table)
    if searched:
        _study_conditions(analysis, arm, suffix, place)
    caption = f"The {metric} of every run{place} against each factor, as measured.{others}"
    analysis.add("runs", f"factors{suffix}", scatter_figure(results, runs, drawn), caption)
    caption = f"A line for each run{place}, through its settings to its {metric}, which gives it its colour.{others}"
    analysis.add("runs", f"parallel{suffix}", parallel_figure(results, runs, drawn), caption)
    ceiling = "" if fit.r2_ceiling is None else f" Seed noise would hold a perfect model to about {fit.r2_ceiling:.2f}."
    shifted = " Each data set's scores are shifted to one median." if results.conditions([SOURCE], runs)[0] else ""
    caption = (
        f"How well the model behind the indices{place} predicts each setting from the others. "
        f"A perfect prediction lies on the line, and has an R² of 1.{ceiling}{shifted}"
    )
    analysis.add("checks", f"fit{suffix}", fit_figure(results, fit), caption)
