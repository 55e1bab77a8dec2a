"""A folder of Parquet files in the Hugging Face Hub's layout."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from bootvit.data.images import ImageSet, Split, cached
from bootvit.errors import InputError

MAX_DECODED_BYTES = 16 * 2**30
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class _File(NamedTuple):
    split: str
    path: Path
    stamp: tuple[int, int]  # a changed file misses the cache in memory


def load(folder: Path, image_size: int) -> ImageSet:
    files = []
    for path in sorted(folder.rglob("[!.]*.parquet")):
        words = re.split(r"[^a-z]+", str(path.relative_to(folder)).lower())
        splits = {_SPLITS[word] for word in words if word in _SPLITS}
        if len(splits) != 1:
            raise InputError(f"{path}: its name must say one split. Start it with train, validation or test.")
        files.append(_File(splits.pop(), path, (path.stat().st_size, path.stat().st_ctime_ns)))
    if not any(file.split == "train" for file in files):
        raise InputError(f"data.source: {folder} holds no train-*.parquet. Name the folder that does.")
    return _load(tuple(files), image_size)


@lru_cache(maxsize=2)
def _load(files: tuple[_File, ...], image_size: int) -> ImageSet:
    # The files' bytes are hashed and not the pixels, which differ between JPEG decoders.
    digest = hashlib.sha256()
    for file in sorted(files):
        with file.path.open("rb") as stream:
            digest.update(file.split.encode() + hashlib.file_digest(stream, "sha256").digest())
    fingerprint = digest.hexdigest()
    return cached(f"{fingerprint[:32]}-{image_size}", lambda: _decode(files, image_size, fingerprint))


def _decode(files: tuple[_File, ...], image_size: int, fingerprint: str) -> ImageSet:
    rows: dict[str, list[tuple[np.ndarray, Any]]] = {}
    side, count = 0, 0
    for file in files:
        try:
            table = pq.ParquetFile(file.path)
            count += table.metadata.num_rows
            for pixels, label in _read(table, file.path, image_size):
                side = max(side, len(pixels))
                if 3 * count * side**2 > MAX_DECODED_BYTES:
                    raise InputError(f"{file.path}: the decoded images would pass 16 GiB. Lower data.image_size.")
                rows.setdefault(file.split, []).append((pixels, label))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.path} is not a readable Parquet file ({error}). Replace it.") from None

    # Labels go by name, since files may number their classes differently.
    classes = sorted({label for _, label in rows.get("train", [])})
    if len(classes) < 2:
        raise InputError(f"{files[0].path.parent}: the training files hold fewer than two classes. Add more.")
    positions = {label: position for position, label in enumerate(classes)}
    splits = {}
    for name, items in rows.items():
        if unknown := {label for _, label in items} - positions.keys():
            raise InputError(
                f"{files[0].path.parent}: the {name} files have classes that the training files lack: "
                f"{', '.join(sorted(map(str, unknown))[:10])}. Label them as in training, or remove them."
            )
        images = [p if len(p) == side else _square(Image.fromarray(p), side) for p, _ in items]
        splits[name] = Split(np.stack(images), np.array([positions[label] for _, label in items], np.int64))
    return ImageSet(splits, [str(label) for label in classes], fingerprint)


def _square(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image if image.size == (side, side) else ImageOps.fit(image, (side, side)))


def _read(table: pq.ParquetFile, path: Path, image_size: int) -> Iterator[tuple[np.ndarray, Any]]:
    schema = table.schema_arrow
    pictures = [f.name for f in schema if pa.types.is_struct(f.type) and f.type.get_field_index("bytes") >= 0]
    labels = [name for name in ("label", "labels", "fine_label") if name in schema.names]
    if len(pictures) != 1 or not labels:
        raise InputError(
            f"{path}: expected one image column (a struct with `bytes`) and a column `label`; found {schema.names}."
        )
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    names = dict(enumerate(features.get(labels[0], {}).get("names", [])))
    batches = table.iter_batches(1024, columns=[pictures[0], labels[0]])
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        label, where = row[labels[0]], f"{path}, row {number}"
        if label is None or (names and label not in names):
            raise InputError(f"{where}: the label {label} names no class. Label the row or remove it.")
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(row[pictures[0]]["bytes"])))
            if image.mode.startswith("I;16"):  # convert() would clip these to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            pixels = _square(image.convert("RGB"), min(*image.size, image_size))
        except (OSError, TypeError, ValueError, Image.DecompressionBombError):
            raise InputError(f"{where}: the image cannot be read. Replace the row or remove it.") from None
        yield pixels, names.get(label, label)
