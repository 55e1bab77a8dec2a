"""`bootvit track`. It imports its work late, so that `--help` stays quick."""

from pathlib import Path
from typing import Annotated

import typer

from bootvit import InputError


def track(
    run: Annotated[str, typer.Argument(metavar="RUN_DIR")],
    video: Annotated[str, typer.Argument(metavar="VIDEO")],
    out: Annotated[str, typer.Option(metavar="DIR")],
    point: Annotated[list[str] | None, typer.Option(metavar="X,Y[,FRAME]", help="In pixels; may repeat.")] = None,
    grid: Annotated[int, typer.Option(metavar="N", help="Add N × N points of the first frame.")] = 0,
) -> None:
    """Track points through a video. Writes tracks.csv and overlay.mp4."""
    points = []
    for text in point or []:
        try:
            points.append([float(number) for number in text.strip("()[] ").split(",")])
        except ValueError:
            raise InputError(f"--point is {text}. Write X,Y or X,Y,FRAME, such as 120,80.") from None
    from bootvit_tracking import using

    using.track(run, video, points, grid=grid, out=out)
    print(Path(out, using.TRACKS), Path(out, using.OVERLAY), sep="\n")
