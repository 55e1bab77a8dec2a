"""How far an output has come: `bootvit.status`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.listing import differing_keys
from bootvit.results.lock import is_held
from bootvit.results.record import CONDITIONS, PLACEMENT, STUDY_FILE, guides_folder, read_json
from bootvit.results.tables import TRIALS, read_output

Row = dict[str, Any]  # of the trials table
BEST_RUNS = 6  # shared among the arms and conditions, each of which gets one at least


@dataclass
class ArmStatus:
    counts: Counter[str] = field(default_factory=Counter)
    scores: list[float] = field(default_factory=list)  # of its completed runs, on the validation split


@dataclass
class Status:
    planned: int  # where results guide the search, an upper bound until the study ends
    counts: Counter[str]  # runs by status, without those that are set aside
    arms: dict[str, ArmStatus]
    running: list[Row]
    errors: Counter[str]
    metric: str | None
    active: bool  # whether a driver holds the output
    best: list[Row]  # the best single runs so far on the validation split, within each condition and arm
    differing: list[str]  # the settings that tell the runs apart
    guides: list[Row]  # those that are training; they are not among the runs
    set_aside: int
    devices: Counter[str]  # runs by the kind of device that they trained on
    hardware: list[str]
    reused: int = 0  # by the command that returned this
    report: str | None = None

    @property
    def ended(self) -> int:
        return self.counts.total() - self.counts["running"]


def config_of(row: Row) -> dict[str, Any]:
    return {name.removeprefix("config."): value for name, value in row.items() if name.startswith("config.")}


def _best(rows: list[Row], metric: str, direction: str) -> list[Row]:
    scored = [row for row in rows if row.get(metric) is not None]
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in sorted(scored, key=lambda row: row[metric], reverse=direction == "max"):
        source, fraction = (row.get(f"config.{key}") for key in CONDITIONS)
        groups.setdefault((str(source), -(fraction or 1), row["arm"]), []).append(row)
    # The sort is stable, so within a condition the best arm comes first.
    in_order = sorted(groups, key=lambda group: group[:2])
    return [row for group in in_order for row in groups[group][: max(1, BEST_RUNS // len(groups))]]


def _differing(rows: list[Row], metadata: Mapping[str, Any]) -> list[str]:
    """In a study the arm's name stands for all but the factors."""
    if "design" in metadata:
        keys = [*CONDITIONS, *metadata["space"]]
    else:
        keys = [key for row in rows for key in config_of(row) if key not in {*PLACEMENT, "train.seed"}]
    columns = differing_keys(rows, (f"config.{key}" for key in dict.fromkeys(keys)))
    return [name.removeprefix("config.") for name in columns]


def summarise(rows: list[Row], guides: list[Row], metadata: Mapping[str, Any], active: bool) -> Status:
    set_aside = metadata.get("set_aside", {})
    rows = [row for row in rows if row["trial_id"] not in set_aside]
    name, direction = next(iter(metadata.get("directions", {}).items()), (None, "max"))
    metric = f"val_{name}" if name else None
    arms: dict[str, ArmStatus] = {}
    for row in rows:
        arm = arms.setdefault(row["arm"], ArmStatus())
        arm.counts[row["status"]] += 1
        if metric and row.get(metric) is not None:
            arm.scores.append(row[metric])
    return Status(
        planned=max(metadata.get("planned", 0), len(rows)),
        counts=Counter(row["status"] for row in rows),
        arms=dict(sorted(arms.items())),
        running=[row for row in rows if row["status"] == "running"],
        errors=Counter(row["error"] for row in rows if row["status"] == "failed"),
        metric=metric,
        active=active,
        best=_best(rows, metric, direction) if metric else [],
        differing=_differing(rows, metadata),
        guides=[row for row in guides if row["status"] == "running"],
        set_aside=len(set_aside),
        devices=Counter(row["device"] for row in rows if row["device"]),
        hardware=sorted({entry["hardware"] for entry in metadata.get("environments", []) if "hardware" in entry}),
    )


def _read(out: Folder) -> tuple[list[Row], dict[str, Any]]:
    if (output := read_output(out, [TRIALS])) is None:
        return [], read_json(out, STUDY_FILE) or {}
    tables, metadata = output
    return tables[TRIALS].to_pylist() if metadata else [], metadata


def status(out: str | Path) -> Status:
    """Reads an output, which a driver may be writing at the same time."""
    folder = Folder.at(out)
    (rows, metadata), (guides, _) = _read(folder), _read(guides_folder(folder))
    if not (metadata or guides):
        raise InputError(f"{folder} holds no results. Name the --out of a study or a run.")
    return summarise(rows, guides, metadata, is_held(folder))
