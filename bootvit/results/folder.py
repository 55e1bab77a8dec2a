"""A folder on a disk or in a bucket, whose files are replaced whole or not at all."""

import errno
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pyarrow import fs

from bootvit.results.bucket import check_bucket, open_bucket, patiently, read_object, write_object


class Fence(Protocol):
    lost: bool

    def fence(self) -> None:
        """Raises if this process may no longer change the output."""


LEASES: dict[str, Fence] = {}  # by root, those that this process holds


@dataclass(frozen=True)
class Folder:
    """Holds only text, so each node opens a bucket with its own credentials."""

    root: str
    inside: str = ""

    @classmethod
    def at(cls, place: str | Path) -> Folder:
        if "://" not in str(place):
            return cls(Path(place).expanduser().absolute().as_posix())
        check_bucket(str(place))
        return cls(str(place))

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.root, f"{self.inside}/{name}")

    def __str__(self) -> str:
        return self.root.partition("?")[0].rstrip("/") + self.inside

    @property
    def on_disk(self) -> bool:
        return "://" not in self.root or self.root.startswith("file://")

    def locate(self, name: str = "") -> tuple[fs.FileSystem, str]:
        system, path = open_bucket(self.root) if "://" in self.root else (fs.LocalFileSystem(), self.root)
        return system, f"{path.rstrip('/')}{self.inside}/{name}".rstrip("/")

    def read(self, name: str) -> bytes | None:
        system, path = self.locate(name)
        try:
            if self.on_disk:
                return _despite_others(Path(path).read_bytes)
            return patiently(lambda: read_object(system, path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, name: str, content: bytes, *, patient: bool = True) -> None:
        """Waits out a bucket's outage, unless the caller would rather go on and write again later."""
        system, path = self.locate(name)

        def put() -> None:
            self._check_fence()
            write_object(system, path, content)

        if self.on_disk:
            _replace_file(Path(path), content)
        elif patient:
            patiently(put)
        else:
            put()

    def names(self) -> list[str]:
        system, path = self.locate()

        def listing() -> list[str]:
            return sorted(info.base_name for info in system.get_file_info(fs.FileSelector(path, allow_not_found=True)))

        return listing() if self.on_disk else patiently(listing)

    def delete(self, name: str) -> None:
        system, path = self.locate(name)

        def remove() -> None:
            self._check_fence()
            is_folder = system.get_file_info(path).type == fs.FileType.Directory
            system.delete_dir(path) if is_folder else system.delete_file(path)

        with suppress(FileNotFoundError):
            remove() if self.on_disk else patiently(remove)

    def _check_fence(self) -> None:
        if lease := LEASES.get(self.root):
            lease.fence()


def _despite_others[T](action: Callable[[], T]) -> T:
    """Repeats what fails only because another process has just replaced the file (NFS) or has it open (Windows)."""
    passing = errno.EACCES if os.name == "nt" else errno.ESTALE
    for _ in range(20):
        try:
            return action()
        except OSError as error:
            if error.errno != passing:
                raise
        time.sleep(0.1)
    return action()


def _replace_file(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _despite_others(lambda: partial.replace(target))
    finally:
        partial.unlink(missing_ok=True)
