"""The `report` block of a study file: which tables and figures to draw, as data."""

import re
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, field_validator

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


class Formula(Settings):
    text: str = Field(pattern=r"\S")
    """The label on the page, in sentences and in Markdown."""
    math: str
    """What stands for it in LaTeX tables and in figures, without dollar signs."""

    @field_validator("math")
    @classmethod
    def _can_be_set(cls, math: str) -> str:
        from matplotlib.mathtext import MathTextParser  # slow to import, and most layouts have no formula

        if not math.strip() or re.search(r"[$%#&\n]", math):
            raise ValueError("Write the formula on one line, without $, %, # or &")
        try:
            MathTextParser("path").parse(f"${math}$")
        except ValueError as error:
            raise ValueError(f"It is not a formula that matplotlib can set: {str(error).splitlines()[-1]}") from None
        return math


# Told apart by shape, so that an error in a formula is not reported as a string that is none.
Label = Annotated[
    Annotated[str, Tag("text")] | Annotated[Formula, Tag("formula")],
    Discriminator(lambda label: "formula" if isinstance(label, dict | Formula) else "text"),
]


class Layout(Settings):
    tuned: bool = False
    """Each arm stands for its best setting on the validation split, and not for the mean of its settings."""
    baseline: str | None = None
    """The arm that others are compared with; by default the one that trains a ViT alone."""
    threshold: float | None = Field(None, gt=0)
    """The spread, in the metric's units, above which a factor matters."""
    paper_recipe: dict[str, Any] | None = None
    """The recipe behind the published figures. A difference is shown only if the study's runs follow it."""
    uncertainty: Literal["sd", "interval", "both"] = "sd"
    """What follows a mean: its standard deviation over seeds, its 95 % interval, or both. A gain has its interval."""
    labels: dict[str, Label] = Field(default_factory=dict)
    """What readers see in place of a key, a metric, an arm or a value."""
    tables: dict[FileName, TableLayout] = Field(default_factory=dict)
    curves: dict[FileName, CurvesLayout] = Field(default_factory=dict)

    def slices(self) -> list[Slice]:
        found: list[Slice] = [line for curves in self.curves.values() for line in curves.lines]
        for table in self.tables.values():
            found += [*table.rows, *([] if isinstance(table.columns, str) else table.columns)]
        return found
