"""A close look at one run, stored so that its report needs no PyTorch."""

import io
import zipfile
from dataclasses import dataclass, field

import numpy as np

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION, check_format

INSPECTION = "inspection.npz"


@dataclass
class Inspection:
    trial_id: str
    created: float
    split: str
    classes: list[str]
    notes: list[str]
    labels: np.ndarray  # of every image in the split, as are the next two
    predicted: np.ndarray
    probability: np.ndarray
    mistakes: np.ndarray  # positions of the most confident ones
    mistake_names: list[str]
    mistake_pixels: np.ndarray
    sample_pixels: np.ndarray
    attention: np.ndarray  # sample × block × rows × columns: what the classifier's token attends to
    distances: np.ndarray  # block × head, in patches
    # A few training images of each of a few classes. A run that was stored without them has none.
    training_pixels: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    training_labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sample_positions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # in the split, if stored

    def save(self, folder: Folder) -> None:
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **vars(self))
        folder.write(INSPECTION, file.getvalue())

    @classmethod
    def load(cls, folder: Folder) -> Inspection | None:
        if (content := folder.read(INSPECTION)) is None:
            return None
        try:
            with np.load(io.BytesIO(content)) as stored:
                arrays = {name: stored[name] for name in stored}
        except ValueError, EOFError, zipfile.BadZipFile:
            raise InputError(f"{folder}/{INSPECTION} is damaged. Delete it, and run `bootvit train` again.") from None
        values = {name: a.tolist() if a.ndim == 0 or a.dtype.kind == "U" else a for name, a in arrays.items()}
        check_format({"format_version": values.pop("format_version")}, f"{folder}/{INSPECTION}")
        return cls(**values)
