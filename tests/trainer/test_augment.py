import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional as vision

from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from bootvit.data.transforms.augment import crop_and_flip, zoom_maps
from bootvit.data.transforms.erasing import Erasing, draw_noise
from bootvit.data.transforms.mixing import mix, targets
from bootvit.data.transforms.operations import warp
from bootvit.recipe.resolve import load_recipe
from bootvit.tasks.classification import Classification
from helpers import TINY

CPU = torch.device("cpu")


def task(settings=None, rank=0, workers=1):
    recipe = load_recipe(TINY | (settings or {}))
    return Classification(recipe, load_source(recipe.data), CPU, rank, workers)


@pytest.mark.parametrize(("fill", "mode"), [("zeros", "constant"), ("mirror", "reflect")])
def test_crop_and_flip_matches_torchvision(fill, mode):
    torch.manual_seed(0)
    images, shifts, flips = torch.randint(256, (20, 6, 6, 3)).byte(), torch.randint(5, (20, 2)), torch.rand(20) < 0.5
    cropped = crop_and_flip(images, shifts, flips, 2, fill)
    for image, shift, flip, ours in zip(images, shifts, flips, cropped, strict=True):
        theirs = vision.crop(vision.pad(image.permute(2, 0, 1), 2, padding_mode=mode), *shift.tolist(), 6, 6)
        assert torch.equal(ours.permute(2, 0, 1), vision.hflip(theirs) if flip else theirs)


def test_a_zoom_is_torchvisions_resized_crop():
    image = torch.randint(256, (1, 16, 16, 3), generator=torch.Generator().manual_seed(0)).byte()
    maps = zoom_maps(np.array([[0, 0.5, 0.25, 0.75]]), np.array([True]), 0.25)
    ours = warp(image.permute(0, 3, 1, 2), torch.from_numpy(maps), 16, "bilinear")[0]
    theirs = vision.hflip(vision.resized_crop(image[0].permute(2, 0, 1), 6, 2, 8, 8, [16, 16]))
    assert (ours.int() - theirs)[:, 1:-1, 1:-1].abs().max() <= 1  # at the edge, ours reads on past the box


def test_erasing_fills_one_box_of_the_stated_area():
    images, chance = torch.zeros(2000, 32, 32, 3), np.random.default_rng(0)
    Erasing(chance.random((2000, 6)), 0.25, draw_noise(chance, 32), 32, np.array([0, 2000]), CPU).apply(images, 0)
    filled = (images != 0).all(3)
    assert torch.equal(filled, filled.any(2)[:, :, None] & filled.any(1)[:, None])
    areas = (images != 0).float().mean((1, 2, 3))
    assert (areas > 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert 0.015 < areas[areas > 0].min() < areas.max() < 0.36
    assert images[images != 0].std() == pytest.approx(1, abs=0.01)


@given(st.integers(0, 1000), st.integers(1, 20), st.sampled_from([(0.8, 0), (0, 1), (0.8, 1)]))
def test_a_mixed_label_is_the_share_of_the_pixels(seed, side, strengths):
    settings, ones = ImageSettings(mixup=strengths[0], cutmix=strengths[1]), torch.ones(2, 3, side, side)
    mixed, own = mix(ones, 0 * ones, settings, np.random.default_rng(seed))
    assert mixed.mean().item() == pytest.approx(own, abs=1e-6)


@pytest.mark.parametrize(("own", "smoothing", "loss"), [(1, 0, 0.407606), (1, 0.1, 0.507606), (0.7, 0.1, 0.777606)])
def test_label_check_values(own, smoothing, loss):
    soft = targets(torch.tensor([0, 1]), torch.tensor([1, 0]), own, smoothing, 3)
    assert F.cross_entropy(torch.tensor([[2.0, 1, 0], [0, 1, -1]]), soft).item() == pytest.approx(loss, abs=2e-6)


def test_an_epoch_holds_each_digit_once_and_unmirrored():
    digits = task()
    seen = torch.cat([shard.batch[0] for shard in digits.shards(0, 0)])
    stored = digits.preprocess(torch.from_numpy(digits.source.pixels[digits.positions["train"]]))
    assert sorted(seen.flatten(1).tolist()) == sorted(stored.flatten(1).tolist())


def test_repeats_keep_an_epochs_length_and_show_a_third_of_it():
    digits = task({"data.repeats": 3})
    seen = torch.cat([shard.batch[0] for shard in digits.shards(0, 0)])
    count = len(digits.positions["train"])
    assert (len(seen), len(seen.unique(dim=0))) == (count, -(-count // 3))


@pytest.mark.parametrize("policy", ["rand", "auto_cifar"])
def test_workers_and_resuming_change_no_batch(policy):
    settings = {"data": {"augment": "deit", "policy": policy, "zoom": 0.5, "repeats": 2}, "train.batch_size": 31}
    before, whole = (random.getstate(), torch.get_rng_state().tolist()), list(task(settings).shards(3, 0))[1:]
    parts = zip(*(task(settings, rank, 3).shards(3, 1) for rank in range(3)), strict=True)
    for shard, thirds in zip(whole, parts, strict=True):
        torch.testing.assert_close(shard.batch, [torch.cat([third.batch[at] for third in thirds]) for at in (0, 1)])
    assert before == (random.getstate(), torch.get_rng_state().tolist())
