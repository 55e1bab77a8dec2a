"""Muon, the local start and the feature term, each against something independent."""

import math

import pytest
import timm
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from bootvit import InputError
from bootvit.methods.guidance import Guidance, spread_evenly
from bootvit.models.bridge import Timm
from bootvit.models.guide_cnn import GuideCnn
from bootvit.models.local_start import NEIGHBOURS
from bootvit.recipe.resolve import load_recipe
from bootvit.schema import OptimSettings
from bootvit.training.cost import count_macs
from bootvit.training.muon import MOMENTUM, Muon, orthogonalised, update_flops
from bootvit.training.optim import hidden_matrices, learning_rate
from bootvit.training.weights import build_method


def method_of(*words):
    torch.manual_seed(0)
    recipe = load_recipe({"train.preset": "fast", "data.source": "cifar10", "train.flops": 1e12}, words)
    return recipe, build_method(recipe, {"classes": range(10)})


def test_muon_follows_pytorchs():
    torch.manual_seed(0)
    shapes = [(16, 48), (48, 16), (16, 16), (8, 4, 3, 3)]
    ours = [torch.randn(shape).mul_(0.1).requires_grad_() for shape in shapes]
    theirs = [weight.detach().flatten(1).clone().requires_grad_() for weight in ours]
    before = [weight.detach().clone() for weight in theirs]
    muon = Muon([{"params": ours, "weight_decay": 0.5}], 0.02)
    reference = torch.optim.Muon(theirs, 0.02, 0.5, MOMENTUM, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.flatten(1).clone()
        muon.step(), reference.step()
    for own, other, start in zip(ours, theirs, before, strict=True):
        assert (own.flatten(1) - other).norm() < 0.03 * (other - start).norm()  # PyTorch's works in bf16


def test_muon_evens_the_singular_values_and_leaves_a_zero_gradient():
    matrices = torch.stack([torch.eye(4, 6) * torch.tensor([[100], [30], [10], [3]]), torch.zeros(4, 6)])
    uneven, zero = orthogonalised(matrices)
    assert ((torch.linalg.svdvals(uneven) - 1).abs() < 0.35).all() and not zero.any()


def test_muons_arithmetic_is_counted():
    weights = [torch.ones(shape, requires_grad=True) for shape in ((6, 10), (10, 6), (4, 2, 3, 3))]
    sum(weight.sum() for weight in weights).backward()
    with FlopCounterMode(display=False) as counter:
        Muon([{"params": weights}], 0.1).step()
    assert update_flops(weights) == counter.get_total_flops()


def test_muon_steps_the_hidden_matrices_only():
    recipe, method = method_of("method.name=joint", "method.agent=cheap", "model.depth=1", "model.shortcut=1")
    names = {weight: name for name, weight in method.named_parameters()}
    block = [f"vit.blocks.0.{layer}.weight" for layer in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")]
    convolutions = [f"agent.stages.{index}.conv.weight" for index in range(5)]
    assert [names[weight] for weight in hidden_matrices(recipe.optim, method)] == block + convolutions


def test_the_linear_schedule():
    settings = OptimSettings(lr=2, warmup=0.2, schedule="linear")
    assert [learning_rate(settings, step, 10) for step in (0, 1, 2, 4, 9)] == pytest.approx([1, 2, 2, 1.5, 0.25])


def test_under_the_local_start_each_head_reads_its_own_neighbour():
    vit = method_of()[1].vit.eval()
    for number, weights in enumerate(vit.attention(torch.randn(16, 3, 32, 32))):
        for head in range(4):
            down, across = NEIGHBOURS[(4 * number + head) % 8]
            read = weights[:, head, 1:].mean(0).argmax(1).view(8, 8)
            assert torch.equal(read[1:-1, 1:-1], torch.arange(64).view(8, 8)[1:-1, 1:-1] + 8 * down + across)


@pytest.mark.parametrize("words", ["model.attention=xca", "model.positions=false", "model.heads=24"])
def test_the_local_start_is_left_out_where_it_cannot_work_and_refused_if_asked_for(words):
    assert not method_of(words)[0].model.local_start
    with pytest.raises(InputError, match="local_start needs"):
        method_of(words, "model.local_start=true")


def test_blocks_pair_evenly_up_to_the_last():
    assert [spread_evenly(depth, 4) for depth in (1, 2, 4, 7)] == [[3], [0, 3], [0, 1, 2, 3], [0, 1, 1, 1, 2, 3, 3]]


def test_the_feature_term_by_hand():
    torch.manual_seed(0)
    tokens, guide = torch.randn(2, 4, 4, 6, requires_grad=True), torch.randn(2, 2, 2, 5, requires_grad=True)
    guidance = Guidance([6], [5], "pool2d")
    mapped = guidance.adapters[0](tokens.view(2, 2, 2, 2, 2, 6).mean((2, 4)))
    standard = (guide - guide.mean(-1, True)) / guide.std(-1, correction=0, keepdim=True)
    distance = guidance([tokens], [guide])
    assert distance.item() == pytest.approx(F.mse_loss(mapped, standard).item(), rel=1e-3)
    distance.backward()
    assert guide.grad is None and tokens.grad.any()


@pytest.mark.parametrize("size", [2, 8, 21, 28, 64, 224])
def test_the_guide_takes_any_size_at_about_one_cost(size):
    guide, images = GuideCnn(12, size, 10), torch.zeros(1, 3, size, size)
    assert [grid.shape[-1] for grid in guide.eval()(images, True).blocks] == guide.block_widths
    assert count_macs(guide, images) < 2 * count_macs(GuideCnn(12, 32, 10), torch.zeros(1, 3, 32, 32))


def test_a_timm_cnn_shows_its_last_four_stages():
    model, images = timm.create_model("resnet10t").eval(), torch.randn(1, 3, 64, 64)
    output = Timm(model).with_stages(images)
    assert [math.prod(grid.shape[1:3]) for grid in output.blocks] == [256, 64, 16, 4]
    torch.testing.assert_close(output.blocks[-1].permute(0, 3, 1, 2), model.forward_features(images))
    torch.testing.assert_close(output.logits, model(images))
