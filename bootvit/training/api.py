"""One run without Ray: `bootvit.train`."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist

from bootvit.data.sources import load_source
from bootvit.errors import InputError
from bootvit.recipe.layers import Overrides
from bootvit.recipe.resolve import load_recipe
from bootvit.recipe.schema import Recipe
from bootvit.results.folder import Folder
from bootvit.results.record import Record, load_record, record_failure
from bootvit.results.tables import open_output
from bootvit.tasks.classification import Classification
from bootvit.training.hardware import choose_device
from bootvit.training.loop import fit, new_record
from bootvit.training.team import Team


def train(
    recipe: str | Path | Mapping[str, Any] | None = None,
    overrides: Overrides = (),
    *,
    out: str | Path,
    progress: Callable[[Record], None] | None = None,
) -> Record:
    """Trains one run into `out` and returns its record. An unfinished run resumes; a finished one is returned as is.

    `recipe` is a YAML file or a mapping, and `overrides` a mapping or `key=value` strings.
    `progress` is called with the record after each step.
    """
    settings, folder = load_recipe(recipe, overrides), Folder.at(out)
    record = new_record(settings, load_source(settings.data).fingerprint)
    with ExitStack() as stack:
        team = stack.enter_context(_team(settings))
        # Building the task checks the data against the recipe, before anything is written.
        Classification(settings, torch.device("cpu"), team.rank, team.size)
        if team.leads:
            if folder.read("study.json") is not None:
                raise InputError(f"--out: {folder} holds a study. Give this run a folder of its own.")
            tables = stack.enter_context(open_output(folder))
            stack.enter_context(tables.kept_fresh())
            tables.follow(record.trial_id)
        stored = team.from_leader(load_record(folder, record.trial_id))
        if stored and stored.finished:
            return stored

        interrupted = stack.enter_context(_interruption())

        def watch(current: Record) -> Literal["pause"] | None:
            if progress and team.leads:
                progress(current)
            return "pause" if interrupted.is_set() else None

        device = choose_device(settings.train)
        try:
            with torch.random.fork_rng([device.index] if device.type == "cuda" else []), torch.enable_grad():
                record = fit(settings, record, folder, team, watch)
        except Exception as error:
            if team.leads:
                with suppress(OSError):
                    record_failure(folder, record, error)
            raise
        if record.status == "running":
            raise KeyboardInterrupt
        return record


@contextmanager
def _team(recipe: Recipe) -> Iterator[Team]:
    """Joins the workers that torchrun started, if it did."""
    launched, wanted = int(os.environ.get("WORLD_SIZE", "1")), recipe.train.workers
    if wanted not in (1, launched):
        raise InputError(
            f"train.workers is {wanted}, but {launched} started. Use `bootvit study`, "
            f"or `torchrun --standalone --nproc-per-node {wanted} -m bootvit train ...`."
        )
    on_gpu = choose_device(recipe.train).type == "cuda"
    if launched == 1:
        yield Team()
    elif dist.is_initialized():
        yield Team.of_process_group()
    else:
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if on_gpu else "gloo")
        try:
            yield Team.of_process_group()
        finally:
            dist.destroy_process_group()


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Turns a first Ctrl-C or SIGTERM into a request to save and stop. A second one acts as usual."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    previous = {number: signal.signal(number, ask) for number in numbers}
    try:
        yield asked
    finally:
        restore()
