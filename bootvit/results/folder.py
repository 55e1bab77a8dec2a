"""A folder on a disk or in a bucket, whose files are replaced whole or not at all."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyarrow import ArrowException, fs

from bootvit.errors import InputError


@cache
def _bucket(root: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(root)
    except (ArrowException, OSError) as error:
        raise InputError(f"{root.partition('?')[0]} cannot be opened: {error}") from None


@dataclass(frozen=True)
class Folder:
    """Holds only text, so each node opens a bucket with its own credentials."""

    root: str
    inside: str = ""

    @classmethod
    def at(cls, place: str | Path) -> "Folder":
        return cls(str(place) if "://" in str(place) else str(Path(place).expanduser().absolute()))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.root, f"{self.inside}/{name}")

    def __str__(self) -> str:
        return self.root.partition("?")[0].rstrip("/") + self.inside

    @property
    def on_disk(self) -> bool:
        return "://" not in self.root or self.root.startswith("file://")

    def locate(self, name: str = "") -> tuple[fs.FileSystem, str]:
        system, path = _bucket(self.root) if "://" in self.root else (fs.LocalFileSystem(), self.root)
        return system, f"{path.rstrip('/')}{self.inside}/{name}".rstrip("/")

    def read(self, name: str) -> bytes | None:
        system, path = self.locate(name)
        try:
            with system.open_input_stream(path, compression=None) as stream:
                return stream.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes) -> None:
        system, path = self.locate(name)
        if not self.on_disk:  # an object appears only once it is complete
            with system.open_output_stream(path, compression=None) as stream:
                stream.write(content)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def names(self) -> list[str]:
        system, path = self.locate()
        return sorted(info.base_name for info in system.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    def delete(self, name: str) -> None:
        system, path = self.locate(name)
        with suppress(FileNotFoundError):
            is_folder = system.get_file_info(path).type == fs.FileType.Directory
            system.delete_dir(path) if is_folder else system.delete_file(path)
