"""Finds a data source by name or path."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from bootvit.data import named
from bootvit.data.cache import cache_folder, cached
from bootvit.data.datasets import list_datasets
from bootvit.data.decoding import is_image
from bootvit.data.folders import list_folder, walk
from bootvit.data.idx import holds_idx, list_idx
from bootvit.data.images import ImageSet
from bootvit.data.ingest import Request
from bootvit.data.listing import Origin
from bootvit.data.lists import list_csv
from bootvit.data.parquet import list_parquet
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError, suggest

GIVEN = "given"  # the source of a run whose data was handed over in Python
NAMES = (*named.NAMES, GIVEN)
_PARQUET = (".parquet", ".pq")
_warm: dict[tuple[object, ...], ImageSet] = {}


def _holds_parquet(folder: Path) -> bool:
    """Decided by what comes first. An image at the top has no class, so it says nothing."""
    for path in walk(folder, []):
        if path.lower().endswith(_PARQUET) or (is_image(path) and Path(path).parent != folder):
            return not is_image(path)
    return False


@lru_cache(maxsize=16)  # a study resolves thousands of recipes
def is_published(source: str) -> bool:
    """Known by name, or in the Hub's layout."""
    return source in named.NAMES or (Path(source).is_dir() and _holds_parquet(Path(source)))


def _origin(settings: DataSettings, request: Request) -> Origin:
    if settings.source == GIVEN:
        raise InputError("data.source: this run's images were handed over in Python. Pass them again, as data=...")
    if settings.source in named.NAMES:
        return named.list_named(settings.source, request.side)
    path = Path(settings.source)
    if path.is_dir():
        if _holds_parquet(path):
            return list_parquet(path, [Path(p) for p in walk(path, []) if p.lower().endswith(_PARQUET)], settings)
        return list_idx(path, request.side) if holds_idx(path) else list_folder(path)
    if not path.is_file():
        raise InputError(f"data.source: {path} is no folder, file or known name. {suggest(path.name, named.NAMES)}")
    return list_parquet(path, [path], settings) if path.suffix.lower() in _PARQUET else list_csv(path, settings)


def check_outside(settings: DataSettings, out: str) -> None:
    """A report's pictures would count as a class of their own the next time."""
    source, target = Path(settings.source).resolve(), Path(out).resolve()
    if settings.source in NAMES or "://" in out or not target.is_relative_to(source) or is_published(settings.source):
        return
    if not any(part.startswith(".") for part in target.relative_to(source).parts):
        raise InputError(f"--out: {out} lies inside the image folder {settings.source}. Put it elsewhere.")


def request_for(settings: DataSettings) -> Request:
    return Request(round(settings.image_size / settings.centre), int(settings.memory_gib * 2**30))


def load_source(settings: DataSettings, datasets: Any = None, request: Request | None = None) -> ImageSet:
    """Looks at the source afresh. `datasets` stands in for `data.source`."""
    request = request or request_for(settings)
    if datasets is not None:
        # Nothing shows whether an object has changed, so it is never cached. Open files outlive their folder.
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            return cached(Origin("data", "", partial(list_datasets, datasets, request.side)), request, Path(folder))
    return named.digits() if settings.source == "digits" else cached(_origin(settings, request), request)


def reading(settings: DataSettings) -> tuple[object, ...]:
    """Equal for settings that load the same images."""
    return settings.source, settings.image_column, settings.label_column, request_for(settings)


def warm_source(settings: DataSettings, fingerprint: str) -> ImageSet:
    """The source as a study first saw it, kept between the runs of a process."""
    if (key := (*reading(settings), fingerprint)) not in _warm:
        if (source := load_source(settings)).fingerprint != fingerprint:
            raise InputError(f"data.source: {settings.source} changed after the study began. Restore it.")
        _warm.clear()
        _warm[key] = source
    return _warm[key]
