import gzip
import os
import shutil
import struct
import unicodedata
import zlib

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from bootvit import InputError
from bootvit.data.images import Stream
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from helpers import content, encoded, load, noise, photos, shades, write_images, write_parquet


def test_class_folders_as_people_have_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    files = {
        "Train/café/a.JPG": noise(0, (30, 12)),
        "Train/猫/deeper/b.PNG": noise(1),
        "Train/猫/.c.png": noise(2),
        "Train/猫/._b.PNG": b"resource fork",
        "Train/猫/notes.txt": b"text",
        "Train/cover.png": noise(3),
        "Train/.ipynb_checkpoints/d.png": noise(4),
        f"valid/{decomposed}/e.webp": noise(5),
        "test/猫/f.bmp": noise(6),
    }
    source = load(write_images(tmp_path, files))
    expected = {"train": [("café", "a.JPG"), ("猫", "b.PNG")], "val": [("café", "e.webp")], "test": [("猫", "f.bmp")]}
    assert (content(source), source.side) == (expected, 16)
    assert "cover.png" in source.notes[0] and "and 1 more" in source.notes[1]


def test_a_class_may_be_called_train(tmp_path):
    assert load(write_images(tmp_path, {"train/a.png": noise(0), "car/b.png": noise(1)})).classes == ["car", "train"]


@pytest.mark.parametrize(
    ("root", "sheet", "text"),
    [
        ("", "val/val_annotations.txt", "v0.JPEG\tn02\t0\t1\t2\t3\n"),
        ("ILSVRC/Data/CLS-LOC/", "LOC_val_solution.csv", "ImageId,PredictionString\nv0,n02 0 1 2 3\n"),
    ],
)
def test_imagenet_layouts(tmp_path, root, sheet, text):
    names = ["train/n01/images/a.JPEG", "train/n02/b.JPEG", "val/images/v0.JPEG", "test/images/t.JPEG"]
    source = load(write_images(tmp_path, {root + n: noise(i) for i, n in enumerate(names)} | {sheet: text.encode()}))
    assert content(source) == {"train": [("n01", "a.JPEG"), ("n02", "b.JPEG")], "val": [("n02", "v0.JPEG")]}
    assert "no labels" in source.notes[0]


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 12000, 12000, 8, 0, 0, 0, 0)
    return encoded(noise(0))[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded(noise(0))[33:]


def test_one_message_names_all_that_is_wrong(tmp_path):
    photos(tmp_path / "train", 4)
    files = {
        "train/dark/empty.jpg": b"",
        "train/dark/cut.png": encoded(noise(0, (64, 64)))[:900],
        "train/light/huge.png": huge_png(),
        "val/loose.png": noise(1),
        "test/grey/new.png": noise(2),
        "extra/dark/x.png": noise(3),
    }
    (write_images(tmp_path, files) / "train/dark/gone.png").symlink_to("nowhere")
    with pytest.raises(InputError) as error:
        load(tmp_path)
    causes = ["empty.jpg", "cut.png", "gone.png", "120 million", "val has no class folders", "grey is unknown", "extra"]
    assert [cause for cause in causes if cause not in str(error.value)] == []


def test_a_changed_folder_misses_the_cache_and_a_moved_one_keeps_its_name(tmp_path):
    first = load(photos(tmp_path / "a", 4))
    assert load(shutil.copytree(tmp_path / "a", tmp_path / "b")).fingerprint == first.fingerprint
    path = write_images(tmp_path / "a", {"dark/same.bmp": noise(1)}) / "dark/same.bmp"
    second, before = load(tmp_path / "a"), path.stat()
    Image.fromarray(noise(2)).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    third = load(tmp_path / "a")
    assert len({first.fingerprint, second.fingerprint, third.fingerprint}) == 3
    assert not np.array_equal(second.pixels, third.pixels)


def test_an_unchanged_folder_is_decoded_once(tmp_path, monkeypatch):
    first = load(photos(tmp_path))
    monkeypatch.setattr("bootvit.data.pixels.ingest.opened", pytest.fail)
    assert np.array_equal(load(tmp_path).pixels, first.pixels)


def test_small_images_are_not_decoded_again_at_their_own_side(tmp_path, monkeypatch):
    first = load(photos(tmp_path), image_size=64)
    monkeypatch.setattr("bootvit.data.pixels.ingest.opened", pytest.fail)
    assert np.array_equal(load(tmp_path, image_size=26).pixels, first.pixels)


@pytest.mark.parametrize("write", [photos, shades])
def test_a_stream_gives_the_cached_pixels(tmp_path, write):
    held, streamed, positions = load(write(tmp_path)), load(tmp_path, memory_gib=0), np.array([7, 0, 29, 7])
    assert isinstance(streamed.pixels, Stream) and streamed.fingerprint == held.fingerprint
    assert np.array_equal(streamed.pixels[positions], held.pixels[positions])


@pytest.fixture
def listed(tmp_path):
    return write_images(tmp_path, {"p/a, b.png": noise(0), "p/é.png": noise(1)})


@pytest.mark.parametrize(
    "text",
    [
        'path,label\n"p/a, b.png",007\np/é.png,NA\n',
        "\ufeffClass ; File Name\r\n007 ; p\\a, b.png\r\n;\r\nNA;p\\é.png\r\n",
        "p/a, b.png\t007\np/é.png\tNA",
        'My photos\n\nid,where,label,\n1,"p/a, b.png",007,\n2,./p/é.png,NA,\n',
    ],
)
def test_lists_as_people_export_them(listed, text):
    (listed / "list.csv").write_bytes(text.encode())
    assert content(load(listed / "list.csv")) == {"train": [("007", "a, b.png"), ("NA", "é.png")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\np/é.png,\n", "line 2 has no label"),
        ("path,label\np/é.png,a\np/x.png,b\n", r"x\.png: there is no such file"),
        ("path,label,split\np/é.png,a,extra\n", "line 2: the split is 'extra'"),
        ("path,colour,shape\np/é.png,a,b\n", "data.label_column"),
        ("path,label\np/é.png,a,b\n", "more cells"),
        ("path,label\np/é.png,cat\np/é.png,Cat\n", "letter case"),
        ("a,b\n1,2\n", "no row holds"),
    ],
)
def test_lists_that_cannot_be_read_say_why(listed, text, message):
    (listed / "list.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load(listed / "list.csv")


def test_a_parquet_list_with_splits(listed):
    rows = {"file": ["p/é.png", "p/a, b.png", "p/é.png"], "colour": [2.0, 10, 10], "shape": 1}
    pd.DataFrame(rows | {"split": ["train", "train", "Test"]}).to_parquet(listed / "list.parquet")
    source = load(listed / "list.parquet", label_column="colour")
    assert (source.classes, content(source)["test"]) == (["2", "10"], [("10", "é.png")])


def test_hub_labels_go_by_name_whatever_the_columns(tmp_path):
    write_parquet(tmp_path / "data/train-0.parquet", [noise(0), noise(1)], [0, 1], ["dog", "cat"])
    pd.DataFrame({"scan": [encoded(noise(2))], "animal": ["dog"]}).to_parquet(tmp_path / "data/validation-0.parquet")
    write_parquet(tmp_path / "data/test-0.parquet", [noise(3)], [-1], ["dog", "cat"])
    source = load(tmp_path)
    assert [source.classes[label] for label in source.labels] == ["dog", "cat", "dog"]
    assert list(source.splits) == ["train", "val"] and "no labels" in source.notes[0]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ([noise(0), encoded(noise(0))[:45]], [0, 1], r"test-0.parquet, row 1: it cannot be decoded"),
        ([noise(0)] * 2, [0, -1], "the label -1 names no class"),
        ([noise(0)], [2], "class new is unknown to training"),
    ],
)
def test_bad_rows_are_named(tmp_path, images, labels, message):
    write_parquet(shades(tmp_path) / "test-0.parquet", images, labels, ["dark", "light", "new"])
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="Did you mean cifar10"):
        load(tmp_path / "cifar1O")
    with pytest.raises(InputError, match="no class folders"):
        load(tmp_path)
    (tmp_path / "train.parquet").write_text("not Parquet")
    with pytest.raises(InputError, match=r"train\.parquet is not a readable"):
        load(tmp_path)


def test_idx_files(tmp_path):
    pixels = np.stack([noise(n)[..., 0] for n in range(3)])
    files = {
        "train-images-idx3-ubyte.gz": gzip.compress(struct.pack(">4I", 2051, 3, 8, 8) + pixels.tobytes()),
        "train-labels-idx1-ubyte": struct.pack(">2I3B", 2049, 3, 7, 2, 7),
    }
    source = load(write_images(tmp_path, files))
    assert np.array_equal(source.pixels[..., 2], pixels) and [source.classes[n] for n in source.labels] == [*"727"]


def test_datasets_of_any_kind_give_the_same_pixels():
    pixels = np.stack([noise(0), noise(1)])
    tensors = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    for images in (pixels, tensors, tensors / 255, map(Image.fromarray, pixels)):
        assert np.array_equal(load_source(ImageSettings(), list(zip(images, "ab", strict=True))).pixels, pixels)
    with pytest.raises(InputError, match=r"train item 0 .* leave out Normalize"):
        load_source(ImageSettings(), TensorDataset(tensors / 50 - 1, torch.arange(2)))


@pytest.mark.parametrize(("name", "kind"), [("cifar100", "CIFAR100"), ("svhn", "SVHN"), ("flowers102", "Flowers102")])
def test_named_sets_come_from_torchvision(monkeypatch, name, kind):
    def downloaded(root, download, train=None, split=None):
        return [(Image.fromarray(noise(n)), n % 2) for n in range(3 if train or split == "train" else 2)]

    monkeypatch.setattr(f"torchvision.datasets.{kind}", downloaded)
    sizes = {split: len(positions) for split, positions in load(name).splits.items()}
    assert sizes == {"train": 3, "test": 2} | ({"val": 2} if name == "flowers102" else {})
