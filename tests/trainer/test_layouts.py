"""Data sets as they are published give the clean result, or a message with the key to set."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from bootvit import InputError
from helpers import encoded, load, noise, write_images

# Images 1 to 6 are for training and 7 and 8 for the test. The even ones are cats.
IMAGES = {n: (["cat", "dog"][n % 2], "train" if n < 7 else "test") for n in range(1, 9)}
TRAINING = {n: facts for n, facts in IMAGES.items() if facts[1] == "train"}
WITH_VAL = {n: (label, split.replace("test", "val")) for n, (label, split) in IMAGES.items()}


def fill(pattern, images):
    """A line for each image."""
    flags = {n: {"cat": 1 - n % 2, "dog": n % 2, "held": n > 6, "pair": (n - 1) // 2} for n in images}
    return {n: pattern.format(n=n, label=label, split=split, **flags[n]) for n, (label, split) in images.items()}


def files(pattern, images=IMAGES):
    return {path: noise(n) for n, path in fill(pattern, images).items()}


def table(name, header, row, images=IMAGES):
    return {name: "\n".join([*filter(None, [header]), *fill(row, images).values()]).encode()}


def found(source):
    """Each image's class and split, by its pixels and not by its name."""
    numbers = {noise(n).tobytes(): n for n in range(20)}
    pairs = [(at, split) for split, positions in source.splits.items() for at in positions]
    result = {numbers[source.pixels[at].tobytes()]: (source.classes[source.labels[at]], split) for at, split in pairs}
    assert len(result) == len(pairs)
    return result


TEST = {n: IMAGES[n] for n in (7, 8)}
OTHERS = {f"{n}.png": noise(10 + n) for n in (1, 2)}  # named like training images
JSON = '{{"file_name": "{n}.png", "label": "{label}"}}'


def others(folder):
    return {f"{folder}/{name}": pixels for name, pixels in OTHERS.items()}


LAYOUTS = {
    "doubled, with prefixes": (files("seg_{split}/seg_{split}/{label}/{n}.png") | others("seg_pred/seg_pred"), IMAGES),
    "suffixes, wrapped": (files("archive/dataset/{split}ing_set/{label}/{n}.png"), IMAGES),
    "camel case": (files("{split}Data/{label}/{n}.png"), IMAGES),
    "wrapped classes": (files("PetImages/{label}/{n}.png", TRAINING), TRAINING),
    "a copy inside": (files("{split}/{label}/{n}.png") | files("xray/{split}/{label}/{n}.png"), IMAGES),
    "a copy among the classes": (files("{label}/{n}.png", TRAINING) | files("all/{label}/{n}.png", TRAINING), TRAINING),
    "splits inside classes": (files("{label}/{split}/{n}.png"), IMAGES),
    "numbered folders inside classes": (files("{label}/batch{pair}/{n}.png", TRAINING), TRAINING),
    "a test folder beside the classes": (
        files("{label}/{n}.png", TRAINING) | files("test/{label}/{n}.png", TEST),
        IMAGES,
    ),
    **{
        f"unlabelled {folder}": (files("train/{label}/{n}.png", TRAINING) | others(folder), TRAINING)
        for folder in ("test", "test1", "test/unknown", "test/test")
    },
    "Kaggle": (
        files("train_images/{n}.png", TRAINING)
        | others("test_images")
        | table("train.csv", "id_code,diagnosis", "{n},{label}", TRAINING)
        | {"test.csv": b"id_code\n1\n2", "sample_submission.csv": b"id_code,diagnosis\n1,cat\n2,cat"},
        TRAINING,
    ),
    "a table for each split": (
        files("images/{n}.png")
        | table("meta/trainLabels.csv", "image,class", "{n},{label}", TRAINING)
        | table("meta/testLabels.csv", "image,class", "{n},{label}", TEST),
        IMAGES,
    ),
    "a table for the flat split alone": (
        files("train/{label}/{n}.png", TRAINING)
        | files("test/{n}.png", TEST)
        | table("test.csv", "file,label", "{n}.png,{label}", TEST),
        IMAGES,
    ),
    "HAM10000": (
        files("HAM_images_part_{held}/ISIC_{n}.png")
        | table("metadata.csv", "lesion_id,image_id,dx,dx_type,age", "L{pair},ISIC_{n},{label},histo,{n}")
        | {"hmnist_8_8.csv": b"pixel0,pixel1,label\n200,100,0\n101,90,1"},
        {n: (label, "train") for n, (label, _) in IMAGES.items()},
    ),
    "Roboflow": (
        files("{split}/{n}.png")
        | table("train/_classes.csv", "filename, cat, dog", "{n}.png, {cat}, {dog}", TRAINING)
        | table("test/_classes.csv", "filename, cat, dog", "{n}.png, {cat}, {dog}", TEST),
        IMAGES,
    ),
    "Hugging Face": (
        files("{split}/{n}.png")
        | table("train/metadata.jsonl", "", JSON, TRAINING)
        | table("test/metadata.jsonl", "", JSON, TEST),
        IMAGES,
    ),
    "Food-101": (
        files("images/{label}/{n}.png")
        | table("meta/train.txt", "", "{label}/{n}", TRAINING)
        | table("meta/test.txt", "", "{label}/{n}", TEST),
        IMAGES,
    ),
    "fastai": (
        files("{label}/{n}.png") | table("labels.csv", "name,label,is_valid", "{label}/{n}.png,{cat},{held}"),
        WITH_VAL,
    ),
    "a log left in the folder": (
        files("{label}/{pair}.png", TRAINING) | {"log.csv": b"epoch,loss\n0,0.9\n1,0.5\n2,0.4"},
        TRAINING,
    ),
    "a test table with other facts": (
        files("images/{n}.png")
        | table("train.csv", "id,sex,target", "{n},f,{label}", TRAINING)
        | table("test.csv", "id,sex", "{n},m", TEST),
        TRAINING,
    ),
    "predictions left in the folder": (
        files("{split}/{label}/{n}.png") | table("out.csv", "path,label,probability", "{split}/{label}/{n}.png,cat,1"),
        IMAGES,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_folder_is_read_as_it_was_published(tmp_path, name):
    content, expected = LAYOUTS[name]
    assert found(load(write_images(tmp_path, content))) == expected


LISTS = {
    "bare ids": ("d/train/{n}.png", "id,breed", "{n},{label}", TRAINING),
    "bare ids under unusual names": ("d/{n}.png", "photo,animal", "{n},{label}", TRAINING),
    "bare ids and no header": ("d/{n}.png", "", "{n},{label}", TRAINING),
    "ids that lost their zeros": ("d/img/000{n}.png", "image_id,label", "{n}.0,{label}", TRAINING),
    "a folder beside the list's": ("images/{n}.png", "file,label", "{n}.png,{label}", TRAINING),
    "another machine's paths": ("d/{label}/{n}.png", "path,label", r"C:\Users\me\{label}\{n}.png,{label}", TRAINING),
    "names that each class repeats": ("d/img/{label}/{pair}.png", "file,label", "{pair}.png,{label}", TRAINING),
    "spaces": ("d/{n}.png", "", "{n}.png {label}", TRAINING),
    "a name that says nothing": ("d/{n}.png", "path,animal", "{n}.png,{label}", TRAINING),
    "one-hot floats": ("d/{n}.png", "image,cat,dog,UNK", "{n},{cat}.0,{dog}.0,0.0", TRAINING),
    "partition": ("d/{n}.png", "path,label,partition", "{n}.png,{label},{split}", IMAGES),
    "splits under any name": ("d/{n}.png", "path,label,Usage", "{n}.png,{label},{split}ing", IMAGES),
    "is_valid": ("d/{n}.png", "path,animal,is_valid", "{n}.png,{label},{held}", WITH_VAL),
    "is_test": ("d/{n}.png", "path,cat,dog,is_test", "{n}.png,{cat},{dog},{held:d}", IMAGES),
    "splits in the paths": ("d/{split}/{n}.png", "path,label", "{split}/{n}.png,{label}", IMAGES),
    "folds are no splits": ("d/{n}.png", "path,label,fold", "{n}.png,{label},{pair}", TRAINING),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_is_read_as_it_was_published(tmp_path, name):
    path, header, row, expected = LISTS[name]
    rows = {n: IMAGES[n] for n in expected}
    write_images(tmp_path, files(path, rows) | table("d/list.csv", header, row, rows))
    assert found(load(tmp_path / "d/list.csv")) == expected


def test_celeba_takes_its_splits_from_a_second_table(tmp_path):
    partitions = "image_id,partition\n" + "".join(f"{n}.png,{max(0, n - 6)}\n" for n in IMAGES)
    content = files("img_align/img_align/{n}.png") | {"list_eval_partition.csv": partitions.encode()}
    write_images(tmp_path, content | table("list_attr.csv", "image_id,Bald,Smiling,Young", "{n}.png,{cat},{dog},1"))
    with pytest.raises(InputError, match=r"list_attr\.csv.*Smiling.*data\.label_column"):
        load(tmp_path)
    splits = ["train"] * 6 + ["val", "test"]
    assert found(load(tmp_path, label_column="Smiling")) == {n: (str(n % 2), splits[n - 1]) for n in IMAGES}


def test_a_table_beside_class_folders_gives_them_groups(tmp_path):
    content = files("{label}/{n}.png") | table("patients.csv", "file,patient_id", "{n}.png,{pair}")
    assert load(write_images(tmp_path, content)).groups.tolist() == [0, 1, 2, 3] * 2


def test_unlabelled_test_rows_are_left_out(tmp_path):
    rows = [
        {"file_name": f"{n}.png", "split": split} | ({"label": label} if n < 7 else {})
        for n, (label, split) in IMAGES.items()
    ]
    write_images(tmp_path, files("{n}.png") | {"metadata.jsonl": "\n".join(map(json.dumps, rows)).encode()})
    source = load(tmp_path / "metadata.jsonl")
    assert found(source) == TRAINING and "2 test images" in source.notes[0]


def test_parquet_images_have_splits_and_groups_too(tmp_path):
    rows = [(encoded(noise(n)), label, n > 6, (n - 1) // 2) for n, (label, _) in IMAGES.items()]
    pd.DataFrame(rows, columns=["image", "label", "is_test", "patient_id"]).to_parquet(tmp_path / "all.parquet")
    source = load(tmp_path / "all.parquet")
    assert found(source) == IMAGES and source.groups.tolist() == [0, 0, 2, 2, 4, 4, 6, 6]


@pytest.mark.parametrize(
    "classes",
    [
        ("bullet_train", "freight_train"),
        ("test_tube", "flask"),
        ("cat_images", "dog"),
        ("valid", "invalid"),
        ("control", "test"),
    ],
)
def test_classes_may_have_words_for_splits_and_places(tmp_path, classes):
    content = {f"{name}/{n}.png": noise(n) for n, name in enumerate(classes)}
    assert load(write_images(tmp_path, content)).classes == sorted(classes)


def flat(header, row):
    return files("{n}.png") | table("list.csv", header, row)


DIRTY = "path,{0}\n" + "".join(f"{n}.png,{{1}},{cell}\n" for n, cell in enumerate("0000x", 1))
TWICE = files("big/{n}.png") | {f"small/{n}.png": noise(10 + n) for n in IMAGES}
UNCLEAR = {
    "two levels": (files("lit_{held}/{label}/{n}.png"), "may be .*cat, dog. Set data.class_level", {"class_level": 2}),
    "a measurement": (flat("path,width", "{n}.png,{pair}"), "data.label_column", {"label_column": "width"}),
    "a person": (flat("path,photographer", "{n}.png,{label}"), "data.label_column", {"label_column": "photographer"}),
    "attributes": (flat("path,a,b", "{n}.png,{cat},1"), "data.label_column", {"label_column": "a"}),
    "valid files": (flat("path,label,is_valid", "{n}.png,{label},1"), "data.split_column", {"split_column": "none"}),
    "numbered splits": (
        flat("path,label,split", "{n}.png,{label},{pair}"),
        "data.split_column",
        {"split_column": "none"},
    ),
    "two sizes": (TWICE | table("list.csv", "id,label", "{n},{label}"), "data.image_folder", {"image_folder": "big"}),
    "other labels": (
        files("{label}/{n}.png") | table("list.csv", "file,label", "{n}.png,{held}"),
        "otherwise than their folders.*data.class_level=1",
        {"class_level": 1},
    ),
    "masks": (files("images/{n}.png") | others("masks"), "images is hardly a class", {"class_level": 1}),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_what_is_not_clear_is_asked_and_the_key_settles_it(tmp_path, name):
    content, message, keys = UNCLEAR[name]
    with pytest.raises(InputError, match=message):
        load(write_images(tmp_path, content))
    assert found(load(tmp_path, **keys)).keys() >= IMAGES.keys()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (files("{split}_images/{n}.png"), "train_images has no class folders"),
        (files("train_a/{label}/{n}.png") | files("train_b/{label}/{n}.png") | others("test/cat"), "both are train"),
        (files("{label}/{split}/{n}.png") | others("cat/masks"), "masks lies in none"),
        (flat("path,label", "{n}.png,{label}") | table("v2.csv", "path,label", "{n}.png,{cat}"), "both label"),
        (files("{n}.png") | {"list.csv": DIRTY.format("label,is_valid", "cat").encode()}, "line 6: is_valid is 'x'"),
        (files("{n}.png") | {"list.csv": DIRTY.format("cat,dog", 1).encode()}, "line 6: dog is 'x'"),
        ({"train.zip": b"", "test.zip": b""}, r"Unpack .*train\.zip"),
        (files("{n}.png") | {"metadata.jsonl": b'{"file_name": "1.png"}\n{"file'}, "line 2 is not JSON"),
        (
            files("train/{n}.png", {1: IMAGES[1]}) | others("test") | {"train.csv": b"id,label\n1,cat\n2,dog"},
            "2: there is no such file",
        ),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(write_images(tmp_path, content))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_its_folder(tmp_path, kind):
    folder = write_images(tmp_path / "photos", files("{split}/é{label}/{n}.png"))
    packed = load(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "photos"))
    assert (found(packed), packed.fingerprint) == (found(load(folder)), load(folder).fingerprint)


def test_an_archive_writes_only_into_the_cache(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../../cat/1.png", encoded(noise(1)))
        archive.writestr("dog\\2.png", encoded(noise(2)))
    source = load(tmp_path / "a.zip")
    assert source.classes == ["cat", "dog"] and {Path(name).parents[1].name for name in source.names} == {"a.zip"}


def test_bad_archives_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("bootvit.data.layouts.archives.ANY_GROWTH_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cat/1.png", bytes(10**6))
    with pytest.raises(InputError, match="grows over 200 times"):
        load(tmp_path / "a.zip")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:-30])
    with pytest.raises(InputError, match=r"a\.zip cannot be unpacked"):
        load(tmp_path / "a.zip")
