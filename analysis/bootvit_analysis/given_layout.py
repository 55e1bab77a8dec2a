"""A layout that is given to `bootvit report`, in place of the one that a study stored."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bootvit.errors import InputError, suggest
from bootvit.recipe.layers import read_yaml
from bootvit.settings import explain
from bootvit_analysis.layout import CurvesLayout, Layout, Slice, TableLayout
from bootvit_analysis.results import SOURCE, Results

GivenLayout = str | Path | Mapping[str, Any] | Layout


def read_layout(given: GivenLayout) -> Layout:
    """A file holds a `report` block, or only what is inside one. So a study file will do."""
    if isinstance(given, Layout):
        return given.model_copy(deep=True)
    content = given if isinstance(given, Mapping) else read_yaml(given)
    try:
        return Layout.model_validate(content.get("report", content))
    except ValidationError as error:
        raise explain(error, f"{_origin(given)}: report") from None


def laid_over(stored: Layout, given: Layout) -> Layout:
    """Each key that is given replaces the stored one, except that labels add up."""
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    return stored.model_copy(update=changes | {"labels": stored.labels | given.labels})


def check_layout(layout: Layout, given: GivenLayout, results: Results, declared_arms: list[str]) -> None:
    """Refuses what the results lack, and gives each value under `where` the type that the results have."""
    origin, trials = _origin(given), results.trials
    arms = {*results.arms, *trials["declared_arm"], *declared_arms}
    keys = [name.removeprefix("config.") for name in trials if name.startswith("config.")]
    metrics = {*trials.select_dtypes("number"), *results.epochs.select_dtypes("number"), *results.metrics}
    blocks: list[TableLayout | CurvesLayout | Slice] = [
        *layout.tables.values(),
        *layout.curves.values(),
        *layout.slices(),
    ]
    dividers = [table.columns for table in layout.tables.values()] + [part.panels for part in layout.curves.values()]
    dividers += [key for part in layout.slices() for key in part.where]
    named: dict[str, tuple[list[str | None], set[str]]] = {
        "arm": ([layout.baseline, *(arm for part in layout.slices() for arm in (part.arm, part.baseline))], arms),
        # The data set divides by default, and a table with none has one column.
        "setting": ([key for key in dividers if isinstance(key, str) and key != SOURCE], set(keys)),
        "metric": ([block.metric for block in blocks], {name for name in metrics if not name.startswith("config.")}),
    }
    for kind, (names, known) in named.items():
        for name in names:
            if name is not None and name not in known:
                raise InputError(f"{origin} names the {kind} {name}, which the results lack. {suggest(name, known)}")
    for part in layout.slices():
        part.where.update({key: _as_stored(value, results.levels(key)) for key, value in part.where.items()})


def _as_stored(value: Any, levels: list[Any]) -> Any:
    """YAML's values arrive as text."""
    for level in levels if isinstance(value, str) else ():
        with suppress(ValidationError):
            if TypeAdapter(type(level)).validate_python(value) == level:
                return level
    return value


def _origin(given: GivenLayout) -> str:
    return str(given) if isinstance(given, str | Path) else "the layout"
