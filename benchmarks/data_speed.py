"""All that surrounds the training step: listing, decoding, streaming, checkpoints, predicting and start-up.

python benchmarks/data_speed.py [--files 1000000]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import bootvit
from bootvit.data.layouts.folders import list_folder
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.training.checkpoint import save_checkpoint
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup
from train_speed import measured

TINY = [
    "train.preset=paper",
    "model.depth=1",
    "model.width=8",
    "model.heads=1",
    "method.name=scratch",
    "train.report=false",
]


def seconds(name, work, repeats=1, count=None):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    spread = f" ({min(times):.2f} to {max(times):.2f}, n = {repeats})" * (repeats > 1)
    rate = f", {count / statistics.median(times):,.0f} a second" if count else ""
    print(f"| {name} | {statistics.median(times):.2f} s{spread}{rate} |", flush=True)
    return result


def write_photos(folder, count, size, distinct=50):
    """Smooth JPEGs, which decode like photographs. Beyond the distinct ones they are hard links."""
    random = np.random.default_rng(0)
    for number in range(count):
        (path := folder / str(number % 10) / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        if number < distinct:
            coarse = random.integers(256, size=(size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
            Image.fromarray(coarse).resize(size).save(path, quality=90)
        else:
            path.hardlink_to(folder / str(number % 10) / f"{number % distinct}.jpg")
    return folder


def main(root, files):
    os.environ["XDG_CACHE_HOME"] = str(root / "cache")
    seconds("bootvit --help", lambda: measured("-m", "bootvit", "--help"), 5)
    many = write_photos(root / "many", files, (8, 8), 1000)
    seconds(f"listing {files:,} files", lambda: list_folder(many), 2)
    for count, size in ((10_000, (32, 32)), (2000, (500, 375)), (50, (4000, 3000))):
        settings = ImageSettings(source=str(write_photos(root / str(size[0]), count, size)))
        seconds(f"first read of {count:,} JPEGs of {size[0]}×{size[1]}", lambda s=settings: load_source(s), 1, count)
        seconds("the same, from the cache", lambda s=settings: load_source(s), 3)

    for count in (1000, 10_000):
        source = f"data.source={write_photos(root / f'stream{count}', count, (256, 256))}"
        words = [*TINY, source, "data.memory_gib=0", "data.image_size=224", "model.patch=32", "train.epochs=1"]
        command = ["-m", "bootvit", "train", *words, "--out", root / f"streamed{count}"]
        _, memory = seconds(f"bootvit train, streaming {count:,} images once", lambda c=command: measured(*c))
        print(f"| its peak memory | {memory:.2f} GiB |")

    few, paper = write_photos(root / "few", 20, (64, 64)), {"model.name": "vit_s", "train.batch_size": 2}
    recipe = load_recipe(paper, {"data.source": few})
    learner = Learner(recipe, load_source(recipe.data), ProcessGroup())
    learner.step(next(learner.task.shards(0, 0)), 0)
    seconds("a checkpoint of joint ViT-S", lambda: save_checkpoint(Folder.at(root), learner, {}), 3)
    for name, model, count in (
        ("vit_s", {"model.name": "vit_s"}, 200),
        ("vit_xs at 64 px", {"model.name": "vit_xs", "data.image_size": 64}, 2000),
    ):
        run, photos = root / name, write_photos(root / f"new{count}", count, (500, 375))
        bootvit.train(model, {"data.source": few, "train.steps": 1, "train.report": False}, out=run)
        label = f"bootvit.predict, {name}, {count:,} JPEGs of 500×375"
        seconds(label, lambda r=run, p=photos: bootvit.predict(r, p), 2, count)
    seconds("bootvit predict, one image", lambda: measured("-m", "bootvit", "predict", run, few / "0/0.jpg"), 3)
    seconds("bootvit evaluate, ten images", lambda: measured("-m", "bootvit", "evaluate", run), 3)
    seconds("bootvit export", lambda: measured("-m", "bootvit", "export", run, "--out", root / "vit"), 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args().files)
