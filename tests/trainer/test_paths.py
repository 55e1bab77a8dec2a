"""Every way of training learns, resumes exactly, and runs on two workers."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch

import bootvit
from helpers import TINY, free_port, outcome, shades, trials, weights

MLIT = "model.name=mlit_xxs model.hidden_first=16 model.hidden_last=8"
MAE = f"{MLIT} method.name=mae method.decoder_depth=1 method.decoder_width=12 method.decoder_hidden=8"
PATHS = {
    **{name: f"method.name={name}" for name in ("scratch", "agent", "joint", "shared")},
    "sgd": "method.name=scratch optim.name=sgd optim.lr=0.1 optim.clip=1",
    "augmented": "data.augment=deit data.zoom=0.8 data.repeats=2 data.magnitude=3",
    "sam": "method.name=shared optim.sam=0.05 optim.ema=0.9 optim.decay_all=false",
    "sparse": "method.name=scratch model.attention=entmax",
    "vitx": "model.name=vitx_ti",
    "hard": "model.name=deit_ti_distilled method.name=distil method.teacher={teacher}",
    "soft": "method.name=distil method.targets=soft method.teacher={teacher}",
    "timm": "model.name=timm/test_resnet method.name=scratch",
    "muon": "method.name=shared optim.name=muon optim.schedule=linear model.local_start=true model.pool=mean",
    "cheap": "method.agent=cheap method.guide_width=4 method.guide={teacher} method.beta=1",
    "guided": "method.name=guided method.guide={teacher} method.alpha=1 method.beta=1",
    "fast": "train.preset=fast method.guide_width=4",
    # These draw noise on each worker, so two workers only resemble one.
    "depth": "model.name=deit_ti method.name=scratch model.drop_path=0.1",
    "mlit": MLIT,
    "mae": MAE,
    "mmlit": MLIT + " method.name=scratch model.init={pretrained} optim.layer_decay=0.9",
}
NOISY = ("depth", "mlit", "mae", "mmlit")
LEARN = TINY | {"model.patch": 4, "model.dropout": 0, "data.fraction": 1, "optim.lr": 1e-2, "train.validations": 1}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    earlier = {name: tmp_path_factory.mktemp(name) for name in ("teacher", "pretrained")}
    bootvit.train(LEARN, ["method.name=agent", "train.steps=100"], out=earlier["teacher"])
    bootvit.train(LEARN, MAE.split(), out=earlier["pretrained"])
    return {name: ["model.patch=4", *words.format(**earlier).split()] for name, words in PATHS.items()}


@pytest.mark.parametrize("path", PATHS)
def test_it_learns(tmp_path, paths, path):
    steps = 300 if path in ("augmented", "vitx") else 150
    record = bootvit.train(LEARN | {"train.steps": steps}, paths[path], out=tmp_path)
    if path == "mae":
        assert record.history[-1]["loss.hidden"] < 0.6 and not record.scores  # the mean pixel scores 1
    else:
        assert min(record.scores.values()) > 30  # chance is 10


@pytest.mark.parametrize("path", [*PATHS, "bf16"])
def test_a_resumed_run_is_bit_identical(tmp_path, paths, path):
    recipe = TINY | {"data.crop": 0.125, "data.flip": True, "train.checkpoint_seconds": 0}
    overrides = paths.get(path, "train.precision=bf16")
    bootvit.train(recipe, overrides, out=tmp_path / "whole")

    def crash(record):
        if record.step == 8 and record.arm != "guide":
            raise MemoryError("injected")

    with pytest.raises(MemoryError):
        bootvit.train(recipe, overrides, out=tmp_path / "broken", progress=crash)
    assert trials(tmp_path / "broken")[["status", "error"]].to_numpy().tolist() == [["failed", "MemoryError: injected"]]
    steps = []
    bootvit.train(recipe, overrides, out=tmp_path / "broken", progress=lambda record: steps.append(record.step))
    assert steps[0] == 8
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    pd.testing.assert_frame_equal(outcome(tmp_path / "broken"), outcome(tmp_path / "whole"), check_exact=True)


@pytest.mark.parametrize("path", [path for path in PATHS if path not in ("joint", "sgd", "depth")])
def test_it_steps_in_bf16(tmp_path, paths, path):
    recipe = TINY | {"train.steps": 2, "model.dropout": 0}
    both = [bootvit.train(recipe, [*paths[path], f"train.precision={p}"], out=tmp_path) for p in ("fp32", "bf16")]
    exact, rounded = (sum(v for key, v in run.history[0].items() if key.startswith("loss.")) for run in both)
    assert rounded == pytest.approx(exact, rel=0.1)


def torchrun(*words):
    where = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    subprocess.run([sys.executable, "-m", "torch.distributed.run", *where, *map(str, words)], check=True, timeout=400)


def stored_weights(out, matrices_only):
    stored = safetensors.torch.load(weights(out))
    return {name: weight for name, weight in stored.items() if weight.ndim >= 2 or not matrices_only}


def test_two_workers_match_one(tmp_path, paths):
    # Under SGD. Where a gradient is zero but for rounding, as before a BatchNorm, Adam makes a whole step of it.
    recipe = TINY | {"model.dropout": 0, "train.batch_size": 45, "train.steps": 3, "optim.name": "sgd"}
    recipe |= {"optim.lr": 0.02, "optim.clip": 5}
    paths = paths | {"pieces": ["method.name=scratch", "train.accumulate=2"]}
    paths["muon"] = [*paths["muon"], "method.beta=0"]  # it leaves the biases to Adam, and the features would show them
    torchrun(Path(__file__).with_name("two_workers.py"), tmp_path, json.dumps([recipe, paths]))
    for name, words in paths.items():
        both = tmp_path / name, tmp_path / "one" / name
        bootvit.train(recipe, words, out=both[1])
        assert trials(both[0])[["world_size", "status"]].to_numpy().tolist() == [[2, "completed"]]
        two, one = (outcome(out).filter(like="loss.").sum(axis=1).item() for out in both)
        assert two == pytest.approx(one, rel=0.1 if name in NOISY else 2e-3), name
        if name not in NOISY:
            two, one = (stored_weights(out, matrices_only=name == "muon") for out in both)
            torch.testing.assert_close(two, one, rtol=0, atol=1e-3 if name == "muon" else 1e-5, msg=name)


def test_the_command_under_torchrun_counts_each_image_once(tmp_path):
    # 13 images make uneven shards, and one test image leaves a worker with none.
    data = {"data.source": shades(tmp_path / "data", 15, 1), "data.image_size": 8, "data.fraction": 1}
    recipe = TINY | data | {"method.name": "shared", "model.dropout": 0, "train.batch_size": 7}
    bootvit.train(recipe, out=tmp_path / "one")
    torchrun("-m", "bootvit", "train", *(f"{k}={v}" for k, v in recipe.items()), "--out", tmp_path / "two")
    pd.testing.assert_frame_equal(outcome(tmp_path / "two"), outcome(tmp_path / "one"), rtol=2e-3)
