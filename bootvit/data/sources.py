"""Finds a data source by name or path."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from bootvit.data import named
from bootvit.data.base import Source
from bootvit.data.cache import cache_folder, cached
from bootvit.data.datasets import list_datasets
from bootvit.data.decoding import is_image
from bootvit.data.examples import read_examples
from bootvit.data.folders import list_folder, walk
from bootvit.data.idx import holds_idx, list_idx
from bootvit.data.images import ImageSet
from bootvit.data.ingest import Request
from bootvit.data.listing import Origin
from bootvit.data.lists import list_csv
from bootvit.data.parquet import list_parquet
from bootvit.data.settings import SOURCES, DataSettings, ImageSettings
from bootvit.errors import InputError, suggest

GIVEN = "given"  # the source of a run whose data was handed over in Python
_PARQUET = (".parquet", ".pq")
_warm: dict[tuple[object, ...], Source] = {}


def is_named(source: str) -> bool:
    return source in SOURCES or source in (*named.NAMES, GIVEN)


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


def _origin(settings: ImageSettings, request: Request) -> Origin:
    if settings.source in named.NAMES:
        return named.list_named(settings.source, request.side)
    path = Path(settings.source)
    if path.is_dir():
        if _holds_parquet(path):
            return list_parquet(path, [Path(p) for p in walk(path, []) if p.lower().endswith(_PARQUET)], settings)
        return list_idx(path, request.side) if holds_idx(path) else list_folder(path)
    if not path.is_file():
        hint = suggest(path.name, [*named.NAMES, *(name for name in SOURCES if SOURCES[name].task == settings.task)])
        raise InputError(f"data.source: {path} is no folder, file or known name. {hint}")
    return list_parquet(path, [path], settings) if path.suffix.lower() in _PARQUET else list_csv(path, settings)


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
    return Request(round(settings.image_size / settings.centre), int(settings.memory_gib * 2**30))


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


def load_images(settings: ImageSettings, datasets: Any = None, request: Request | None = None) -> ImageSet:
    request, datasets = request or request_for(settings), _datasets(settings, datasets)
    if datasets is not None:
        # Nothing shows whether an object has changed, so it is never cached. Open files outlive their folder.
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            return cached(Origin("data", "", partial(list_datasets, datasets, request.side)), request, Path(folder))
    return named.digits() if settings.source == "digits" else cached(_origin(settings, request), request)


def reading(settings: DataSettings) -> tuple[object, ...]:
    """Equal for settings that load the same data."""
    known, images = DataSettings.model_fields, ()
    if isinstance(settings, ImageSettings):
        known = ImageSettings.model_fields
        images = (settings.image_column, settings.label_column, request_for(settings))  # type: ignore[assignment]
    return settings.source, *images, *(pair for pair in settings if pair[0] not in known)


def warm_source(settings: DataSettings, fingerprint: str) -> Source:
    """The source as a study first saw it, kept between the runs of a process."""
    if (key := (*reading(settings), fingerprint)) not in _warm:
        if (source := load_source(settings)).fingerprint != fingerprint:
            raise InputError(f"data.source: {settings.source} changed after the study began. Restore it.")
        _warm.clear()
        _warm[key] = source
    return _warm[key]
