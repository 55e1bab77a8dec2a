"""Results, read and ready to analyse."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePath
from typing import Any, Literal

import pandas as pd

from bootvit.results.inspection import Inspection
from bootvit.results.record import CONDITIONS
from bootvit_analysis.factors import Factor, is_number, show
from bootvit_analysis.layout import Layout

FRACTION = "data.fraction"
MAX_CONDITIONS = 8
Direction = Literal["max", "min"]


def column(key: str) -> str:
    return f"config.{key}"


@dataclass
class Results:
    name: str
    trials: pd.DataFrame  # a row for each run and arm that it serves
    epochs: pd.DataFrame
    metric: str
    direction: Direction | None
    threshold: float
    arms: list[str]
    factors: list[str]
    space: dict[str, Mapping[str, Any]]  # the factors that were declared
    layout: Layout
    follows_paper: bool
    environments: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    inspection: Inspection | None = None
    metrics: list[str] = field(default_factory=list)  # the columns of all that the tasks declare

    def select(
        self, arm: str | None = None, where: Mapping[str, Any] | None = None, stage: str | None = None
    ) -> pd.DataFrame:
        wanted = {column(key): value for key, value in (where or {}).items()}
        wanted |= {name: value for name, value in (("arm", arm), ("stage", stage)) if value is not None}
        keep = pd.Series(True, self.trials.index)
        for name, value in wanted.items():
            values = self.trials.get(name, pd.Series(index=keep.index, dtype=float))
            keep &= values.isna() if pd.isna(value) else values == value
        return self.trials[keep]

    def completed(self, runs: pd.DataFrame | None = None, metric: str | None = None) -> pd.DataFrame:
        runs, metric = self.trials if runs is None else runs, metric or self.metric
        return runs[(runs["status"] == "completed") & (runs[metric].notna() if metric in runs else False)]

    def levels(self, key: str) -> list[Any]:
        values = self.trials.get(column(key), pd.Series()).dropna().unique().tolist()
        return sorted(values, key=None if all(map(is_number, values)) else str)

    def conditions(self, keys: Sequence[str] = CONDITIONS) -> list[dict[str, Any]]:
        """A `where` for each data set and fraction that ran, or a single empty one. A range has too many values."""
        listed = [
            key for key in keys if 1 < len(self.levels(key)) <= MAX_CONDITIONS and "low" not in self.space.get(key, {})
        ]
        every = (dict(zip(listed, values, strict=True)) for values in product(*map(self.levels, listed)))
        return [where for where in every if not where or len(self.select(where=where))] or [{}]

    def label(self, where: Mapping[str, Any]) -> str:
        return ", ".join(self.level_label(key, value, long=True) for key, value in where.items())

    def level_label(self, key: str, value: Any, long: bool = False) -> str:
        if key == FRACTION and long and is_number(value):
            return f"{100 * value:.3g} % of the data"
        shorten = (lambda path: PurePath(str(path)).name) if key == "data.source" else show
        return str(value) if list(map(shorten, self.levels(key))).count(shorten(value)) > 1 else shorten(value)

    def varied(self, runs: pd.DataFrame) -> list[str]:
        return [key for key in self.factors if runs[column(key)].nunique() > 1]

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
    def ranking_metric(self) -> str | None:
        """What settings may be chosen on. Never the test split."""
        metric = self.metric.replace("test", "val") if _is_test(self.metric) else self.metric
        usable = self.direction and not _is_test(metric) and not self.completed(metric=metric).empty
        return metric if usable else None

    @property
    def test_metric(self) -> str:
        """The ranking metric's twin on the test split, or "" if there is none."""
        ranking = self.ranking_metric or ""
        return twin if (twin := ranking.replace("val_", "test_")) != ranking and twin in self.trials else ""

    @property
    def baseline(self) -> str | None:
        methods = self.trials.get(column("method.name"), pd.Series("", self.trials.index))
        alone = (methods == "scratch").groupby(self.trials["arm"]).all()
        candidates = [arm for arm in self.arms if arm == "baseline"] or [arm for arm in self.arms if alone.get(arm)]
        # Two ViTs alone may differ in size, and neither is then everyone's baseline.
        return self.layout.baseline or (candidates[0] if len(candidates) == 1 and len(self.arms) > 1 else None)


def _is_test(metric: str) -> bool:
    return "test" in "".join(char if char.isalpha() else " " for char in metric.lower()).split()
