"""What the name of a column says about it."""

from collections.abc import Iterable

from bootvit.data.layouts.words import GROUP_WORDS, words_of

_USUAL = {
    "image": "image img path filepath imagepath imgpath file filename imagename imagefile imagefilename fname",
    "id": "imageid imgid id idcode name",
    "label": "label labels finelabel class classname category target",
    # As the best-known data sets call theirs. These count only where none of the above is there.
    "subject label": "labelname categoryname classlabel classid labelid categoryid classindex cls y groundtruth "
    "dx diagnosis species breed digit grade level emotion disease",
    "split": "split set subset partition datasplit splitname",
}
_NAMES = {role: frozenset(names.split()) for role, names in _USUAL.items()}
_ID_WORDS = {"id", "ids", "uid", "uuid", "no", "nr", "num", "number", "key", "code", "name"}
# These name a group only with an id: alone, a `scene` or a `person` is as often a class.
_MAYBE_GROUP_WORDS = {"group", "scene", "series", "sequence", "seq", "clip", "person", "identity", "individual", "exam"}
# Facts about a file, or about who made it and when.
_NO_LABEL = """
    width height size bytes pixels depth channels resolution aspect format mode ext extension hash md5 sha checksum id
    idx index row unnamed uid uuid url link path file filename mask masks bbox box boxes x xmin xmax ymin ymax date
    time timestamp year created modified frame duration fold folds kfold batch weight score confidence probability
    caption text description comment comments note notes title prompt source author owner photographer annotator
    license licence copyright camera device site latitude longitude lat lon age user valid
"""
_NO_LABEL_WORDS = frozenset(_NO_LABEL.split())


def is_usual(role: str, name: str) -> bool:
    return "".join(words_of(name)) in _NAMES[role]


def usual(role: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if is_usual(role, name)]


def _without_id(name: str) -> tuple[str, bool]:
    """`PatientID`, `patientid` and `patient_no` all give `patient`, and that an id followed it."""
    words = words_of(name)
    if len(words) > 1 and words[-1] in _ID_WORDS:
        return "".join(words[:-1]), True
    joined = "".join(words)
    stem = joined.removesuffix("id")
    return (stem, True) if stem != joined and stem in {*GROUP_WORDS, *_MAYBE_GROUP_WORDS} else (joined, False)


def names_group(name: str) -> bool:
    stem, has_id = _without_id(name)
    stem = stem.removesuffix("instance")  # as DICOM has it
    return stem in GROUP_WORDS or (has_id and stem in _MAYBE_GROUP_WORDS)


def may_name_group(name: str) -> bool:
    """Such as `farm_id`, `scene`, `source_video` and `video_path`."""
    words, (stem, has_id) = words_of(name), _without_id(name)
    if not words or is_usual("label", stem) or is_usual("subject label", stem):
        return False
    is_id = (has_id and words[-1] in ("id", "uid", "uuid")) or stem in ("pid", "mrn")
    is_its_file = words[0] in GROUP_WORDS and words[-1] in ("file", "filename", "path")
    return is_id or is_its_file or stem in _MAYBE_GROUP_WORDS or words[-1] in GROUP_WORDS


def names_no_label(name: str) -> bool:
    return names_group(name) or any(word in _NO_LABEL_WORDS for word in words_of(name))
