"""One source of results, as read."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit_analysis.sources.metrics import Direction

# pandas holds an empty cell as NaN. This stands for a NaN that a file spells out, as a run that diverged leaves it.
WRITTEN_NAN = float("-inf")


@dataclass
class Declared:
    """What another tool's search says of itself."""

    space: dict[str, dict[str, Any]]
    objectives: dict[str, Direction | None]


@dataclass
class Source:
    name: str
    trials: pd.DataFrame
    epochs: pd.DataFrame = field(default_factory=pd.DataFrame)
    metadata: dict[str, Any] = field(default_factory=dict)  # empty unless bootvit wrote the table
    notes: list[str] = field(default_factory=list)
    inspection: Inspection | None = None
    blank_is_nan: bool = False  # of a data frame, which cannot tell the two apart
    set_aside: dict[str, str] = field(default_factory=dict)  # by run, why the study's present space leaves it out
    folder: Folder | None = None  # of an output
    declared: Declared | None = None

    @property
    def space(self) -> dict[str, Any]:
        return self.declared.space if self.declared else self.metadata.get("space", {})
