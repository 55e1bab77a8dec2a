"""Reads images as a trained classifier's were read."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootvit.data.images import ImageSet
from bootvit.data.layouts.tables.columns import NONE, MissingColumn
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import is_named, load_images, request_for
from bootvit.errors import InputError
from bootvit.tasks.pretrained import Pretrained


def _new_place(run: str, source: str) -> str:
    """Data that has moved together with the run lies where it did in relation to it."""
    here, old = Path(run).expanduser().absolute(), Path(source)
    tails = (Path(*old.parts[start:]) for start in range(1, len(old.parts)))
    for tail in tails:
        for folder in (*here.parents[:4], Path.cwd()):
            if (folder / tail).exists():
                return str(folder / tail)
    raise InputError(f"The run's data is no longer at {source}. Give its new place: bootvit evaluate {run} DATA.")


def _read(run: Pretrained, settings: ImageSettings, datasets: Any, is_own: bool, changed: Collection[str]) -> ImageSet:
    """Other data may lack a column that the run named, unless it is asked for now."""
    request = replace(request_for(settings), decoding=run.decoding, learns_background=False, learns_levels=False)
    if not is_own:
        request = replace(request, side=run.side, classes=tuple(run.classes))
    try:
        return load_images(settings, datasets, request)
    except MissingColumn as error:
        if is_own or f"data.{error.key}" in changed:
            raise
        return _read(run, settings.model_copy(update={error.key: None}), datasets, is_own, changed)


def reopen_images(
    run: Pretrained, settings: ImageSettings, datasets: Any, is_own: bool, changed: Collection[str]
) -> ImageSet:
    if is_own and not is_named(settings.source) and not Path(settings.source).exists():
        settings = settings.model_copy(update={"source": _new_place(run.place, settings.source)})
    source = _read(run, settings, datasets, is_own, changed)
    if is_own and source.fingerprint != run.data_fingerprint and "decoding" not in run.facts:
        # Such a run knew fewer ways to mark a split, and may have read none.
        return _read(run, settings.model_copy(update={"split_column": NONE}), datasets, is_own, changed)
    return source
