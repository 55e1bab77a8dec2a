"""One run without Ray: `bootvit.train`."""

import os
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
from bootvit.results.record import STUDY_FILE, Record, describe_error, load_record, record_failure
from bootvit.results.tables import open_output
from bootvit.tasks.classification import check_data
from bootvit.training.hardware import choose_device
from bootvit.training.interruption import interruption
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
        check_data(settings, team.size)
        if team.leads:
            if folder.read(STUDY_FILE) is not None:
                raise InputError(f"--out: {folder} holds a study. Give this run a folder of its own.")
            tables = stack.enter_context(open_output(folder))
            stack.enter_context(tables.kept_fresh())
            tables.follow(record.trial_id)
        stored = team.from_leader(load_record(folder, record.trial_id))
        if stored and stored.finished:
            return stored

        interrupted = stack.enter_context(interruption())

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
                    record_failure(folder, record, describe_error(error))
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
