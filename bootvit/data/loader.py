"""An image set's batches, for training and for scoring."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from torch import Tensor

from bootvit.data.batches import fetched, pixels_for, send
from bootvit.data.images import ImageSet
from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.augment import Augmentation, draw_epoch
from bootvit.data.transforms.mixing import mix, targets
from bootvit.data.transforms.preprocess import Preprocess, resized

# The images of several steps are augmented as one block, since an operation's overhead is the same for few or many.
# A GPU has much more of that overhead, and a CPU works best within its cache.
CPU_BLOCK_PIXELS, GPU_BLOCK_PIXELS = 2**20, 2**24


class Cut(NamedTuple):
    """A step's places in its epoch."""

    whole: np.ndarray
    own: np.ndarray  # this worker's part


class ImageLoader:
    def __init__(self, source: ImageSet, settings: ImageSettings, preprocess: Preprocess) -> None:
        self.source, self.settings, self.device = source, settings, preprocess.mean.device
        # A Mac's GPU may lack some of the operations, and it shares the CPU's memory.
        self.preprocess = deepcopy(preprocess).cpu() if self.device.type == "mps" else preprocess
        self._workplace = self.preprocess.mean.device
        self.pixels = pixels_for(source, self._workplace)

    def scoring(self, batches: Sequence[np.ndarray]) -> Iterator[tuple[Tensor, Tensor]]:
        """Images and labels for each batch of positions."""
        for positions, pixels in zip(batches, fetched(self.pixels, batches, self._workplace), strict=True):
            yield self.preprocess(pixels).to(self.device), send(self.source.labels[positions], self.device)

    def _steps_per_block(self, batch_size: int) -> int:
        pixels = CPU_BLOCK_PIXELS if self._workplace.type == "cpu" else GPU_BLOCK_PIXELS
        return max(1, pixels // (batch_size * self.source.side**2))

    def training(
        self, train: np.ndarray, seed: int, epoch: int, cuts: Sequence[Cut], first_step: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Images and targets for each of the epoch's `cuts`, from that step on. `train` holds the images' positions."""
        settings, side = self.settings, self.source.side
        draws = draw_epoch(settings, side, len(train), seed, epoch)
        needed = [self._needed(cut) for cut in cuts[first_step:]]
        length = self._steps_per_block(len(cuts[0].own))
        steps_by_block = [needed[start : start + length] for start in range(0, len(needed), length)]
        blocks = [np.concatenate(steps) for steps in steps_by_block]
        augmentation = Augmentation(settings, side, draws, blocks, self.preprocess)
        positions = [train[draws.order[block]] for block in blocks]
        labels = send(self.source.labels[np.concatenate(positions)], self._workplace).split([*map(len, needed)])

        step = first_step
        for block, pixels in enumerate(fetched(self.pixels, positions, self._workplace)):
            for augmented in augmentation.apply(pixels, block).split([*map(len, steps_by_block[block])]):
                images, size = resized(augmented, settings.image_size), len(cuts[step].own)
                images, wanted = self._mixed(images, labels[step - first_step], size, [4, seed, epoch, step])
                yield images.to(self.device), wanted.to(self.device)
                step += 1

    @property
    def _mixes(self) -> bool:
        return bool(self.settings.mixup or self.settings.cutmix)

    def _needed(self, cut: Cut) -> np.ndarray:
        """Mixing pairs the whole batch with itself backwards, so a worker also needs images that are another's."""
        if self._mixes and len(cut.own) < len(cut.whole):
            return np.append(cut.own, (cut.whole[0] + cut.whole[-1] - cut.own)[::-1])
        return cut.own

    def _mixed(self, images: Tensor, labels: Tensor, size: int, seed: list[int]) -> tuple[Tensor, Tensor]:
        """The first `size` images are the batch, and the last as many are their partners, backwards."""
        settings, classes = self.settings, len(self.source.classes)
        if self._mixes:
            images, share = mix(images[:size], images[-size:].flip(0), settings, np.random.default_rng(seed))
            return images, targets(labels[:size], labels[-size:].flip(0), share, settings.smoothing, classes)
        if settings.smoothing:
            return images, targets(labels, labels, 1.0, settings.smoothing, classes)
        return images, labels
