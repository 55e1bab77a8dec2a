import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootvit import InputError
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from bootvit.data.splits import count_images, draw_splits, fraction
from helpers import load, noise, write_images


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.floats(0.01, 1), st.floats(0.01, 1), st.integers(0, 99))
def test_fractions_are_nested_and_drawn_by_class(sizes, first, second, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    small, large = (fraction(labels, share, seed) for share in sorted([first, second]))
    assert not (small & ~large).any()
    assert np.abs(np.bincount(labels[small]) - np.maximum(1, min(first, second) * np.array(sizes))).max() <= 0.5


def test_only_the_training_images_follow_the_seed_and_fraction():
    source, settings = load_source(ImageSettings()), [ImageSettings(fraction=share) for share in (0.1, 0.1, 1)]
    draws = [draw_splits(source, setting, seed).positions for seed, setting in enumerate(settings)]
    for split in ("val", "test"):
        assert all(np.array_equal(draw[split], draws[0][split]) for draw in draws)
    assert not np.array_equal(draws[0]["train"], draws[1]["train"])
    assert sorted(np.concatenate(list(draws[2].values()))) == list(range(1797))
    assert [len(draw["train"]) for draw in draws] == [count_images(source, s)["train"] for s in settings]


def test_identical_images_stay_on_one_side_of_a_drawn_split(tmp_path):
    kinds = ["png", "bmp", "tif"]
    write_images(tmp_path, {f"{'ab'[n % 2]}/{n}.{kind}": noise(n) for n in range(40) for kind in kinds})
    source = load(tmp_path)
    positions = draw_splits(source, ImageSettings(val_fraction=0.3), 0).positions
    train, val = ({source.pixels[at].tobytes() for at in positions[split]} for split in ("train", "val"))
    assert (len(train), len(val), len(train & val), len(positions["val"])) == (28, 12, 0, 36)


def test_a_copy_of_a_test_image_is_not_trained_on_and_that_is_said(tmp_path):
    files = {f"train/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(6)}
    source = load(write_images(tmp_path, files | {"test/a/copy.bmp": noise(2), "test/b/new.png": noise(9)}))
    positions, notes = draw_splits(source, ImageSettings(val_fraction=0), 0)
    assert (len(positions["train"]), len(positions["test"])) == (5, 2)
    assert "identical images are in test" in notes[0] and "2.png" in notes[0]


def test_a_test_split_that_copies_the_training_split_is_refused(tmp_path):
    files = {f"{split}/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(6) for split in ("train", "test")}
    with pytest.raises(InputError, match="every train image of a, b has an identical one in test"):
        draw_splits(load(write_images(tmp_path, files)), ImageSettings(), 0)


def test_validation_can_serve_as_the_test_split(tmp_path):
    files = {f"{'val' if n > 9 else 'train'}/{'ab'[n % 2]}/{n}.png": noise(n) for n in range(14)}
    source = load(write_images(tmp_path, files))
    assert count_images(source, ImageSettings()) == {"train": 10, "val": 4}
    assert count_images(source, ImageSettings(val_as_test=True)) == {"train": 8, "val": 2, "test": 4}
