"""How far an output has come: `bootvit.status`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.lock import is_held
from bootvit.results.record import STUDY_FILE, read_json
from bootvit.results.tables import TRIALS, read_output


@dataclass
class ArmStatus:
    counts: Counter[str] = field(default_factory=Counter)
    scores: list[float] = field(default_factory=list)  # of its completed runs, on the validation split


@dataclass
class Status:
    planned: int  # under tpe, an upper bound until the study ends
    counts: Counter[str]  # runs by status
    arms: dict[str, ArmStatus]
    running: list[dict[str, Any]]  # rows of the trials table
    errors: Counter[str]
    metric: str | None
    active: bool  # whether a driver holds the output
    report: str | None = None

    @property
    def ended(self) -> int:
        return self.counts.total() - self.counts["running"]


def summarise(rows: list[dict[str, Any]], planned: int, metric: str | None, active: bool) -> Status:
    arms: dict[str, ArmStatus] = {}
    for row in rows:
        arm = arms.setdefault(row["arm"], ArmStatus())
        arm.counts[row["status"]] += 1
        if metric and row.get(metric) is not None:
            arm.scores.append(row[metric])
    return Status(
        planned=max(planned, len(rows)),
        counts=Counter(row["status"] for row in rows),
        arms=dict(sorted(arms.items())),
        running=[row for row in rows if row["status"] == "running"],
        errors=Counter(row["error"] for row in rows if row["status"] == "failed"),
        metric=metric,
        active=active,
    )


def status(out: str | Path) -> Status:
    """Reads an output, which a driver may be writing at the same time."""
    folder = Folder.at(out)
    study, output = read_json(folder, STUDY_FILE), read_output(folder, [TRIALS])
    if study is None and output is None:
        raise InputError(f"{folder} holds no results. Name the --out of a study or a run.")
    rows, metric = [], None
    if output is not None:
        tables, metadata = output
        rows = tables[TRIALS].to_pylist()
        metric = next((f"val_{name}" for name in metadata.get("directions", {})), None)
    return summarise(rows, (study or {}).get("planned", 0), metric, is_held(folder))
