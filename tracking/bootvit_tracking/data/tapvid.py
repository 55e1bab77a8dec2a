"""The `data` section for tracking, which reads TAP-Vid's files."""

import hashlib
import io
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch.utils.data import Dataset

from bootvit import InputError
from bootvit.extend import DataSettings
from bootvit_tracking.data import pickles
from bootvit_tracking.data.clips import Clip

_KEYS = ("video", "points", "occluded")


class Record(NamedTuple):
    video: Any  # an array, or a list of JPEG files
    points: np.ndarray  # points × frames × 2
    occluded: np.ndarray


def _picture(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=["JPEG", "PNG"])


def _record(stored: Any) -> Record:
    if not isinstance(stored, dict) or not stored.keys() >= set(_KEYS):
        raise ValueError(f"it needs the keys {', '.join(_KEYS)}")
    video, points, occluded = (pickles.plain(stored[key]) for key in _KEYS)
    if not isinstance(points, np.ndarray) or not isinstance(occluded, np.ndarray):
        raise ValueError("points and occluded must be arrays")
    if isinstance(video[0], bytes):
        if len({_picture(frame).size for frame in video}) > 1:
            raise ValueError("its frames differ in size")
    elif not isinstance(video, np.ndarray) or video.dtype != np.uint8 or video.ndim != 4 or video.shape[3] != 3:
        raise ValueError("video must be uint8, frames × rows × columns × 3, or a list of JPEG files")
    if points.shape[1:] != (len(video), 2) or occluded.shape != points.shape[:2] or not len(points):
        raise ValueError(f"it has {len(video)} frames, points of {points.shape} and occluded of {occluded.shape}")
    if not (np.abs(points[occluded == 0] - 0.5) < 1).all():
        raise ValueError("visible points must be (x, y) as shares of the width and height, from 0 to 1")
    return Record(video, points, occluded)


def read_records(path: Path) -> list[Record]:
    where = str(path)
    try:
        with path.open("rb") as file:
            content = pickles.load(file)
        content = [content] if isinstance(content, dict) and "video" in content else content
        records = []
        for name, stored in content.items() if isinstance(content, dict) else enumerate(content):
            where = f"{path}, video {name}"
            records.append(_record(stored))
    except Exception as error:  # a damaged pickle can raise any
        raise InputError(f"data.source: {where} is not in TAP-Vid's format: {error or 'it ends early'}.") from None
    return records


def _identity(record: Record) -> str:
    content = hashlib.sha256()
    for part in (*record.video, record.points, record.occluded):
        content.update(part if isinstance(part, bytes) else part.tobytes())
    return content.hexdigest()


class TapVid(Dataset[Clip]):
    def __init__(self, files: list[Path], read: Callable[[Path], list[Record]]) -> None:
        found = [(file, number, _identity(record)) for file in files for number, record in enumerate(read(file))]
        self.read, self.places, self.identities = read, [entry[:2] for entry in found], [entry[2] for entry in found]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Clip:
        file, number = self.places[index]
        video, points, occluded = self.read(file)[number]
        frames = [np.asarray(_picture(frame).convert("RGB")) if isinstance(frame, bytes) else frame for frame in video]
        # A hidden point's position may be unknown. Outside the frame, it is not supervised.
        tracks = np.nan_to_num(points.astype(np.float32), nan=-1, posinf=-1, neginf=-1)
        return Clip(*map(torch.from_numpy, (np.stack(frames), tracks.swapaxes(0, 1), occluded.T == 0)))


def _pickles_in(folder: Path) -> list[Path]:
    found = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in (".pkl", ".pickle"))
    return [path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


class VideoSettings(DataSettings):
    task: ClassVar[str] = "tracking"

    image_size: int = Field(64, ge=16, le=2048)
    """Side of the square to which frames are stretched."""
    frames: int = Field(8, ge=2, le=1000)
    """Of a training excerpt, and of every generated clip."""
    points: int = Field(32, ge=1, le=10_000)
    """Tracks of a training excerpt, and of every generated clip."""
    flip: bool = True
    """Mirror half of the training clips, along each axis."""
    jitter: float = Field(0.0, ge=0, lt=1)
    """Largest random change of each colour's contrast and brightness."""
    memory_gib: float = Field(4.0, ge=0)
    """Files are kept in memory up to this size, and one always is."""

    def datasets(self) -> Any:
        source = Path(self.source)
        files = _pickles_in(source) if source.is_dir() else [source]
        if not (files and source.exists()):
            raise InputError(
                f"data.source: {source} is no TAP-Vid file, or folder of .pkl files. Give one, or sprites."
            )
        splits = {split: own for split in ("train", "val", "test") if (own := _pickles_in(source / split))}
        if strays := splits and set(files).difference(*splits.values()):
            raise InputError(f"data.source: {min(strays)} lies outside train, val and test. Move it into one.")
        largest = max(1, *(file.stat().st_size for file in files))
        read = lru_cache(max(1, int(self.memory_gib * 2**30 / largest)))(read_records)
        return {split: TapVid(own, read) for split, own in (splits or {"train": files}).items()}
