"""Results, read and ready to analyse."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePath
from typing import Any

import pandas as pd

from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit.results.record import CONDITIONS
from bootvit_analysis.factors import Factor, is_number, show
from bootvit_analysis.intervals import NOTHING, Estimate, over_seeds
from bootvit_analysis.labels import Labels
from bootvit_analysis.layout import Layout
from bootvit_analysis.sources.metrics import Direction, is_test

SOURCE, FRACTION = CONDITIONS
METHOD = "method.name"
MAX_FRACTIONS = 8  # with a column each


def column(key: str) -> str:
    return f"config.{key}"


@dataclass(repr=False)
class Results:
    name: str
    trials: pd.DataFrame  # a row for each run and arm that it serves
    epochs: pd.DataFrame
    metric: str
    direction: Direction | None
    threshold: float
    arms: list[str]  # as compared, with one method each
    fitted_arms: list[str]  # as searched: one whose space lists methods is fitted whole
    factors: list[str]
    space: dict[str, Mapping[str, Any]]  # the factors that were declared
    layout: Layout
    follows_paper: bool
    environments: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    inspection: Inspection | None = None
    metrics: list[str] = field(default_factory=list)  # the columns of all that the tasks declare
    stages: list[str] = field(default_factory=list)  # the arms that others build on
    moved_keys: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by arm and factor
    set_aside: dict[str, str] = field(default_factory=dict)  # by run, why a later round's space leaves it out
    study: dict[str, Any] = field(default_factory=dict)  # the metadata, if the results are those of one study
    folders: list[Folder | None] = field(default_factory=list)  # by the number in the column `source`

    def __repr__(self) -> str:
        counts = f"runs={sum(self.counts().values())}, arms={len(self.arms)}, factors={len(self.factors)}"
        return f"Results({self.name!r}, metric={self.metric!r}, {counts})"

    def select(
        self, arm: str | None = None, where: Mapping[str, Any] | None = None, stage: str | None = None
    ) -> pd.DataFrame:
        wanted = {column(key): value for key, value in (where or {}).items()}
        keep = pd.Series(True, self.trials.index)
        if arm is not None:
            keep &= self.trials["arm" if arm in self.arms else "declared_arm"] == arm
        if stage is not None:
            keep &= self.trials["stage"] == stage
        for name, value in wanted.items():
            values = self.trials.get(name, pd.Series(index=keep.index, dtype=float))
            keep &= values.isna() if pd.isna(value) else values == value
        return self.trials[keep]

    def completed(self, runs: pd.DataFrame | None = None, metric: str | None = None) -> pd.DataFrame:
        runs, metric = self.trials if runs is None else runs, metric or self.metric
        return runs[(runs["status"] == "completed") & (runs[metric].notna() if metric in runs else False)]

    def levels(self, key: str) -> list[Any]:
        values = self.trials.get(column(key), pd.Series()).dropna().unique().tolist()
        if key == SOURCE:  # by the name that is shown, and not by where the data lay
            return sorted(values, key=lambda path: (PurePath(str(path)).name, str(path)))
        return sorted(values, key=None if all(map(is_number, values)) else str)

    def conditions(self, keys: Sequence[str] = CONDITIONS, runs: pd.DataFrame | None = None) -> list[dict[str, Any]]:
        """A `where` for each data set and fraction among the runs, or a single empty one where those do not vary."""
        runs = self.trials[self.trials["arm"].isin(self.arms)] if runs is None else runs
        listed = [key for key in keys if column(key) in runs and runs[column(key)].nunique() > 1]
        if self.fraction_is_range and FRACTION in listed:
            listed.remove(FRACTION)
        ran = set(runs[[column(key) for key in listed]].itertuples(index=False, name=None))
        every = (values for values in product(*map(self.levels, listed)) if values in ran)
        return [dict(zip(listed, values, strict=True)) for values in every] or [{}]

    @property
    def fraction_is_range(self) -> bool:
        """It has too many values for a column each. Arms at their best get them anyway, or each would pick its own."""
        at_best = self.layout.tuned or (self.trials["stage"] == "confirm").any()
        return len(self.levels(FRACTION)) > MAX_FRACTIONS and not at_best

    def setting_numbers(self, runs: pd.DataFrame, keys: Sequence[str] | None = None) -> pd.Series:
        """One number for the runs that agree on those factors, or on all. It does not depend on the rows' order."""
        names = sorted(map(column, self.factors if keys is None else keys))
        if not names:
            return pd.Series(0, runs.index)
        return runs.groupby(names, dropna=False).ngroup()

    def score(self, runs: pd.DataFrame, metric: str) -> Estimate:
        """The completed runs' mean over settings, with its interval over seeds."""
        if metric not in runs or (runs := self.completed(runs, metric)).empty:
            return NOTHING
        return over_seeds(runs[metric], runs["seed"], self.setting_numbers(runs))

    @property
    def labels(self) -> Labels:
        return Labels(self.layout.labels)

    def label(self, where: Mapping[str, Any]) -> str:
        return ", ".join(self.level_label(key, value, long=True) for key, value in where.items())

    def level_label(self, key: str, value: Any, long: bool = False) -> str:
        if key == FRACTION and long and is_number(value):
            return f"{100 * value:.3g} % of the data"
        if not isinstance(value, str) or not (key == SOURCE or PurePath(value).is_absolute()):
            return str(value) if list(map(show, self.levels(key))).count(show(value)) > 1 else show(value)
        # Of a path, only as much of the end as tells it from the others.
        parts = PurePath(value).parts
        others = [PurePath(str(level)).parts for level in self.levels(key) if level != value]
        ends = (parts[-count:] for count in range(1, len(parts)))
        return next(("/".join(end) for end in ends if all(other[-len(end) :] != end for other in others)), value)

    def varied(self, runs: pd.DataFrame) -> list[str]:
        return [key for key in self.factors if runs[column(key)].nunique() > 1]

    def tunable(self, arm: str) -> list[str]:
        """The factors that an arm's search varied, but for the data: a data set or its amount is no choice."""
        return [key for key in self.varied(self.select(arm, stage="search")) if key not in CONDITIONS]

    def factor(self, key: str, runs: pd.DataFrame) -> Factor:
        if key in self.space:
            return Factor.declared(key, self.space[key], runs[column(key)])
        return Factor.empirical(key, runs.drop_duplicates([column(other) for other in self.factors])[column(key)])

    def counts(self) -> dict[str, int]:
        """Runs by status. One that serves several arms counts once."""
        return self.trials.loc[~self.trials["repeat"], "status"].value_counts().to_dict()

    @property
    def digits(self) -> int:
        """Decimals enough to show a difference as large as the threshold."""
        return max(2, 1 - math.floor(math.log10(self.threshold)))

    @property
    def in_percent(self) -> bool:
        return "acc" in self.metric and 1 < self.trials[self.metric].max() <= 100

    @property
    def sign(self) -> int:
        """Times a score, this gives a number of which more is better."""
        return -1 if self.direction == "min" else 1

    @property
    def ranking_metric(self) -> str | None:
        """What settings may be chosen on. Never the test split."""
        metric = self.metric.replace("test", "val") if is_test(self.metric) else self.metric
        usable = self.direction and not is_test(metric) and not self.completed(metric=metric).empty
        return metric if usable else None

    @property
    def test_metric(self) -> str:
        """The ranking metric's twin on the test split, or "" if there is none."""
        ranking = self.ranking_metric or ""
        return twin if (twin := ranking.replace("val_", "test_")) != ranking and twin in self.trials else ""

    @property
    def baseline(self) -> str | None:
        methods = self.trials.get(column(METHOD), pd.Series("", self.trials.index))
        alone = (methods == "scratch").groupby(self.trials["arm"]).all()
        candidates = [arm for arm in self.arms if arm == "baseline"] or [arm for arm in self.arms if alone.get(arm)]
        # Two ViTs alone may differ in size, and neither is then everyone's baseline.
        return self.layout.baseline or (candidates[0] if len(candidates) == 1 and len(self.arms) > 1 else None)
