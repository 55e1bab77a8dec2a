"""Imports plugins: those that are installed, and those that the user names. No file of settings or results can."""

import ast
import hashlib
import logging
import sys
import traceback
import uuid
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from bootvit.errors import InputError

HINT = "If a plugin adds it, name that with --plugin."
_PROCESS = uuid.uuid4().hex


@cache
def _entries(kind: str) -> list[EntryPoint]:
    return sorted(entry_points(group=f"bootvit.{kind}"), key=lambda entry: entry.name)


@cache
def installed(kind: str) -> dict[str, Any]:
    """What the entry points of the group `bootvit.KIND` name, imported."""
    loaded = {}
    for entry in _entries(kind):
        try:
            loaded[entry.name] = entry.load()
        except Exception as error:  # one broken package must not block all other work
            logging.getLogger("bootvit").warning(f"The installed plugin {entry.value} is left out: {error!r}")
    return loaded


def import_path(path: Path) -> None:
    """A file or a package's folder, without putting its neighbours on the path."""
    spec = spec_from_file_location(path.stem, path / "__init__.py" if path.is_dir() else path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise


def load_plugin(plugin: str | Path) -> None:
    """Runs a Python file or a package's folder, or imports a module by name. A second call does nothing."""
    path = Path(plugin).expanduser().resolve()
    file = path / "__init__.py" if path.is_dir() else path
    if is_path := file.suffix == ".py" and file.is_file():
        name = path.name if path.is_dir() else path.stem
        other = None if "." in name or name == "__main__" else find_spec(name)
        elsewhere = other and other.origin and Path(other.origin).resolve() != file
        if "." in name or name == "__main__" or elsewhere:
            raise InputError(f"--plugin {plugin}: {name} holds a dot, or is another module's name. Rename it.")
    elif path.suffix == ".py" or not all(part.isidentifier() for part in str(plugin).split(".")):
        raise InputError(f"--plugin {plugin} is no .py file, folder with an __init__.py, or name of a module.")
    try:
        if not is_path:
            import_module(str(plugin))
        elif path.stem not in sys.modules:
            import_path(path)
    except Exception as error:
        own = [at for at in traceback.extract_tb(error.__traceback__) if Path(at.filename).is_relative_to(path)]
        where = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
        raise InputError(f"--plugin {plugin} failed{where}: {type(error).__name__}: {error}") from error


def root(part: type) -> str:
    return part.__module__.partition(".")[0]


def files_of(name: str) -> dict[str, Path]:
    """An imported top-level module's file, or all of its folder, by their paths from the folder above."""
    module = sys.modules.get(name)
    if hasattr(module, "__path__"):
        homes = [Path(home) for home in module.__path__]  # type: ignore[union-attr]
        found = {path.relative_to(home): path for home in homes for path in sorted(home.rglob("*")) if path.is_file()}
        hidden = (".", "__pycache__")
        return {f"{name}/{at}": path for at, path in found.items() if not any(p.startswith(hidden) for p in at.parts)}
    file = Path(getattr(module, "__file__", None) or "")
    return {f"{name}.py": file} if file.is_file() else {}


@cache
def _code_digest(name: str) -> str | None:
    content = hashlib.sha256()
    sources = {inside: path for inside, path in files_of(name).items() if inside.endswith(".py")}
    for inside, path in sources.items():
        try:  # so that comments and layout do not count
            code = ast.unparse(ast.parse(path.read_bytes())).encode()
        except SyntaxError:
            code = path.read_bytes()
        content.update(inside.encode() + code)
    return content.hexdigest() if sources else None


def code_digests(parts: Iterable[type]) -> dict[str, str]:
    """Names the code of the plugins that are not installed, which gets edited between one command and the next."""
    settled = {"bootvit", *(entry.module.partition(".")[0] for entry in _entries("plugins"))}
    # A notebook has no file, so each definition counts as new code.
    return {
        f"code of {part.__name__}": _code_digest(root(part)) or f"{_PROCESS} {id(part)}"
        for part in parts
        if root(part) not in settled
    }
