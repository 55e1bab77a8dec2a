"""Takes the plugins that a study uses to wherever its runs train."""

import hashlib
import io
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from filelock import FileLock

from bootvit import plugins
from bootvit.data.pixels.cache import cache_folder
from bootvit.data.settings import SOURCES
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.recipe.schema import Recipe
from bootvit.registry import Registry
from bootvit.results.folder import Folder
from bootvit.study.spec.study import Study
from bootvit.tasks import TASKS
from bootvit.training import identity

MAX_BYTES = 100 * 2**20
_ARCHIVE = "plugins.zip"


@dataclass(frozen=True)
class Shipment:
    digest: str  # travels through Ray, so whoever can write to the output cannot swap the code
    modules: tuple[str, ...]


class Parcel(NamedTuple):
    archive: bytes
    modules: tuple[str, ...]


def pack(study: Study, recipes: Iterable[Recipe]) -> Parcel:
    registries: list[Registry[Any]] = [TASKS, METHODS, MODELS, SOURCES]
    used = {part for recipe in recipes for part in identity.parts(recipe)}
    for registry in registries:  # a search may reach a name that no planned run has
        names = study.space[registry.key].levels() if registry.key in study.space else []
        used |= {registry[name] for name in names if name in registry}
    roots = {plugins.root(part) for part in used} - {"bootvit"}
    parts = [part for registry in registries for part in registry.values()]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(roots):
            if name == "__main__" or not (files := plugins.files_of(name)):
                raise InputError(
                    "This study uses a class from the calling script or notebook, which no worker can import. "
                    "Move it to a file of its own, and import that."
                )
            if sum(path.stat().st_size for path in files.values()) > MAX_BYTES:
                raise InputError(f"The plugin {name} is over {MAX_BYTES >> 20} MiB. Move data out of its folder.")
            for inside, path in files.items():
                archive.writestr(zipfile.ZipInfo(inside), path.read_bytes())  # undated, so equal code packs equal
    modules = dict.fromkeys(part.__module__ for part in parts if plugins.root(part) in roots)
    return Parcel(content.getvalue(), tuple(modules))


def send(parcel: Parcel, scratch: Folder) -> Shipment:
    scratch.write(_ARCHIVE, parcel.archive)
    return Shipment(hashlib.sha256(parcel.archive).hexdigest(), parcel.modules)


@cache
def receive(shipment: Shipment, scratch: Folder) -> None:
    """Imports the driver's copy of each plugin, ahead of any that this node has installed."""
    if not shipment.modules:
        return
    home = cache_folder() / f"plugins-{shipment.digest[:32]}"
    with FileLock(home.with_suffix(".lock")):
        if not home.exists():
            if hashlib.sha256(content := scratch.read(_ARCHIVE) or b"").hexdigest() != shipment.digest:
                raise InputError(f"{scratch}/{_ARCHIVE} is not what the driver wrote. Run the study again.")
            zipfile.ZipFile(io.BytesIO(content)).extractall(partial := home.with_suffix(".partial"))
            partial.rename(home)
    sys.path.insert(0, str(home))
    for module in shipment.modules:
        import_module(module)
