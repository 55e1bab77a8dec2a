"""RandAugment and AutoAugment, against timm and torchvision on PIL images."""

import random
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import chisquare, ks_2samp
from timm.data import auto_augment, rand_augment_transform
from torchvision.transforms import AutoAugment, AutoAugmentPolicy, InterpolationMode, autoaugment

from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.grouping import UNTOUCHED
from bootvit.data.transforms.operations import GEOMETRIC
from bootvit.data.transforms.policies import NAMES, Choices, Policy, draw_choices

SIDE = 32


def pictures():
    """Smooth ones, a dim one, one with a flat channel, and one of nearly a single colour."""
    chance = np.random.default_rng(0)
    coarse = chance.integers(256, size=(6, 8, 8, 3), dtype=np.uint8)
    images = np.stack([Image.fromarray(image).resize((SIDE, SIDE)) for image in coarse])
    images[3], images[4, ..., 1], images[5, 4:] = images[3] // 5 + 20, 77, 255
    return images


def applied(policy, images, operations, amounts, edges=None):
    edges = np.array([0, len(images)] if edges is None else edges)
    ours = Policy(policy, Choices(operations, amounts), images.shape[1], edges, torch.device("cpu"))
    planes = torch.tensor(images).permute(0, 3, 1, 2).contiguous()
    for block, part in enumerate(planes.split(np.diff(edges).tolist())):
        ours.apply(part, block)
    return planes.permute(0, 2, 3, 1).numpy().astype(int)


def first_drawn(name, policy, magnitude=9):
    """Amounts of that operation, as the policy draws them."""
    drawn = draw_choices(np.random.default_rng(0), 3000, ImageSettings(policy=policy, magnitude=magnitude), SIDE)
    return drawn.amounts[drawn.operations == NAMES.index(name)][:6]


def by_timm(image, name, amount):
    if name in GEOMETRIC:
        return auto_augment.NAME_TO_OP[name](image, amount, fillcolor=(124, 116, 104), resample=Image.BICUBIC)
    arguments = {"Posterize": [int(amount)], "SolarizeAdd": [int(amount)], "Solarize": [int(amount)]}
    takes_none = auto_augment.LEVEL_TO_ARG[name] is None
    return auto_augment.NAME_TO_OP[name](image, *([] if takes_none else arguments.get(name, [amount])))


@pytest.mark.parametrize("magnitude", [5, 10])
@pytest.mark.parametrize("name", NAMES)
def test_each_operation_is_timms(name, magnitude):
    images, amounts = pictures(), first_drawn(name, "rand", magnitude)
    ours = applied("rand", images, np.full((6, 1), NAMES.index(name)), amounts[:, None])
    theirs = np.stack([by_timm(Image.fromarray(image), name, at) for image, at in zip(images, amounts, strict=True)])
    difference = np.abs(ours - theirs)
    if name in GEOMETRIC:  # PyTorch's cubic kernel has a = -0.75, and PIL's -1
        assert difference.mean() < 1 and difference.max() <= 16
    elif name in ("AutoContrast", "Color", "Contrast", "Brightness", "Sharpness"):  # these round
        assert difference.max() <= 1
    else:
        assert not difference.any()


@pytest.mark.parametrize("name", GEOMETRIC)
def test_each_warp_of_auto_augment_is_torchvisions(name):
    images = pictures()
    amounts = np.array([-1, -0.77, -0.31, 0.13, 0.59, 1]) * {"R": 30, "S": 0.29, "T": 14}[name[0]]
    amounts = amounts.round() if name.startswith("Translate") else amounts
    ours = applied("auto_cifar", images, np.full((6, 1), NAMES.index(name)), amounts[:, None])
    sign = -1 if name.startswith("Translate") else 1  # timm moves the view, and torchvision the image
    theirs = [
        autoaugment._apply_op(Image.fromarray(image), name, sign * amount, InterpolationMode.NEAREST, None)
        for image, amount in zip(images, amounts.tolist(), strict=True)
    ]
    assert (ours != np.stack(theirs)).any(3).mean() < 0.005  # ties between two nearest pixels


def assert_drawn_alike(ours, theirs, count):
    """`theirs` lists (name, amount) for `count` images."""
    drawn, seen = ours.operations[ours.operations != UNTOUCHED], Counter(name for name, _ in theirs)
    assert {NAMES[at] for at in drawn} == set(seen)
    assert len(theirs) / count == pytest.approx(len(drawn) / len(ours.operations), abs=0.04)
    shares = [(drawn == NAMES.index(name)).mean() for name in seen]
    assert chisquare(list(seen.values()), len(theirs) * np.array(shares)).pvalue > 1e-3
    for name in seen:
        own, other = ours.amounts[ours.operations == NAMES.index(name)], [at for of, at in theirs if of == name]
        assert ks_2samp(own.round(3), np.round(other, 3), method="asymp").pvalue > 1e-3, name


@pytest.mark.parametrize("magnitude", [5, 9])
def test_rand_augment_draws_as_timm_does(magnitude):
    theirs, transform = [], rand_augment_transform(f"rand-m{magnitude}-mstd0.5-inc1", {})
    for operation in transform.ops:
        name, scale = operation.name.removesuffix("Increasing"), SIDE if operation.name.endswith("Rel") else 1
        operation.aug_fn = lambda _, amount=0, name=name, scale=scale, **__: theirs.append(
            (name.removesuffix("Rel"), scale * amount)
        )
    random.seed(0)
    np.random.seed(0)
    for _ in range(6000):
        transform(None)
    ours = draw_choices(np.random.default_rng(0), 100_000, ImageSettings(policy="rand", magnitude=magnitude), SIDE)
    assert_drawn_alike(ours, theirs, 6000)


@pytest.mark.parametrize(("policy", "kind"), [("auto_cifar", "cifar10"), ("auto_imagenet", "imagenet")])
def test_auto_augment_draws_as_torchvision_does(policy, kind, monkeypatch):
    theirs, transform = [], AutoAugment(AutoAugmentPolicy(kind))

    def note(image, name, amount, **_):
        is_factor = name in ("Color", "Contrast", "Brightness", "Sharpness")
        theirs.append((name, 1 + amount if is_factor else int(amount) if name.startswith("Translate") else amount))
        return image

    monkeypatch.setattr(autoaugment, "_apply_op", note)
    torch.manual_seed(0)
    for _ in range(4000):
        transform(Image.new("RGB", (SIDE, SIDE)))
    ours = draw_choices(np.random.default_rng(0), 100_000, ImageSettings(policy=policy), SIDE)
    assert_drawn_alike(ours, theirs, 4000)


@pytest.mark.parametrize("side", [1, 2, 31])
def test_an_image_gets_its_own_operations_in_order_whatever_its_block(side):
    chance = np.random.default_rng(0)
    images = chance.integers(256, size=(150, side, side, 3), dtype=np.uint8)
    operations, amounts = draw_choices(chance, 150, ImageSettings(policy="rand"), side)
    alone = images.copy()
    for layer in (0, 1):
        alone = applied("rand", alone.astype(np.uint8), operations[:, [layer]], amounts[:, [layer]], range(151))
    assert np.array_equal(applied("rand", images, operations, amounts, [0, 100, 150]), alone)
    assert np.array_equal(alone[(operations == UNTOUCHED).all(1)], images[(operations == UNTOUCHED).all(1)])
