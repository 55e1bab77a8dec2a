import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional as vision

from bootvit import InputError
from bootvit.data import sources
from bootvit.data.augment import crop_and_flip
from bootvit.data.settings import DataSettings
from bootvit.data.sources import load_source
from bootvit.data.splits import count_training_images, draw_splits, fraction
from bootvit.recipe.resolve import load_recipe
from bootvit.tasks.classification import Classification
from helpers import TINY, encoded, shades, write_parquet

GREY = np.full((8, 8, 3), 9, np.uint8)


def load(folder):
    return load_source(DataSettings(source=str(folder), image_size=16))


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.floats(0.01, 1), st.floats(0.01, 1), st.integers(0, 99))
def test_fractions_are_nested_and_drawn_by_class(sizes, first, second, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    small, large = (fraction(labels, share, seed) for share in sorted([first, second]))
    assert not (small & ~large).any()
    assert np.abs(np.bincount(labels[small]) - np.maximum(1, min(first, second) * np.array(sizes))).max() <= 0.5


def test_only_the_training_images_follow_the_seed_and_fraction():
    source, settings = load_source(DataSettings()), [DataSettings(fraction=share) for share in (0.1, 0.1, 1)]
    draws = [draw_splits(source, setting, seed) for seed, setting in enumerate(settings)]
    for split in ("val", "test"):
        assert all(np.array_equal(draw[split].images, draws[0][split].images) for draw in draws)
    assert not np.array_equal(draws[0]["train"].images, draws[1]["train"].images)
    assert len({image.tobytes() for split in draws[2].values() for image in split.images}) == 1797
    assert [len(draw["train"].labels) for draw in draws] == [count_training_images(source, s) for s in settings]


def test_crop_and_flip_matches_torchvision():
    torch.manual_seed(0)
    images, shifts, flips = torch.randint(256, (20, 6, 6, 3)).byte(), torch.randint(5, (20, 2)), torch.rand(20) < 0.5
    for image, shift, flip, ours in zip(images, shifts, flips, crop_and_flip(images, shifts, flips, 2), strict=True):
        theirs = vision.crop(vision.pad(image.permute(2, 0, 1), 2), *shift.tolist(), 6, 6)
        assert torch.equal(ours.permute(2, 0, 1), vision.hflip(theirs) if flip else theirs)


def test_an_epoch_holds_each_digit_once_and_unmirrored():
    task = Classification(load_recipe(TINY), torch.device("cpu"))
    seen = torch.cat([shard.batch[0] for shard in task.shards(0, 0)])
    assert sorted(seen.flatten(1).tolist()) == sorted(task.preprocess(task.data["train"][0]).flatten(1).tolist())


def test_labels_go_by_name_and_images_of_any_kind_load(tmp_path):
    deep, wide = np.full((8, 8), 9 << 8, np.uint16), np.full((12, 30, 4), 9, np.uint8)
    write_parquet(tmp_path / "data/train-0.parquet", [GREY, deep, wide], [0, 1, 1], ["dog", "cat"])
    write_parquet(tmp_path / "data/validation-0.parquet", [GREY[..., 0]], [1], ["cat", "dog"])
    source = load(tmp_path)
    assert [source.classes[label] for label in source.splits["train"].labels] == ["dog", "cat", "cat"]
    assert source.classes[source.splits["val"].labels[0]] == "dog"
    assert source.splits["train"].images.shape == (3, 12, 12, 3)
    assert (source.splits["train"].images == 9).all()


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    first = load(shades(tmp_path / "a"))
    assert load(shutil.copytree(tmp_path / "a", tmp_path / "b")).fingerprint == first.fingerprint
    changed = load(shades(tmp_path / "a", seed=1))
    assert changed.fingerprint != first.fingerprint
    assert not np.array_equal(changed.splits["train"].images, first.splits["train"].images)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ([GREY, encoded(GREY)[:45]], [0, 1], r"test-0.parquet, row 1: the image cannot be read"),
        ([GREY], [-1], "the label -1 names no class"),
        ([GREY], [2], "classes that the training files lack: new"),
    ],
)
def test_bad_rows_are_named(tmp_path, images, labels, message):
    write_parquet(shades(tmp_path) / "test-0.parquet", images, labels, ["dark", "light", "new"])
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="Did you mean cifar10"):
        load(tmp_path / "cifar1O")
    with pytest.raises(InputError, match="holds no train"):
        load(tmp_path)
    (tmp_path / "train.parquet").write_text("not Parquet")
    with pytest.raises(InputError, match=r"train\.parquet is not a readable"):
        load(tmp_path)


def test_cifar_comes_from_torchvision(monkeypatch):
    class Downloaded:
        def __init__(self, root, train, download):
            self.data, self.targets, self.classes = np.stack([GREY] * (2 + train)), [1, 0, 1][: 2 + train], ["a", "b"]

    monkeypatch.setattr("torchvision.datasets.CIFAR100", Downloaded)
    assert {name: len(split.labels) for name, split in sources.NAMED["cifar100"]().splits.items()} == {
        "train": 3,
        "test": 2,
    }
