"""What the words in the name of a folder, a file or a column stand for."""

import re
from functools import lru_cache

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SPLIT_WORD = re.compile(f"({'|'.join(SPLIT_NAMES)})(?:set|data|images?|imgs?|labels?)?")
# Words for a place that holds images, which no class is called.
PLACE_WORDS = {"image", "images", "img", "imgs", "pictures", "photos", "data", "dataset", "files", "jpg", "jpeg", "png"}
# What several images are of, so that they must not be parted.
GROUP_WORDS = ("patient", "lesion", "subject", "participant", "video", "slide", "specimen", "case", "study", "session")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`trainLabels`, `train_labels` and `Train Labels` have the same two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """The one split that a name such as `seg_train`, `val2017` or `TestSet` speaks of."""
    splits = {SPLIT_NAMES[found[1]] for word in words_of(name) if (found := _SPLIT_WORD.fullmatch(word))}
    return splits.pop() if len(splits) == 1 else None
