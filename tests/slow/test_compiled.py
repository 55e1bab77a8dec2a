"""What goes through PyTorch's compiler: ONNX export, and `train.compile`."""

import onnxruntime
import pandas as pd
import pytest
import torch

import bootvit
from bootvit.training.loading import load_run
from helpers import TINY, outcome, require


@pytest.mark.parametrize("model", ["vit_s", "vitx_ti", "mlit_xxs"])
def test_onnx_gives_the_same_logits_for_any_batch(tmp_path, model):
    bootvit.train(TINY, {"model.name": model}, out=tmp_path / "run")
    if model != "vit_s":
        with pytest.raises(bootvit.InputError, match="Export it with --onnx"):
            bootvit.export(tmp_path / "run", out=tmp_path / "out")
    bootvit.export(tmp_path / "run", out=tmp_path / "out", onnx=True)
    session, network = onnxruntime.InferenceSession(tmp_path / "out/model.onnx"), load_run(tmp_path / "run").network
    for images in (torch.randn(1, 3, 8, 8), torch.randn(5, 3, 8, 8)):
        (logits,) = session.run(["logits"], {"images": images.numpy()})
        torch.testing.assert_close(torch.from_numpy(logits), network(images).logits, atol=1e-4, rtol=1e-4)


def test_a_compiled_run_has_the_eager_losses(tmp_path):
    require("g++")
    recipe = TINY | {"method.name": "shared", "model.depth": 1, "model.dropout": 0, "train.batch_size": 26}
    for compiled in (False, True):
        bootvit.train(recipe, {"train.compile": compiled}, out=tmp_path / str(compiled))
    pd.testing.assert_frame_equal(*(outcome(tmp_path / n).filter(like="loss") for n in ("True", "False")), rtol=1e-3)
