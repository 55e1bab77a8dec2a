"""A run's own record: the truth from which both tables are built."""

import json
import math
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.listing import differing_keys, settings_text, shown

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
_RUNS_LISTED = 10
FINISHED = ("completed", "pruned", "diverged")  # a failed run is not: its cause may be gone by the next try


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
    recipe: dict[str, Any] | None = None  # only the keys that it has, as it was trained; None in older records
    point: dict[str, Any] | None = None  # in a study, the factors' values that first resolved to it
    parents: dict[str, str] = {}  # by key, the run that it builds on, or an export's digest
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
        return self.status in FINISHED

    @property
    def objective(self) -> str:
        """The column that ranks runs."""
        return f"val_{next(iter(self.directions), '')}"

    @property
    def sign(self) -> int:
        """Times the objective, it gives a score of which more is better."""
        return -1 if next(iter(self.directions.values()), "max") == "min" else 1

    def latest(self, column: str) -> float | None:
        return next((row[column] for row in reversed(self.history) if row.get(column) is not None), None)

    def save(self, out: Folder, *, patient: bool = True) -> None:
        run_folder(out, self.trial_id).write("record.json", self.model_dump_json().encode(), patient=patient)


def run_folder(out: Folder, trial_id: str) -> Folder:
    return out / "runs" / trial_id


def guides_folder(out: Folder) -> Folder:
    """Holds what `method.guide=auto` trained. An output of its own, so that a guide is never taken for a result."""
    return out / "guides"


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


def stored_records(out: Folder) -> Iterator[Record]:
    return filter(None, (load_record(out, trial_id) for trial_id in stored_runs(out)))


def recipe_of(out: Folder, trial_id: str) -> dict[str, Any] | None:
    """The dotted keys with which `bootvit train` gives the same run, on any machine that sees the same paths."""
    if (record := load_record(out, trial_id)) is None:
        return None
    values = record.recipe or _older_recipe(record.config)
    arms = {key: str(run_folder(out, run)) for key, run in record.parents.items() if load_record(out, run)}
    return {key: value for key, value in values.items() if key not in PLACEMENT} | arms


def _older_recipe(config: Mapping[str, Any]) -> dict[str, Any]:
    """A null there is an unused key. Only a null clip is a choice, since one method clips by default."""
    own = {key: value for key, value in config.items() if key.count(".") == 1}
    values = {key: value for key, value in own.items() if value is not None or key == "optim.clip"}
    return {"method.decay_by": "epoch"} | values if "method.decay" in values else values


def find_run(place: str | Path) -> tuple[Folder, Record]:
    """The one completed run in an output, or the run whose own folder this is."""
    out = Folder.at(place)
    folders = [out] if out.read("record.json") else [run_folder(out, name) for name in stored_runs(out)]
    found = [(folder, record) for folder in folders if (record := read_record(folder))]
    if not found:
        raise InputError(f"{out} holds no run. Name the --out of `bootvit train`, or a folder in a study's runs/.")
    completed = [pair for pair in found if pair[1].status == "completed"]
    if not completed:
        raise InputError(f"{out} holds no completed run, only a {found[-1][1].status} one. Train it to its end first.")
    if len(completed) > 1:
        study = read_json(out, STUDY_FILE)
        opening = f"{out} holds {len(completed)} completed runs. Name one, or take the best on validation with --best:"
        raise InputError("\n  ".join([opening, *_listed(completed, study)]))
    return completed[0]


def _listed(runs: list[tuple[Folder, Record]], study: Mapping[str, Any] | None) -> list[str]:
    """The best first, within each data set and fraction, and otherwise the latest."""
    set_aside = (study or {}).get("set_aside", {})

    def rank(record: Record) -> tuple[Any, ...]:
        source, fraction = (record.config.get(key) for key in CONDITIONS)
        score = record.sign * record.scores[record.objective] if record.objective in record.scores else -math.inf
        return record.trial_id in set_aside, str(source), -(fraction or 1), -score, -record.queued

    configs = [record.config for _, record in runs]
    # In a study the arm's name stands for all but the factors.
    keys = [*CONDITIONS, *(study["space"] if study else configs[0]), "train.seed"]
    differing = differing_keys(configs, (key for key in dict.fromkeys(keys) if key not in PLACEMENT))
    lines = []
    for folder, record in sorted(runs, key=lambda pair: rank(pair[1]))[:_RUNS_LISTED]:
        words = [str(folder), record.device, settings_text(record.config, differing)]
        if study:
            words.insert(1, f"{record.arm} (set aside)" if record.trial_id in set_aside else record.arm)
        if record.objective in record.scores:
            words.insert(1, f"{record.objective} {shown(record.scores[record.objective])}")
        lines.append("  ".join(filter(None, words)))
    return [*lines, f"and {len(runs) - len(lines)} more"] if len(runs) > len(lines) else lines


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
