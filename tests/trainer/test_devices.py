"""Choosing a device, and preparing a plain model for it."""

import copy

import pytest
import torch
from timm.layers import BatchNormAct2d
from torch import nn

import bootvit
from bootvit.models import MODELS
from bootvit.models.mlit import MlitSettings
from bootvit.models.vit import VitSettings
from bootvit.recipe.resolve import load_recipe
from bootvit.registry import register
from bootvit.schema import TrainSettings
from bootvit.training import hardware
from bootvit.training.devices import prepare
from bootvit.training.devices.batch_norm import use_sync_batch_norm
from bootvit.training.weights import build_method
from helpers import TINY

CPU = torch.device("cpu")


@pytest.fixture
def failing_gpu(monkeypatch):
    """Makes the first work on a GPU fail with these words of PyTorch's."""

    def fail_with(words, listed):
        def refuse():
            raise RuntimeError(words)

        monkeypatch.setattr("torch.cuda._lazy_init", refuse)
        monkeypatch.setattr("torch.backends.cuda.is_built", lambda: True)
        monkeypatch.setattr("torch.cuda.is_available", lambda: listed)
        monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
        monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        hardware._note_idle_gpu.cache_clear()

    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    return fail_with


OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"


@pytest.mark.parametrize(
    ("asked", "listed", "words", "told"),
    [
        ("cuda", False, OLD_DRIVER, "driver does not match PyTorch.*12040.*Update the driver"),
        ("auto", True, "CUDA error: no kernel image is available for execution on the device", "no kernels for"),
        ("auto", True, "CUDA error: uncorrectable ECC error encountered\nCUDA kernel errors", r"failed \(.*ECC.*d\)"),
    ],
)
def test_a_gpu_that_cannot_compute_stops_the_run(failing_gpu, tmp_path, asked, listed, words, told):
    failing_gpu(words, listed)
    with pytest.raises(bootvit.InputError, match=f"train.device is {asked}.*{told}.*train.device=cpu"):
        bootvit.train(TINY | {"train.device": asked}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_auto_takes_the_cpu_only_if_no_gpu_was_booked_and_says_so(failing_gpu, monkeypatch, caplog):
    failing_gpu(OLD_DRIVER, listed=False)
    monkeypatch.setattr(hardware.log, "propagate", True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.choose_device(TrainSettings()) == CPU and not caplog.text
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert hardware.choose_device(TrainSettings()) == CPU and "driver does not match" in caplog.text
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with pytest.raises(hardware.GpuError, match="driver does not match"):
        hardware.choose_device(TrainSettings())


def test_a_macs_gpu_serves_one_worker_in_fp32(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    with pytest.raises(bootvit.InputError, match="no Apple GPU"):
        hardware.choose_device(TrainSettings(device="mps"))
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    device = hardware.choose_device(TrainSettings())
    assert (device.type, hardware.choose_precision(TrainSettings(), device)) == ("mps", "fp32")
    assert hardware.choose_device(TrainSettings(workers=2)) == CPU
    with pytest.raises(bootvit.InputError, match="several workers"):
        hardware.choose_device(TrainSettings(device="mps", workers=2))


@pytest.mark.parametrize("words", ["method.name=shared", "model.name=mlit_xxs"])
def test_preparing_keeps_the_weights_and_a_compiled_model_plain(words):
    method = build_method(load_recipe(TINY, [words]), {"classes": range(4)})
    weights, layers = method.state_dict(keep_vars=True), repr(method)
    prepare(method, CPU, compiled=True)
    assert repr(method) == layers
    prepare(method, CPU, single_images=True)
    assert repr(method) != layers
    assert [(name, id(w)) for name, w in method.state_dict(keep_vars=True).items()] == [
        (name, id(w)) for name, w in weights.items()
    ]


def test_sync_batch_norm_keeps_what_a_layer_does_besides():
    class Doubled(nn.BatchNorm2d):
        def forward(self, x):
            return 2 * super().forward(x)

    plain, x = nn.Sequential(nn.BatchNorm2d(3), BatchNormAct2d(3), Doubled(3)), torch.randn(5, 3, 2, 2)
    synced = copy.deepcopy(plain)
    weights = list(synced.parameters())
    use_sync_batch_norm(synced, lambda own: own)
    assert [isinstance(layer, nn.SyncBatchNorm) for layer in synced] == [True, True, False]
    assert list(map(id, synced.parameters())) == list(map(id, weights))
    torch.testing.assert_close(synced(x), plain(x))
    torch.testing.assert_close(synced.state_dict(), plain.state_dict())


def test_a_declared_patch_holds_at_any_size_and_a_fitted_one_follows_the_image(request):
    for name, family, patch in (("vit_16", VitSettings, 16), ("mlit_4", MlitSettings, 4)):
        register(name, family, patch=patch)
        request.addfinalizer(lambda name=name: MODELS.pop(name))

    def patches(name):
        sizes = ({"model.name": name, "data.image_size": size} for size in (32, 48, 224))
        return [load_recipe(size).model.patch for size in sizes]

    assert patches("vit_s") == patches("mlit_s") == [4, 4, 16]
    assert (patches("vit_16"), patches("mlit_4")) == ([16, 16, 16], [4, 4, 4])
    assert load_recipe({"model.name": "mlit_s", "data.source": "cifar10"}).model.patch == 3
