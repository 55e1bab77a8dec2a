"""Takes the plugins that a study uses to wherever its runs train."""

import hashlib
import io
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from bootvit import plugins
from bootvit.data.pixels.cache import cache_folder
from bootvit.data.settings import SOURCES
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.registry import Registry
from bootvit.schema import Recipe
from bootvit.study.spec.study import Study
from bootvit.tasks import TASKS
from bootvit.training import identity

MAX_BYTES = 100 * 2**20


@dataclass(frozen=True)
class Shipment:
    digest: str  # of the archive, which travels through Ray: whoever can write to the output cannot swap the code
    modules: tuple[str, ...]


class Parcel(NamedTuple):
    archive: bytes
    modules: tuple[str, ...]

    @property
    def shipment(self) -> Shipment:
        return Shipment(hashlib.sha256(self.archive).hexdigest(), self.modules)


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


def receive(shipment: Shipment, fetch: Callable[[], bytes]) -> None:
    """Imports the driver's copy of each plugin, ahead of any that this node has installed."""
    if not shipment.modules:
        return
    home = cache_folder() / f"plugins-{shipment.digest[:32]}"
    if not home.exists():
        partial = Path(tempfile.mkdtemp(".partial", home.name, home.parent))
        zipfile.ZipFile(io.BytesIO(fetch())).extractall(partial)
        with suppress(OSError):  # another worker was first, perhaps on another node with the same home folder
            partial.rename(home)
        shutil.rmtree(partial, ignore_errors=True)
    sys.path.insert(0, str(home))
    for module in shipment.modules:
        import_module(module)
