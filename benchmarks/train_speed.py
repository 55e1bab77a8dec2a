"""Training speed and peak memory beside three baselines, on this machine's CPU or GPU.

    python benchmarks/train_speed.py [--yardstick FILE] [--only joint small]

Each figure comes from a process of its own. bootvit is timed through `bootvit train`, with loading and augmentation;
the baselines step on a batch that is already on the device. FILE is a script that stands in for the authors' code: it
takes --method, --precision, --warmup and --steps, and prints JSON with `images_per_second`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import plain
from bootvit.recipe.resolve import load_recipe
from bootvit.schema import TrainSettings
from bootvit.training.hardware import choose_device, choose_precision, environment
from bootvit.training.weights import build_method

DEVICE = choose_device(TrainSettings())
PRECISION = choose_precision(TrainSettings(), DEVICE)
PAPER = "model.name=vit_s data.flip=true"
SMALL = {  # the recipe, and its steps an epoch
    "CIFAR, small": (f"{PAPER} data.image_size=32 model.depth=3 model.width=48 model.heads=3 model.dropout=0", 20),
    "digits": (
        f"{PAPER} data.image_size=8 data.crop=0 data.flip=false model.depth=2 model.width=32 model.heads=2 "
        "model.dropout=0 train.batch_size=32",
        100,
    ),
}
# Rounds, after one that warms up. A round is an epoch for bootvit.
ROUNDS, PAPER_STEPS = 3, 1 if DEVICE.type == "cpu" else 50


def measured(*command):
    """The command's output, and its peak memory on the host in GiB."""
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return output, usage.ru_maxrss / 2**20


def ours(words, steps):
    """Images a second in each round, FLOPs an image, and memory."""
    recipe, random = load_recipe({"data.source": "cifar10"}, words.split()), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        side = min(32, recipe.data.image_size)
        for number in range(steps * recipe.train.batch_size):
            (path := Path(folder, "images", str(number % 10), f"{number}.png")).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)).save(path)
        rest = [
            f"data.source={folder}/images",
            "train.preset=paper",
            "data.val_fraction=0",
            f"train.epochs={ROUNDS + 1}",
            "train.report=false",
        ]
        _, memory = measured("-m", "bootvit", "train", *words.split(), *rest, "--out", f"{folder}/out")
        epochs = pd.read_parquet(f"{folder}/out/epochs.parquet")
    speeds = (epochs["train_images"] / epochs["train_seconds"]).tolist()[1:]
    return speeds, epochs["train_flops"][0] / epochs["train_images"][0], memory


def timed(step, steps):
    seconds = []
    for _ in range(ROUNDS + 1):
        start = time.perf_counter()
        for _ in range(steps):
            loss = step()
        loss.item()
        seconds.append((time.perf_counter() - start) / steps)
    return seconds[1:]


def baseline(kind, words, steps):
    """Runs in a process of its own, whose allocator bootvit has not touched."""
    recipe = load_recipe({"data.source": "cifar10"}, words.split())
    size, model = recipe.data.image_size, recipe.model
    images = torch.randn(recipe.train.batch_size, 3, size, size, device=DEVICE)
    labels = torch.randint(10, images.shape[:1], device=DEVICE)
    if kind == "plain":
        weights = dict(build_method(recipe, {"classes": range(10)}).to(DEVICE).named_parameters())

        def objective():
            return plain.objective(weights, recipe, images, labels)
    else:
        from timm.models import VisionTransformer

        shape = {"embed_dim": model.width, "depth": model.depth, "num_heads": model.heads}
        vit = VisionTransformer(size, model.patch, num_classes=10, **shape, proj_drop_rate=0.1, attn_drop_rate=0.1)
        weights = dict(vit.to(DEVICE).named_parameters())
        network = torch.compile(vit) if kind == "timm, compiled" else vit

        def objective():
            return torch.nn.functional.cross_entropy(network(images), labels)

    optimiser = torch.optim.AdamW(weights.values())

    def step():
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=PRECISION == "bf16" and kind != "plain"):
            loss = objective()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    print(json.dumps([len(images) / seconds for seconds in timed(step, int(steps))]))


def peak_flops():
    """Of matrix products of the MLP's shape, at the precision that bootvit picks."""
    kind = torch.bfloat16 if PRECISION == "bf16" else torch.float32
    x, w = torch.randn(64 * 197, 288, device=DEVICE, dtype=kind), torch.randn(288, 1152, device=DEVICE, dtype=kind)
    product = x @ w
    return 2 * x.numel() * w.shape[1] / min(timed(lambda: torch.mm(x, w, out=product)[0, 0], 20))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--yardstick", metavar="FILE")
    parser.add_argument("--only", nargs="+", default=["joint", "shared", "scratch", "small"])
    arguments, peak = parser.parse_args(), peak_flops()
    print(f"{environment(DEVICE)}, {torch.get_num_threads()} threads, {PRECISION}, {peak / 1e9:.0f} GFLOP/s at best\n")
    print("| recipe | code | images/s (range) | GiB | bootvit is faster by | share of the limit |\n|" + " --- |" * 6)

    def row(name, code, speeds, memory, ratio="", share=""):
        spread = f" ({min(speeds):.2f} to {max(speeds):.2f})" * (len(speeds) > 1)
        print(
            f"| {name} | {code} | {statistics.median(speeds):.2f}{spread} | {memory:.1f} | {ratio} | {share} |",
            flush=True,
        )

    cases = {name: (f"{PAPER} method.name={name}", PAPER_STEPS) for name in arguments.only if name != "small"}
    for name, (words, steps) in (cases | (SMALL if "small" in arguments.only else {})).items():
        speeds, flops, memory = ours(words, steps)
        speed, rivals = statistics.median(speeds), {}
        row(name, "bootvit", speeds, memory, share=f"{speed * flops / peak:.0%} of {peak / flops:.1f}")
        if name in ("joint", "shared"):
            # Emulated bf16 is many times slower than fp32, so beating it would say nothing.
            for precision in {"fp32": 0, PRECISION: 0} if arguments.yardstick else ():
                options = ["--method", name, "--precision", precision, "--warmup", 1, "--steps", ROUNDS * steps]
                rivals[f"yardstick, {precision}"] = [arguments.yardstick, *options]
        else:
            kinds = ["timm", "timm, compiled"] if name == "scratch" else ["plain"]
            rivals = {kind: [__file__, "baseline", kind, words, steps] for kind in kinds}
        for code, command in rivals.items():
            output, memory = measured(*command)
            theirs = json.loads(output)
            theirs = [theirs["images_per_second"]] if isinstance(theirs, dict) else theirs
            row(name, code, theirs, memory, f"{speed / statistics.median(theirs):.2f}×")


if __name__ == "__main__":
    baseline(*sys.argv[2:]) if sys.argv[1:2] == ["baseline"] else main()
