"""Unpacks a zip or tar file into the cache, where it is read like any folder."""

import logging
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from bootvit.data.layouts.listing import stamp_files
from bootvit.data.pixels.cache import cache_entry, cache_home
from bootvit.errors import InputError

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_FILES = 5_000_000
MAX_GROWTH, ANY_GROWTH_BYTES = 200, 2**30  # images hardly compress, so an archive that grows more holds something else


def _check_sizes(archive: Path, sizes: Iterable[int], target: Path) -> None:
    """Stops at the first entry past a limit, before anything is written."""
    most, free = max(ANY_GROWTH_BYTES, MAX_GROWTH * archive.stat().st_size), shutil.disk_usage(target).free
    total = 0
    for count, size in enumerate(sizes, 1):
        total += size
        if count > MAX_FILES or total > most:
            excess = f"holds over {MAX_FILES:,} files" if total <= most else f"grows over {MAX_GROWTH} times"
            raise InputError(f"data.source: {archive} {excess} when unpacked. If you trust it, unpack it yourself.")
        if total > free:
            raise InputError(
                f"data.source: {archive} does not fit the {free / 2**30:.1f} GiB that are free in the cache. "
                "Set XDG_CACHE_HOME to a larger disk, or unpack it yourself."
            )


def _unzip(archive: Path, target: Path) -> None:
    try:
        file = zipfile.ZipFile(archive, metadata_encoding="utf-8")  # macOS and Linux write it without saying so
    except UnicodeDecodeError:
        file = zipfile.ZipFile(archive)
    with file:
        _check_sizes(archive, (entry.file_size for entry in file.infolist()), target)
        for entry in file.infolist():
            entry.filename = entry.filename.replace("\\", "/")  # as Windows PowerShell writes paths
            file.extract(entry, target)


def _unpack(archive: Path, target: Path) -> None:
    logging.getLogger("bootvit").info(f"Unpacking {archive}, which is needed only once.")
    target.mkdir()
    try:
        if archive.suffix.lower() == ".zip":
            _unzip(archive, target)
        else:
            with tarfile.open(archive) as file:
                _check_sizes(archive, (entry.size for entry in file), target)
                file.extractall(target, filter="data")
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"data.source: {archive} cannot be unpacked ({error}). Replace it, or unpack it.") from None


def unpacked(archive: Path) -> Path:
    """The folder has the archive's name, so that a message about an image shows where it came from."""
    home, stamp = cache_home("archive", str(archive)), stamp_files([str(archive)])
    with cache_entry(home, stamp, lambda partial: _unpack(archive, partial / archive.name)) as entry:
        return entry / archive.name
