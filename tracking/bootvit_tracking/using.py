"""A trained tracker on a video file."""

import csv
import io
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch

from bootvit import InputError
from bootvit.extend import load_for_inference
from bootvit_tracking.data.clips import as_input
from bootvit_tracking.data.tapvid import VideoSettings
from bootvit_tracking.video import frames_of, stated_length, write_overlay

MAX_POINTS = 4096
MAX_PIXELS = 2**29  # at the tracker's size, over all frames
TRACKS, OVERLAY = "tracks.csv", "overlay.mp4"


class Tracked(NamedTuple):
    positions: np.ndarray  # frames × points × 2: (x, y) in the video's pixels
    visible: np.ndarray  # frames × points


def _read(video: Path, side: int) -> tuple[torch.Tensor, np.ndarray]:
    """The frames as the tracker takes them, and the video's width and height."""
    most, frames, size = MAX_PIXELS // side**2, [], (0, 0)
    for frame in islice(frames_of(video), most + 1) if (stated := stated_length(video)) <= most else ():
        frames.append(as_input(torch.from_numpy(frame)[None], side))
        size = frame.shape[1], frame.shape[0]
    if max(stated, len(frames)) > most:
        raise InputError(f"{video} has over {most:,} frames, the limit for a tracker of {side} px. Cut it shorter.")
    if not frames:
        raise InputError(f"{video} has no frames. Name a video file.")
    return torch.cat(frames), np.array(size)


def _queries(points: list[Sequence[float]], grid: int, size: np.ndarray, length: int) -> np.ndarray:
    """Rows of x and y as shares of the frame, and the frame."""
    rows = [((x + 0.5) / grid, (y + 0.5) / grid, 0.0) for y, x in product(range(grid), repeat=2)]
    for number, point in enumerate(points):
        x, y, frame = (*point, 0)[:3] if len(point) in (2, 3) else (np.nan,) * 3
        if not (0 <= x <= size[0] and 0 <= y <= size[1] and frame in range(length)):
            raise InputError(
                f"The point {','.join(f'{value:g}' for value in point)} is not in the video. Write X,Y or X,Y,FRAME, "
                f"with X up to {size[0]}, Y up to {size[1]} and FRAME from 0 to {length - 1}."
            )
        rows.insert(number, (x / size[0], y / size[1], frame))
    return np.array(rows, np.float32)


def _table(tracked: Tracked) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["point", "frame", "x", "y", "visible"])
    for point, frame in np.ndindex(tracked.visible.T.shape):
        x, y = tracked.positions[frame, point]
        writer.writerow([point, frame, f"{x:.2f}", f"{y:.2f}", int(tracked.visible[frame, point])])
    return text.getvalue()


@torch.no_grad()
def track(
    run: str | Path,
    video: str | Path,
    points: Iterable[Sequence[float]] = (),
    *,
    grid: int = 0,
    out: str | Path | None = None,
) -> Tracked:
    """Follows `points`, each (x, y) or (x, y, frame) in pixels, and then `grid` × `grid` points of the first frame.

    With `out`, it writes tracks.csv and overlay.mp4 there.
    """
    path, asked = Path(video).expanduser(), list(points)
    if grid < 0 or not 0 < len(asked) + grid**2 <= MAX_POINTS:
        raise InputError(f"Choose from 1 to {MAX_POINTS:,} points, with --point X,Y or --grid N.")
    folder = None if out is None else Path(out).expanduser()
    if folder and ("://" in str(out) or folder.is_file() or (folder / OVERLAY).resolve() == path.resolve()):
        raise InputError(f"--out: {out} is no folder, or the overlay would replace the video. Name another folder.")
    tracker = load_for_inference(run)
    if (task := tracker.task) != "tracking":
        raise InputError(f"{run} is a run of the task {task}, and this needs a tracker.")
    frames, size = _read(path, cast(VideoSettings, tracker.recipe.data).image_size)
    rows = _queries(asked, grid, size, len(frames))

    device = tracker.device
    queries, when = torch.from_numpy(rows)[None].to(device), rows[:, 2].astype(int)
    found = tracker.network(frames[None].to(device), queries[..., 2].long(), queries[..., :2], when.any())
    shares, visible = found.positions[-1, 0].cpu().numpy(), (found.visibility[0] > 0).cpu().numpy()
    # Where a point was asked for, it is known.
    shares[when, np.arange(len(rows))], visible[when, np.arange(len(rows))] = rows[:, :2], True
    tracked = Tracked(shares * size, visible)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as partial:
            Path(partial, TRACKS).write_text(_table(tracked), "utf-8", newline="")
            write_overlay(path, Path(partial, OVERLAY), shares, visible)
            for name in (TRACKS, OVERLAY):
                Path(partial, name).replace(folder / name)
    return tracked
