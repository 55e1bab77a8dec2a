"""Finds a data source by name or path."""

import hashlib
import tempfile
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bootvit.data.base import Source
from bootvit.data.examples import read_examples
from bootvit.data.groups import firsts, merged
from bootvit.data.images import ImageSet
from bootvit.data.layouts import named
from bootvit.data.layouts.archives import ARCHIVES, unpacked
from bootvit.data.layouts.datasets import list_datasets
from bootvit.data.layouts.folders import list_folder
from bootvit.data.layouts.idx import holds_idx, list_idx
from bootvit.data.layouts.listing import Origin, listed_files
from bootvit.data.layouts.tables.formats import PARQUET
from bootvit.data.layouts.tables.lists import list_table
from bootvit.data.layouts.tables.parquet import holds_pictures, list_parquet
from bootvit.data.layouts.tree import walk
from bootvit.data.pixels.cache import cache_folder, cached
from bootvit.data.pixels.decoding import FULL_RANGE, Decoding
from bootvit.data.pixels.files import is_image
from bootvit.data.pixels.ingest import Request
from bootvit.data.settings import LAYOUT_KEYS, SOURCES, DataSettings, ImageSettings
from bootvit.errors import InputError, suggest

GIVEN = "given"  # the source of a run whose data was handed over in Python
_warm: dict[tuple[object, ...], Source] = {}


def is_named(source: str) -> bool:
    return source in SOURCES or source in (*named.NAMES, GIVEN)


def _holds_parquet(folder: Path) -> bool:
    """Decided by what comes first. An image at the top has no class, so it says nothing."""
    for path in walk(folder):
        if path.lower().endswith(PARQUET) or (is_image(path) and Path(path).parent != folder):
            return not is_image(path) and holds_pictures(Path(path))
    return False


@lru_cache(maxsize=16)  # a study resolves thousands of recipes
def is_published(source: str) -> bool:
    """Known by name, or in the Hub's layout."""
    return source in named.NAMES or (Path(source).is_dir() and _holds_parquet(Path(source)))


def _origin(settings: ImageSettings, request: Request) -> Origin:
    if settings.source in named.NAMES:
        return named.list_named(settings.source, request.side, request.decoding.whole)
    path = Path(settings.source)
    if path.is_file() and path.name.lower().endswith(ARCHIVES):
        path = unpacked(path)
    if path.is_dir():
        if _holds_parquet(path):
            return list_parquet(path, [Path(p) for p in walk(path) if p.lower().endswith(PARQUET)], settings)
        if holds_idx(path):
            return list_idx(path, request.side, request.decoding.whole)
        return list_folder(path, settings, request.classes or ())
    if not path.is_file():
        hint = suggest(path.name, [*named.NAMES, *(name for name in SOURCES if SOURCES[name].task == settings.task)])
        raise InputError(f"data.source: {path} is no folder, file or known name. {hint}")
    if path.suffix.lower() in PARQUET and holds_pictures(path):
        return list_parquet(path, [path], settings)
    return listed_files(path, list_table(path, settings))


def check_outside(settings: DataSettings, out: str) -> None:
    """A report's pictures would count as a class of their own the next time."""
    source, target = Path(settings.source).resolve(), Path(out).resolve()
    if not isinstance(settings, ImageSettings) or is_named(settings.source) or is_published(settings.source):
        return
    if "://" in out or not target.is_relative_to(source):
        return
    if not any(part.startswith(".") for part in target.relative_to(source).parts):
        raise InputError(f"--out: {out} lies inside the image folder {settings.source}. Put it elsewhere.")


def request_for(settings: ImageSettings) -> Request:
    is_benchmark = settings.source in named.NAMES
    whole = settings.fit == "whole" or (settings.fit == "auto" and settings.centre == 1 and not is_benchmark)
    decoding = Decoding(whole=whole, stack=settings.stack)
    if settings.background != "auto":
        decoding = decoding._replace(background=settings.background)
    if settings.bits and (levels := (0, 2**settings.bits - 1)) != FULL_RANGE["integers"]:
        decoding = decoding._replace(integers=levels)
    return Request(
        side=round(settings.image_size / settings.centre),
        memory=int(settings.memory_gib * 2**30),
        decoding=decoding,
        learns_background=settings.background == "auto",
        learns_levels=settings.bits is None,
        near_copies=settings.near_copies and not is_benchmark,
    )


def _datasets(settings: DataSettings, given: Any) -> Any:
    """None for images that bootvit reads itself."""
    if given is not None:
        return given
    if settings.source == GIVEN:
        raise InputError("data.source: this run's data was handed over in Python. Pass it again, as data=...")
    return None if type(settings) is ImageSettings else settings.datasets()


def load_source(settings: DataSettings, datasets: Any = None) -> Source:
    """Looks at the source afresh. `datasets` stands in for `data.source`."""
    if isinstance(settings, ImageSettings):
        return load_images(settings, datasets)
    return read_examples(_datasets(settings, datasets), settings.source)


def _named_by_groups(source: ImageSet, settings: ImageSettings) -> ImageSet:
    """Groups that change the drawn split are part of the fingerprint. Any others are dropped, and rename no run."""
    train = source.splits.get("train")
    if source.groups is not None and train is not None and ("val" not in source.splits or settings.val_as_test):
        groups, identical = firsts(source.groups[train]), firsts(source.digests[train])
        if not np.array_equal(merged(groups, identical), identical):
            content = source.fingerprint.encode() + groups.astype("<i8").tobytes()
            return replace(source, fingerprint=hashlib.sha256(content).hexdigest())
    return replace(source, groups=None)


def load_images(settings: ImageSettings, datasets: Any = None, request: Request | None = None) -> ImageSet:
    request, datasets = request or request_for(settings), _datasets(settings, datasets)
    if datasets is not None:
        listing = partial(list_datasets, datasets, request.side, whole=request.decoding.whole)
        # Nothing shows whether an object has changed, so it is never cached. Open files outlive their folder.
        with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as folder:
            return _named_by_groups(cached(Origin("data", "", listing), request, Path(folder)), settings)
    if settings.source == "digits":
        return named.digits()
    return _named_by_groups(cached(_origin(settings, request), request), settings)


def reading(settings: DataSettings) -> tuple[object, ...]:
    """Equal for settings that load the same data."""
    known, images = DataSettings.model_fields, list[object]()
    if isinstance(settings, ImageSettings):
        known = ImageSettings.model_fields
        images = [*(getattr(settings, key) for key in LAYOUT_KEYS), settings.val_as_test, request_for(settings)]
    return settings.source, *images, *(pair for pair in settings if pair[0] not in known)


def warm_source(settings: DataSettings, fingerprint: str) -> Source:
    """The source as a study first saw it, kept between the runs of a process."""
    if (key := (*reading(settings), fingerprint)) not in _warm:
        _warm.clear()  # which also frees its copy on the device
        if (source := load_source(settings)).fingerprint != fingerprint:
            raise InputError(f"data.source: {settings.source} changed after the study began. Restore it.")
        _warm[key] = source
    return _warm[key]
