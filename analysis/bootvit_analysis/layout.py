"""The `report` block of a study file: which tables and figures to draw, as data."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bootvit.settings import Settings

FileName = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,60}$")]


class Slice(Settings):
    """Some of the runs. A table's cell is a row's slice and a column's together."""

    label: str
    arm: str | None = None
    where: dict[str, Any] = Field(default_factory=dict)
    """Recipe keys and the values that the runs must have."""
    network: Literal["agent", "guide", "class_head", "distillation_head"] | None = None
    """Reads the columns of the agent, of the guide, or of one of a distilled model's heads."""
    metric: str | None = None
    """Another than the table's."""
    baseline: str | None = None
    """The arm that the gain is measured from, seed by seed."""


class Row(Slice):
    notes: dict[str, str] = Field(default_factory=dict)
    """Text for further columns, by heading."""
    published: dict[str, float] = Field(default_factory=dict)
    """Published figures, by column label."""


class TableLayout(Settings):
    title: str
    rows: list[Row] = Field(min_length=1)
    columns: str | list[Slice] = "data.source"
    """A recipe key, for a column a value, or a list of slices."""
    metric: str | None = None
    costs: tuple[Literal["parameters", "flops", "train_flops", "time"], ...] = ("parameters", "flops", "time")


class CurvesLayout(Settings):
    title: str
    lines: list[Slice] = Field(min_length=1)
    panels: str = "data.source"
    """A recipe key, for a panel a value."""
    metric: str | None = None
    against: Literal["epoch", "train_flops"] = "epoch"


class Layout(Settings):
    tuned: bool = False
    """Each arm stands for its best setting on the validation split, and not for the mean of its settings."""
    baseline: str | None = None
    """The arm that others are compared with; by default the one that trains a ViT alone."""
    threshold: float | None = Field(None, gt=0)
    """The spread, in the metric's units, above which a factor matters."""
    paper_recipe: dict[str, Any] | None = None
    """The recipe behind the published figures. A difference is shown only if the study's runs follow it."""
    tables: dict[FileName, TableLayout] = Field(default_factory=dict)
    curves: dict[FileName, CurvesLayout] = Field(default_factory=dict)

    def slices(self) -> list[Slice]:
        found: list[Slice] = [line for curves in self.curves.values() for line in curves.lines]
        for table in self.tables.values():
            found += [*table.rows, *([] if isinstance(table.columns, str) else table.columns)]
        return found
