"""The trained network alone, for use without bootvit: `bootvit.export`."""

import inspect
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bootvit.data.pixels import decoding
from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION, read_json
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.loading import EXPORTED, EXPORTED_HISTORY, load_run
from bootvit.training.weights import TRAINED_ON, as_bytes, write_tensors

CONFIG, ONNX, PREPROCESS = "config.json", "model.onnx", "preprocess.py"


class _Logits(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).logits


def _onnx(trained: Pretrained) -> bytes:
    size, logger = trained.preprocess.image_size, logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Logits(trained.network).eval(),
                (torch.zeros(2, 3, size, size),),
                input_names=["images"],
                output_names=["logits"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"--onnx: PyTorch cannot write this network as ONNX ({cause}).") from None
    finally:
        logger.setLevel(level)
    assert program is not None
    return program.model_proto.SerializeToString()


def _config(trained: Pretrained) -> dict[str, Any]:
    preprocess = trained.preprocess
    return {
        "num_classes": len(trained.classes),
        "label_names": trained.classes,
        "pretrained_cfg": {
            "num_classes": len(trained.classes),
            "input_size": [3, preprocess.image_size, preprocess.image_size],
            "fixed_input_size": True,
            "interpolation": "bilinear",
            "crop_pct": preprocess.centre,
            "crop_mode": "squash" if trained.decoding.whole else "center",
            "mean": (preprocess.mean / 255).tolist(),
            "std": (preprocess.std / 255).tolist(),
            "classifier": [name.rstrip(".") for name in trained.network.classifier_names() if _has(trained, name)],
        },
        "bootvit": {
            "format_version": FORMAT_VERSION,
            "stored_side": trained.side,
            "decoding": trained.decoding._asdict(),
        },
    }


def _has(trained: Pretrained, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in trained.network.portable_weights())


def _exported_earlier(folder: Folder) -> set[str]:
    """The files that may be replaced. An export that has no decoding came without a preprocess.py."""
    if (earlier := (read_json(folder, CONFIG) or {}).get("bootvit")) is None:
        return set()
    return {CONFIG, EXPORTED, ONNX, PREPROCESS} if "decoding" in earlier else {CONFIG, EXPORTED, ONNX}


def export(run: str | Path, *, out: str | Path, onnx: bool = False, model: nn.Module | None = None) -> list[str]:
    """Writes a folder that `timm.create_model("local-dir:...")` loads, and ONNX if asked. Returns the files.

    Its `preprocess.py` turns an image file into the input that the run saw.
    """
    trained, folder = load_run(run, model), Folder.at(out)
    trained.check_classifies()
    architecture = trained.network.timm_config()
    if not (architecture or onnx):
        raise InputError(f"{run}: timm cannot build this network from a configuration. Export it with --onnx.")
    if onnx and not find_spec("onnxscript"):
        raise InputError("--onnx needs two more packages. Run: pip install onnx onnxscript")
    if folder.on_disk and Path(folder.locate()[1]).is_file():
        raise InputError(f"--out: {folder} is a file. Name a folder.")
    taken = {CONFIG, EXPORTED, ONNX, PREPROCESS} & set(folder.names())
    if foreign := taken - _exported_earlier(folder):
        raise InputError(f"--out: {folder} holds a {min(foreign)} that is not bootvit's. Name another folder.")

    files = {CONFIG: json.dumps((architecture or {}) | _config(trained), indent=1).encode()}
    files[PREPROCESS] = inspect.getsource(decoding).encode()
    if architecture:
        files[EXPORTED] = as_bytes(trained.network.portable_weights(), {"format": "pt"})
    if onnx:
        files[ONNX] = _onnx(trained)
    for name in taken - files.keys():  # an earlier export's model would not match this configuration
        folder.delete(name)
    for name, content in files.items():
        folder.write(name, content)
    # A run that builds on this export checks its held-out images against these.
    write_tensors(folder, EXPORTED_HISTORY, {TRAINED_ON: torch.from_numpy(trained.trained_on)}, {})
    return [f"{folder}/{name}" for name in (*files, EXPORTED_HISTORY)]
