"""A run's own record: the truth from which both tables are built."""

import json
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from bootvit.errors import InputError
from bootvit.results.folder import Folder

FORMAT_VERSION = 1
STUDY_FILE = "study.json"
GUIDE_ARM = "guide"  # in the record of a guide that `method.guide=auto` trained
# Recipe keys that decide where a run trains and what is logged, never what it learns.
PLACEMENT = frozenset(
    {"data.memory_gib", "train.workers", "train.device", "train.compile"}
    | {"train.validations", "train.tests", "train.checkpoint_seconds", "train.tensorboard", "train.report"}
)
# Runs are ranked and compared only within one value of each: a search would just pick the most or the easiest data.
CONDITIONS = ("data.source", "data.fraction")
Status = Literal["running", "completed", "pruned", "diverged", "failed"]


def check_format(stored: Mapping[str, Any], where: object) -> None:
    if stored.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{where} has format {stored['format_version']}, from a later bootvit. Upgrade bootvit.")


def read_json(folder: Folder, name: str) -> dict[str, Any] | None:
    if (content := folder.read(name)) is None:
        return None
    try:
        stored = json.loads(content)
    except ValueError as error:
        raise InputError(f"{folder}/{name} is damaged ({error}). Restore it, or use another --out.") from None
    check_format(stored, f"{folder}/{name}")
    return stored


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    trial_id: str
    arm: str = "default"
    stage: Literal["search", "confirm"] = "search"  # confirm: a chosen setting, rerun on a fresh seed
    config: dict[str, Any]  # every recipe key; None where the run does not use it
    data_fingerprint: str
    queued: float = Field(default_factory=time.time)
    status: Status = "running"
    error: str | None = None
    step: int = 0
    checkpoint_step: int = 0
    steps: int | None = None  # the whole budget
    seconds: float = 0.0
    world_size: int | None = None
    device: str | None = None
    precision: str | None = None
    version: str | None = None
    parameters: int | None = None
    macs: int | None = None
    agent_parameters: int | None = None
    agent_macs: int | None = None
    train_flops: float | None = None  # of the whole budget, with the runs that this one builds on
    directions: dict[str, Literal["max", "min"]] = {}
    scores: dict[str, float] = {}  # the final ones, so empty unless the run is completed
    history: list[dict[str, Any]] = []  # a row an epoch
    task: dict[str, Any] = {}
    environment: dict[str, str] = {}

    @property
    def finished(self) -> bool:
        """A failed run is not: its cause may be gone by the next try."""
        return self.status in ("completed", "pruned", "diverged")

    @property
    def objective(self) -> str:
        """The column that ranks runs."""
        return f"val_{next(iter(self.directions), '')}"

    def latest(self, column: str) -> float | None:
        return next((row[column] for row in reversed(self.history) if row.get(column) is not None), None)

    def save(self, out: Folder, *, patient: bool = True) -> None:
        run_folder(out, self.trial_id).write("record.json", self.model_dump_json().encode(), patient=patient)


def run_folder(out: Folder, trial_id: str) -> Folder:
    return out / "runs" / trial_id


def load_record(out: Folder, trial_id: str) -> Record | None:
    return read_record(run_folder(out, trial_id))


def read_record(folder: Folder) -> Record | None:
    stored = read_json(folder, "record.json")
    try:
        return None if stored is None else Record.model_validate(stored)
    except ValidationError:
        raise InputError(f"{folder}/record.json is not a run's record. Restore it, or delete its folder.") from None


def stored_runs(out: Folder) -> list[str]:
    return [name for name in (out / "runs").names() if not name.startswith(".")]


def find_run(place: str | Path) -> tuple[Folder, Record]:
    """The one completed run in an output, or the run whose own folder this is."""
    out = Folder.at(place)
    folders = [out] if out.read("record.json") else [run_folder(out, name) for name in stored_runs(out)]
    found = [(folder, record) for folder in folders if (record := read_record(folder))]
    if not found:
        raise InputError(f"{out} holds no run. Name the --out of `bootvit train`, or a folder in a study's runs/.")
    completed = sorted((pair for pair in found if pair[1].status == "completed"), key=lambda pair: -pair[1].queued)
    if not completed:
        raise InputError(f"{out} holds no completed run, only a {found[-1][1].status} one. Train it to its end first.")
    if len(completed) > 1:
        configs = [record.config for _, record in completed]
        differing = [key for key in configs[0] if any(other.get(key) != configs[0][key] for other in configs)][:4]
        lines = [f"{at}  {' '.join(f'{key}={run.config.get(key)}' for key in differing)}" for at, run in completed[:10]]
        raise InputError(
            "\n  ".join([f"{out} holds {len(completed)} completed runs. Name one; the latest are:", *lines])
        )
    return completed[0]


def describe_error(error: BaseException) -> str:
    """A paragraph that names the cause, then the traceback."""
    return f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error))}"


def record_failure(out: Folder, blank: Record, failure: str) -> Record:
    """Marks a run as failed and keeps what it had recorded, unless it finished before the error."""
    record = load_record(out, blank.trial_id) or blank.model_copy()
    if not record.finished:
        record.status, record.error = "failed", failure.partition("\n\n")[0][:1000]
        record.save(out)
        run_folder(out, record.trial_id).write("failure.txt", failure.encode())
    return record
