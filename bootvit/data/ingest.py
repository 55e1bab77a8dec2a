"""Reads every listed image once, and names all that is wrong in one message."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from bootvit.data.base import SPLITS, some_of
from bootvit.data.decoding import Unreadable, decode, each, open_image
from bootvit.data.images import digest
from bootvit.data.listing import Listing
from bootvit.errors import InputError

MAX_PROBLEMS_SHOWN = 1000
log = logging.getLogger("bootvit")


@dataclass(frozen=True)
class Request:
    side: int  # for training, the most that is needed: smaller images stay at their own size
    memory: int  # bytes of pixels beyond which the images stream
    classes: tuple[str, ...] | None = None  # a trained run's, when the images are only to be scored


def refuse(place: object, problems: Sequence[str]) -> None:
    if problems:
        rest = len(problems) - MAX_PROBLEMS_SHOWN
        lines = [*problems[:MAX_PROBLEMS_SHOWN], *[f"And {rest:,} more."] * (rest > 0)]
        raise InputError("\n  ".join([f"{place} cannot be used as it is:", *lines]))


def unreadable(name: str, error: Unreadable) -> str:
    return f"{name}: {error}. Replace it or remove it."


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


def ingest(
    place: str, listing: Listing, read: Callable[[int], bytes], request: Request, pixels: BinaryIO
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns what is known of the source and of each image. Pixels are written out if they fit in memory."""
    count, problems = len(listing.names), list(listing.problems)
    classes = _classes(listing, request, problems)
    if count > 1000:
        log.info(f"Reading {count:,} images, which is needed only once.")

    def survey(position: int) -> tuple[int, bytes]:
        content = read(position)
        return min(open_image(content).size), hashlib.sha256(content).digest()

    # Bytes are hashed and not pixels, which differ between JPEG decoders.
    fingerprint, largest, sound = hashlib.sha256(), 1, []
    for position, found in enumerate(each(survey, range(count))):
        if isinstance(found, Unreadable):
            problems.append(unreadable(listing.names[position], found))
        else:
            largest = max(largest, found[0] * (listing.splits[position] == "train"))
            fingerprint.update(f"{listing.splits[position]}\0{listing.labels[position]}\0".encode() + found[1])
            sound.append(position)

    side = request.side if request.classes else min(request.side, largest)
    streams, digests = 3 * count * side**2 > request.memory, np.zeros(count, np.int64)
    for position, image in zip(sound, each(lambda at: decode(read(at), side), sound), strict=True):
        if isinstance(image, Unreadable):
            problems.append(unreadable(listing.names[position], image))
        else:
            digests[position] = digest(image)
            if not streams:
                pixels.write(image.tobytes())
    refuse(place, problems)

    numbers = {name: number for number, name in enumerate(classes)}
    facts = {"side": side, "streams": streams, "classes": classes, "names": listing.names, "notes": listing.notes}
    return facts | {"fingerprint": fingerprint.hexdigest()}, {
        "labels": np.array([numbers[label] for label in listing.labels], np.int64),
        "splits": np.array([*map(SPLITS.index, listing.splits)], np.int8),
        "digests": digests,
    }
