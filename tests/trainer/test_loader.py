"""Batches on a device. The meta device holds no values, so any wait for one of its results raises."""

import gc
import threading
import time
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bootvit.data import batches, loader
from bootvit.data.images import Stream
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source, warm_source
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.run.fitting import Fitting
from bootvit.tasks import Classification
from bootvit.training.identity import Contents
from bootvit.training.process_group import ProcessGroup
from bootvit.training.timing import measure
from helpers import TINY, photos

CPU, META = torch.device("cpu"), torch.device("meta")
DEIT = {"data.augment": "deit", "data.crop": 0.125, "data.flip": True, "data.fraction": 1}


def task(settings, device=CPU, source=None):
    recipe = load_recipe(TINY, settings)
    return Classification(recipe, source or load_source(recipe.data), device)


class Operations(TorchDispatchMode):
    count = on_host = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.count += not function.is_view
        self.on_host += any(getattr(leaf, "is_cpu", False) for leaf in tree_leaves(arguments))
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("settings", [{}, {"data.policy": "auto_imagenet", "data.zoom": 0.08}])
def test_a_step_sends_nothing_and_waits_for_nothing(monkeypatch, settings):
    monkeypatch.setattr(loader, "GPU_BLOCK_PIXELS", 512 * 8**2)
    shards = task(DEIT | settings, META).shards(0, 0)
    next(shards)
    with Operations() as operations:
        later = list(shards)
    assert all(tensor.is_meta for shard in later for tensor in shard.batch)
    assert operations.on_host == 0
    assert operations.count < 1.5 * sum(shard.size for shard in later)  # an image's own would take dozens


@pytest.mark.parametrize("settings", [{}, {"data.zoom": 0.3, "data.policy": "auto_cifar"}])
def test_neither_the_blocks_nor_resuming_change_a_bit(monkeypatch, settings):
    whole = list(task(DEIT | settings).shards(2, 0))
    monkeypatch.setattr(loader, "CPU_BLOCK_PIXELS", 100 * 8**2)
    for shard, again in zip(whole[20:], task(DEIT | settings).shards(2, 20), strict=True):
        torch.testing.assert_close(again.batch, shard.batch, rtol=0, atol=0)


def test_a_process_keeps_one_data_set_on_its_device(tmp_path):
    settings = [ImageSettings(source=str(photos(tmp_path / str(count), count)), image_size=8) for count in (4, 6)]
    fingerprints = [load_source(each).fingerprint for each in settings]

    def on_device(number):
        return task({}, META, warm_source(settings[number], fingerprints[number])).loader.pixels

    first, source = weakref.ref(on_device(0)), weakref.ref(warm_source(settings[0], fingerprints[0]))
    gc.collect()
    assert first().is_meta and on_device(0) is first()
    assert len(on_device(1)) > 0
    gc.collect()
    assert first() is None and source() is None


def test_a_set_too_large_for_the_device_is_read_from_the_host(monkeypatch):
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 1000)
    digits = task({}, META, replace(load_source(ImageSettings())))
    assert isinstance(digits.loader.pixels, np.ndarray)
    assert sum(len(shard.batch[0]) for shard in digits.shards(0, 0)) == len(digits.positions["train"])


def streamed(tmp_path, before_reading):
    recipe = load_recipe(TINY, {"data.source": photos(tmp_path, 20), "data.memory_gib": 0, "model.name": "vit_s"})
    recipe = load_recipe(recipe.flat() | {"data.image_size": 8, "model.patch": 4, "data.fraction": 1})
    source = load_source(recipe.data)
    stream = source.pixels
    assert isinstance(stream, Stream)
    return recipe, replace(source, pixels=replace(stream, read=lambda at: before_reading(at) or stream.read(at)))


def test_a_stream_is_decoded_ahead_and_no_further(tmp_path):
    read, third = [], threading.Event()
    _, source = streamed(tmp_path, lambda at: read.append(at) or (at == 2 and third.set()))
    fetched = batches.fetched(source.pixels, [np.array([at]) for at in range(10)], CPU)
    first = next(fetched)
    assert third.wait(60)
    fetched.close()
    assert read == [0, 1, 2] and np.array_equal(first, source.pixels[np.array([0])])


def test_a_buffer_that_is_not_pinned_is_copied_before_it_is_freed(monkeypatch):
    waits = []
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, non_blocking: waits.append(not non_blocking))
    list(batches.fetched(np.zeros((4, 2, 2, 3), np.uint8), batches.in_batches(np.arange(4), 1), torch.device("mps")))
    assert waits == [True] * 4


def test_a_run_of_single_images_can_be_timed():
    """The agent's last grid is 1 × 1, where plain BatchNorm refuses one image."""
    words = "method.name=agent model.depth=3 model.patch=4 train.batch_size=4 train.accumulate=4"
    recipe = load_recipe(TINY, words.split())
    source = load_source(recipe.data)
    assert measure(recipe, source).run_seconds(recipe, source) > 0


def test_under_torchrun_the_forecast_steps_on_one_workers_part_of_a_batch(tmp_path, monkeypatch):
    sizes, recipe, contents = [], load_recipe(TINY, ["train.batch_size=32"]), Contents()
    monkeypatch.setattr("bootvit.training.timing._step", lambda _, shard, size: sizes.append(size) or (1e-3, 0))
    fitting = Fitting(contents.source(recipe), contents, ProcessGroup(0, 4), None)
    fitting._seconds_left(recipe, None, contents.new_record(recipe), Folder.at(tmp_path))
    assert max(sizes) == 8


def test_the_estimate_counts_slow_decoding(tmp_path):
    one_at_a_time = threading.Lock()

    def wait(_):
        with one_at_a_time:
            time.sleep(0.005)

    recipe, source = streamed(tmp_path, wait)
    pace, train = measure(recipe, source), Classification(recipe, source, CPU)
    computing, loading = pace.work_seconds(recipe, source)
    assert loading >= 0.005 * recipe.train.steps * len(train.positions["train"]) / train.steps_per_epoch
    assert pace.run_seconds(recipe, source) == computing + loading
    assert replace(pace, loads_alongside=True).run_seconds(recipe, source) == max(computing, loading)
