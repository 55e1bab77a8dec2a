"""One run without Ray: `bootvit.train`."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from bootvit.data import sources
from bootvit.data.base import Source
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError
from bootvit.models import bridge
from bootvit.recipe.layers import Layer, Overrides
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.results.inspection import INSPECTION
from bootvit.results.record import STUDY_FILE, Record, load_record, run_folder, stored_records
from bootvit.results.tables import open_output
from bootvit.run.fitting import Fitting
from bootvit.schema import Recipe
from bootvit.tasks.base import TASKS, Task, check_data
from bootvit.training.agreement import check_shared
from bootvit.training.board import check_board
from bootvit.training.hardware import choose_device, device_type, take_own_gpu
from bootvit.training.identity import Contents
from bootvit.training.loading import load_run, on_device
from bootvit.training.process_group import ProcessGroup

log = logging.getLogger("bootvit")


def train(
    recipe: str | Path | Mapping[str, Any] | None = None,
    overrides: Overrides = (),
    *,
    out: str | Path,
    data: Any = None,
    model: nn.Module | None = None,
    progress: Callable[[Record], None] | None = None,
) -> Record:
    """Trains one run into `out` and returns its record. An unfinished run resumes; a finished one is never retrained.

    `recipe` is a YAML file or a mapping, and `overrides` a mapping or `key=value` strings.
    `data` is a Dataset, of (image, label) pairs for a classifier, or a mapping from train, val and test to one each.
    `model` is a timm model, which holds the trained weights afterwards.
    `progress` is called with the record after each step, and first with the guide's, whose `arm` is `guide`.
    """
    folder, contents = Folder.at(out), Contents(partial(sources.load_source, datasets=data))

    def look_at(settings: DataSettings) -> Source:
        sources.check_outside(settings, folder.root)
        return contents.load(settings)

    settings = load_recipe(recipe, overrides, _given(data, model), load=look_at)
    check_board(settings.train, folder)
    sources.check_outside(settings.data, folder.root)
    contents.links(settings)  # checked before the data, which may be slow to open
    if model is not None:
        if settings.method.name == "agent":
            raise InputError("method.name is agent, which would leave the given model untrained. Use joint or scratch.")
        contents.use_model(model)
    source = contents.source(settings)
    contents.recognise(stored_records(folder))
    record = contents.new_record(settings)
    with ExitStack() as stack:
        group = stack.enter_context(_process_group(settings))
        check_data(settings, source, group.size)
        if group.leads:
            if folder.read(STUDY_FILE) is not None:
                raise InputError(f"--out: {folder} holds a study. Give this run a folder of its own.")
            task = TASKS[settings.task.name](settings, source, torch.device("cpu"))
            announce(task)
            tables = stack.enter_context(open_output(folder))
            stack.enter_context(tables.kept_fresh())
            tables.follow(record.trial_id)
        check_shared(group, folder)
        stored = group.from_leader(load_record(folder, record.trial_id))
        fitting = Fitting(source, contents, group, progress)
        if stored and stored.finished:
            record = fitting.with_test(settings, model, stored, folder)
        else:
            record = fitting.run(settings, model, record, folder)
        if record.status == "completed":
            own = run_folder(folder, record.trial_id)
            if group.leads and settings.train.report:
                tables.refresh()
                _report(task, model, record, folder)
            if model is not None:
                group.from_leader(None)  # the leader has written the weights by now
                model.load_state_dict(load_run(own, model).network.portable_weights())
        return record


def _given(data: Any, model: Any) -> Layer:
    values: dict[str, Any] = {}
    if isinstance(data, str | Path):
        raise InputError(f"data takes a Dataset. Give a path as the setting data.source={data}.")
    if data is not None:
        values["data.source"] = sources.GIVEN
    if model is not None:
        values["model.name"] = bridge.GIVEN
        if size := getattr(getattr(model, "patch_embed", None), "img_size", None):
            values["data.image_size"] = size[0]
    return Layer("", values)


def announce(task: Task) -> None:
    for note in task.drawn.notes:
        log.warning(note)
    for line in task.introduction():
        log.info(line)


def _report(task: Task, model: nn.Module | None, record: Record, out: Folder) -> None:
    from bootvit_analysis import report  # pandas and matplotlib are slow to import

    own = run_folder(out, record.trial_id)
    if INSPECTION not in own.names():
        trained = on_device(load_run(own, model), choose_device(task.recipe.train))
        if found := task.inspect(record.trial_id, trained):
            found.save(own)
    log.info(f"Report: {report(out.root, out / 'report')}")


@contextmanager
def _process_group(recipe: Recipe) -> Iterator[ProcessGroup]:
    """Joins the workers that torchrun started, if it did."""
    launched, wanted = int(os.environ.get("WORLD_SIZE", "1")), recipe.train.workers
    if wanted not in (1, launched):
        raise InputError(
            f"train.workers is {wanted}, but {launched} started. Use `bootvit study`, "
            f"or `torchrun --standalone --nproc-per-node {wanted} -m bootvit train ...`."
        )
    on_gpu = device_type(recipe.train) == "cuda"
    if on_gpu and launched > 1 and not dist.is_initialized():
        take_own_gpu(int(os.environ["LOCAL_RANK"]))
    choose_device(recipe.train)  # stops before any output is written, if that device cannot be used
    if launched == 1:
        yield ProcessGroup()
    elif dist.is_initialized():
        yield ProcessGroup.current()
    else:
        # The optimiser imports this. Imported later, it would hold on to the group, whose threads can abort the exit.
        import_module("torch._dynamo")
        dist.init_process_group("nccl" if on_gpu else "gloo")
        try:
            yield ProcessGroup.current()
        finally:
            dist.destroy_process_group()
