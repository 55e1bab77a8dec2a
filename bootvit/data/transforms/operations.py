"""PIL's image operations, for a batch on any device.

Each takes uint8 images, count × 3 × side × side, and an argument for each image, count × 1 × 1 × 1.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def invert(images: Tensor, _: Tensor) -> Tensor:
    return ~images


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    dropped = (8 - bits).byte()
    return images >> dropped << dropped


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images < threshold, images, ~images)


def solarize_add(images: Tensor, addition: Tensor) -> Tensor:
    return torch.where(images < 128, (images + addition).clamp_(max=255).byte(), images)


def _blend(plain: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    """A factor of 0 gives `plain`, 1 the images, and more than 1 exaggerates what sets them apart."""
    return (images.float() - plain).mul_(factor).add_(plain).round_().clamp_(0, 255).byte()


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.int().split(1, 1)
    return (19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16  # ITU-R 601's luma, in fixed point


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).round_().clamp_(max=255).byte()


def colour(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(_grey(images), images, factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    area = images.shape[2] * images.shape[3]
    return _blend((_grey(images).sum((2, 3), keepdim=True) + area // 2) // area, images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    """Against a 3 × 3 mean that counts the centre five times, and leaves the border as it is."""
    smooth = images.float()
    rows = smooth[..., :-2] + smooth[..., 1:-1] + smooth[..., 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    smooth[:, :, 1:-1, 1:-1].mul_(4).add_(box).div_(13).round_()
    return _blend(smooth, images, factor)


def auto_contrast(images: Tensor, _: Tensor) -> Tensor:
    """Stretches each channel to the full range, unless it is flat."""
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    stretched = (images - low).float().mul_(255).div_((high - low).clamp_(min=1)).byte()
    return torch.where(high > low, stretched, images)


def equalize(images: Tensor, _: Tensor) -> Tensor:
    """Flattens each channel's histogram, unless under 255 of its pixels lie below its top level."""
    levels = images.flatten(0, 1).flatten(1).long()
    counts = levels.new_zeros(len(levels), 256).scatter_add_(1, levels, levels.new_ones(()).expand_as(levels))
    below = counts.cumsum(1) - counts
    step = below.gather(1, levels.amax(1, keepdim=True)) // 255
    table = ((below + step // 2) // step.clamp(min=1)).clamp_(max=255)
    table = torch.where(step > 0, table, torch.arange(256, device=images.device))
    return table.byte().gather(1, levels).view(images.shape)


COLOUR: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "AutoContrast": auto_contrast,
    "Equalize": equalize,
    "Invert": invert,
    "Posterize": posterize,
    "Solarize": solarize,
    "SolarizeAdd": solarize_add,
    "Color": colour,
    "Contrast": contrast,
    "Brightness": brightness,
    "Sharpness": sharpness,
}
GEOMETRIC = ("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY")


def affine_maps(name: str, amounts: np.ndarray, side: int) -> np.ndarray:
    """The `warp` maps of a geometric operation. Amounts are in degrees, slopes or pixels."""
    maps = np.tile(np.eye(2, 3), (len(amounts), 1, 1))
    if name == "Rotate":
        cos, sin = np.cos(np.radians(amounts)), np.sin(np.radians(amounts))
        maps[:, :, :2] = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
        return maps
    axis = "XY".index(name[-1])
    if name.startswith("Shear"):  # about the top left corner
        maps[:, axis, 1 - axis] = maps[:, axis, 2] = amounts
    else:
        maps[:, axis, 2] = 2 * amounts / side
    return maps


def warp(images: Tensor, maps: Tensor, side: int, mode: str, fill: Tensor | None = None) -> Tensor:
    """`maps`, count × 2 × 3, say where each new pixel is read, as (x, y) from -1 to 1.

    Beyond the image lies `fill`, 3 × 1 × 1, or else its border.
    """
    # Not `affine_grid`: a matrix product's rounding can depend on the other images in the batch.
    centres = torch.linspace(1 / side - 1, 1 - 1 / side, side, device=images.device)
    across, down, offset = maps[..., None, None].unbind(2)
    grid = (across * centres + offset) + down * centres[:, None]
    sampled = F.grid_sample(images.float(), grid.permute(0, 2, 3, 1), mode, "border", align_corners=False)
    warped = sampled.round_().clamp_(0, 255).byte()
    return warped if fill is None else torch.where(grid.abs_().amax(1, keepdim=True) <= 1, warped, fill)
