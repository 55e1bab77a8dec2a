"""How often the search for near-copies merges distinct images, what it finds, and how its cost grows.

python benchmarks/near_copies.py [--most 1000000] [--sheets FOLDER] SOURCE ...

A source is anything that `data.source` takes. The first also gives the altered copies. `--sheets` writes 60 merged
pairs of each source as a picture, since only looking tells a true near-copy from a false merge.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from bootvit.data.groups import THUMBNAIL, class_variances, near_copies
from bootvit.data.pixels.decoding import square
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source

COPIES = 1000


def thumbnails_of(images):
    return np.stack([np.asarray(square(image, THUMBNAIL, whole=True)) for image in images])


def search(thumbnails, labels):
    return near_copies(thumbnails, class_variances(thumbnails, labels)[labels])


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def shifted(share):
    def shift(image):
        room = image.width * share
        return image.resize(image.size, Image.Resampling.BICUBIC, (room, 0, image.width, image.height))

    return shift


CHANGES = {
    "saved as JPEG at quality 60": as_jpeg,
    "at half the size": lambda image: image.reduce(2),
    "10 % brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    **{f"{share:.0%} cut off one side": shifted(share) for share in (0.02, 0.04, 0.08)},
}


def write_sheet(images, groups, path):
    merged = np.random.default_rng(0).permutation(np.flatnonzero(groups != np.arange(len(groups))))[:60]
    sheet = Image.new("RGB", (10 * 140, 6 * 70), "white")
    for place, position in enumerate(merged):
        for offset, shown in ((0, position), (65, groups[position])):
            sheet.paste(images[shown].resize((64, 64)), (place % 10 * 140 + offset, place // 10 * 70))
    sheet.save(path)


def main(sources, most, sheets):
    for number, name in enumerate(sources):
        source = load_source(ImageSettings(source=name, image_size=32))
        train = source.splits["train"]
        images, labels = [Image.fromarray(pixels) for pixels in source.pixels[train]], source.labels[train]
        thumbnails = thumbnails_of(images)
        groups = search(thumbnails, labels)
        sizes = np.bincount(groups)
        merged, across = np.count_nonzero(sizes[groups] > 1), np.count_nonzero(labels[groups] != labels)
        print(f"{name}: {merged} of {len(train)} merged, {across} across classes, largest group {sizes.max()}")
        if sheets:
            write_sheet(images, groups, sheets / f"{number}.png")
        for change, alter in CHANGES.items() if number == 0 else ():
            copies = thumbnails_of(map(alter, images[:COPIES]))
            groups = search(np.concatenate([thumbnails, copies]), np.append(labels, labels[:COPIES]))
            print(f"  {change}: {np.count_nonzero(groups[-COPIES:] == groups[:COPIES])} of {COPIES} copies found")

    random = np.random.default_rng(0)
    for count in (most // 100, most // 10, most):
        # Pairs of random scenes, which differ by a little noise.
        thumbnails = random.integers(240, size=(count // 2, THUMBNAIL, THUMBNAIL, 3), dtype=np.uint8).repeat(2, 0)
        thumbnails[::2] += random.integers(16, size=thumbnails[::2].shape, dtype=np.uint8)
        start = time.process_time()
        groups = search(thumbnails, np.arange(count) // 2 % 10)
        found = np.mean(groups[::2] == groups[1::2])
        print(f"{count:,} images: {time.process_time() - start:.1f} CPU-seconds, {found:.2%} of the pairs found")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--most", type=int, default=1_000_000)
    parser.add_argument("--sheets", type=Path)
    main(**vars(parser.parse_args()))
