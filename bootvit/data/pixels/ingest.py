"""Reads every listed image once, and names all that is wrong in one message."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from bootvit.data.base import SPLITS, some_of
from bootvit.data.groups import THUMBNAIL, find_groups
from bootvit.data.images import digest
from bootvit.data.layouts.listing import Listing
from bootvit.data.pixels.decoding import FULL_RANGE, Decoding, Unreadable, picture, square
from bootvit.data.pixels.files import Content, decode, each, opened
from bootvit.data.pixels.survey import Survey, choose_background, choose_levels, decoding_notes, effects, survey
from bootvit.errors import InputError

MAX_PROBLEMS_SHOWN = 1000
# Classes and training images of CIFAR-10, CIFAR-100, the MNISTs, SVHN, Flowers-102, Tiny-ImageNet and ImageNet.
_BENCHMARKS = {(10, 50_000), (100, 50_000), (10, 60_000), (10, 73_257), (102, 1020), (200, 100_000), (1000, 1_281_167)}
log = logging.getLogger("bootvit")


@dataclass(frozen=True)
class Request:
    side: int  # for training, the most that is needed: smaller images stay at their own size
    memory: int  # bytes of pixels beyond which the images stream
    decoding: Decoding
    learns_background: bool  # from the training images, in place of the decoding's
    learns_levels: bool
    near_copies: bool
    classes: tuple[str, ...] | None = None  # a trained run's, when the images are only to be scored


def refuse(place: object, problems: Sequence[str]) -> None:
    if problems:
        lines = [f"{place} cannot be used as it is:", *problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > MAX_PROBLEMS_SHOWN:
            lines.append(f"And {len(problems) - MAX_PROBLEMS_SHOWN:,} more.")
        raise InputError("\n  ".join(lines))


def unreadable(errors: Sequence[tuple[str, Unreadable]]) -> list[str]:
    """A line for each file that has to be mended, and one for all those that a key would settle."""
    lines, by_fix = [], dict[str, list[tuple[str, Unreadable]]]()
    for name, error in errors:
        by_fix.setdefault(error.args[1], []).append((name, error))
    for fix, found in by_fix.items():
        if "data." in fix and len(found) > 1:
            lines.append(found[0][1].about(f"{found[0][0]}, like {len(found) - 1:,} more"))
        else:
            lines += [error.about(name) for name, error in found]
    return lines


def _classes(listing: Listing, request: Request, problems: list[str]) -> list[str]:
    """Labels go by name, since splits may number their classes differently."""
    trained = {label for label, split in zip(listing.labels, listing.splits, strict=True) if split == "train"}
    classes = list(request.classes or sorted(trained, key=lambda name: name.zfill(20) if name.isdigit() else name))
    if request.classes is None and len(classes) < 2:
        if not problems:
            problems.append(f"Training needs two classes, and its images have {some_of(classes) or 'none'}. Add more.")
        return classes
    # Single letters aside, two spellings of one word are a slip far more often than two classes.
    spellings = Counter(name.casefold() for name in classes if len(name) > 1)
    if twins := [name for name in classes if spellings[name.casefold()] > 1]:
        problems.append(f"The classes {some_of(twins, 10)} differ only in letter case. Merge or rename them.")
    known, unknown = set(classes), dict[tuple[str, str], str]()
    for name, label, split in zip(listing.names, listing.labels, listing.splits, strict=True):
        if label not in known:
            unknown.setdefault((label, split), name)
    problems += [
        f"{name}: its class {label} is unknown to training, which has {some_of(classes, 10)}. Rename or remove it."
        for (label, _), name in unknown.items()
    ]
    return classes


def _decoding(request: Request, training: Sequence[Survey]) -> Decoding:
    chosen: dict[str, Any] = {}
    if request.learns_background:
        chosen["background"] = choose_background(training)
    if request.learns_levels:
        chosen |= {kind: choose_levels(training, kind) for kind in FULL_RANGE}
    return request.decoding._replace(**chosen)


def _pixels_and_thumbnail(content: Content, side: int, decoding: Decoding) -> tuple[np.ndarray, np.ndarray]:
    """The thumbnail is the same at any side and fit, so that those never move a split."""
    with opened(content, side) as (image, file):
        is_jpeg, full = image.format in ("JPEG", "MPO"), picture(image, file, side, decoding)
        pixels = np.asarray(square(full, side, decoding.whole))
        if not is_jpeg:  # which alone decodes at a size that depends on the side
            return pixels, np.asarray(square(full, THUMBNAIL, whole=True))
    return pixels, decode(content, THUMBNAIL, decoding._replace(whole=True))


def _fingerprint(listing: Listing, surveys: Sequence[Survey], decoding: Decoding) -> str:
    fingerprint = hashlib.sha256()
    for split, label, found in zip(listing.splits, listing.labels, surveys, strict=True):
        fingerprint.update(f"{split}\0{label}\0".encode() + found.digest)
    # Only what changes these images' pixels, so that no other run is renamed.
    if changes := effects(decoding, surveys):
        fingerprint.update(repr(changes).encode())
    return fingerprint.hexdigest()


def ingest(
    place: str, listing: Listing, read: Callable[[int], Content], request: Request, pixels: BinaryIO
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns what is known of the source and of each image. Pixels are written out if they fit in memory."""
    names, count, problems = listing.names, len(listing.names), list(listing.problems)
    classes = _classes(listing, request, problems)
    if count > 1000:
        log.info(f"Reading {count:,} images, which is needed only once.")

    surveyed = list(each(lambda at: survey(read(at), request.decoding.stack), range(count), names))
    errors = [(name, found) for name, found in zip(names, surveyed, strict=True) if isinstance(found, Unreadable)]
    sound = {at: found for at, found in enumerate(surveyed) if isinstance(found, Survey)}
    training = [found for at, found in sound.items() if listing.splits[at] == "train"]
    decoding = _decoding(request, training)
    largest = max((max(found.size) if decoding.whole else min(found.size) for found in training), default=1)
    side = request.side if request.classes else min(request.side, largest)

    published = listing.published or (len(classes), len(training)) in _BENCHMARKS
    compares = request.near_copies and not published
    thumbnails = np.zeros((count, THUMBNAIL, THUMBNAIL, 3), np.uint8) if compares else None

    def decoded(position: int) -> np.ndarray:
        if thumbnails is None:
            return decode(read(position), side, decoding)
        image, thumbnails[position] = _pixels_and_thumbnail(read(position), side, decoding)
        return image

    streams, digests = 3 * count * side**2 > request.memory, np.zeros(count, np.int64)
    for position, image in zip(sound, each(decoded, list(sound), names), strict=True):
        if isinstance(image, Unreadable):
            errors.append((names[position], image))
        else:
            digests[position] = digest(image)
            if not streams:
                pixels.write(image.tobytes())
    refuse(place, problems + unreadable(errors))

    numbers, surveys = {name: number for number, name in enumerate(classes)}, list(sound.values())
    labels = np.array([numbers[label] for label in listing.labels], np.int64)
    groups, group_notes = find_groups(listing, labels, classes, digests, thumbnails)
    facts = {"side": side, "streams": streams, "classes": classes, "names": names, "decoding": decoding._asdict()}
    facts["notes"] = [*dict.fromkeys(listing.notes), *decoding_notes(decoding, surveys, names), *group_notes]
    facts["fingerprint"] = _fingerprint(listing, surveys, decoding)
    return facts, {
        "labels": labels,
        "splits": np.array([*map(SPLITS.index, listing.splits)], np.int8),
        "digests": digests,
        "file_digests": np.frombuffer(b"".join(found.digest[:8] for found in surveys), "<i8"),
        "groups": groups,
    }
