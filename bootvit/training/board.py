"""TensorBoard logging."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.schema import TrainSettings


def check_board(settings: TrainSettings, out: Folder) -> None:
    if settings.tensorboard and not out.on_disk:
        raise InputError("train.tensorboard needs --out to be a folder, since a bucket's files cannot grow.")


@contextmanager
def board(folder: Folder | None, history: list[dict[str, Any]]) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields what logs an epoch's row. A resumed run writes its log anew, so lost epochs do not show twice."""
    if folder is None:
        yield lambda row: None
        return
    from tensorboardX import SummaryWriter

    path = folder.locate("tensorboard")[1]
    shutil.rmtree(path, ignore_errors=True)
    with SummaryWriter(path, flush_secs=10) as writer:

        def log(row: dict[str, Any]) -> None:
            for name, value in row.items():
                if name != "step" and value is not None:
                    writer.add_scalar(name.replace(".", "/"), value, row["step"])

        for row in history:
            log(row)
        yield log
