"""What was changed for speed gives what the plain formulas give."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plain
from bootvit.models.attention import DotProductAttention
from bootvit.recipe.resolve import load_recipe
from bootvit.training.devices import cpu_dropout as masks
from bootvit.training.devices import prepare
from bootvit.training.weights import build_method

CPU = torch.device("cpu")


def both(settings, compiled=False):
    torch.manual_seed(0)
    recipe = load_recipe({"data.image_size": 16, "model": {"depth": 3, "width": 24, "heads": 3, "patch": 4}}, settings)
    method = build_method(recipe, {"classes": range(5)})
    prepare(method, CPU, compiled=compiled)
    return recipe, method, dict(method.named_parameters()), (torch.randn(7, 3, 16, 16), torch.arange(7) % 5)


@pytest.mark.parametrize(("chunk", "compiled"), [(2**22, False), (4000, False), (4000, True)])
@pytest.mark.parametrize("settings", ["method.name=scratch", "method.name=joint", "method.beta=0", "method.alpha=0"])
def test_losses_and_gradients_are_the_plain_ones(monkeypatch, settings, chunk, compiled):
    monkeypatch.setattr("bootvit.training.devices.cpu.CHUNK_VALUES", chunk)
    recipe, method, weights, batch = both([settings, "model.dropout=0"], compiled)
    losses = sum(method(batch, 0.0).values()), plain.objective(weights, recipe, *batch)
    ours, theirs = ([loss, *torch.autograd.grad(loss, list(weights.values()))] for loss in losses)
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


def test_they_are_with_dropout_too_given_the_same_masks():
    recipe, method, weights, batch = both(["model.dropout=0.3"])
    torch.manual_seed(1)
    loss = sum(method(batch, 0.0).values())

    def drop(x):
        if x.ndim == 4 and x.shape[1] != 3:  # the agent's hidden layer, whose mask is drawn channels-last
            return drop(x.permute(0, 2, 3, 1).flatten(1, 2)).mT.reshape(x.shape)
        return x * masks.keep_mask(x.shape, 0.3) / 0.7

    torch.manual_seed(1)
    losses = loss, plain.objective(weights, recipe, *batch, drop)
    ours, theirs = ([loss, *torch.autograd.grad(loss, list(weights.values()))] for loss in losses)
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


def test_bf16_stays_close():
    recipe, method, weights, batch = both(["model.dropout=0"])
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(method(batch, 0.0).values())
    losses = loss, plain.objective(weights, recipe, *batch)
    ours, theirs = (torch.cat([g.flatten() for g in torch.autograd.grad(x, list(weights.values()))]) for x in losses)
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=0.01)
    assert torch.cosine_similarity(ours, theirs, 0) > 0.999


@pytest.mark.parametrize("shared_heads", [1, 2, 6])
def test_attention_in_bf16_is_pytorchs(shared_heads):
    torch.manual_seed(0)
    q, (k, v) = torch.randn(2, 6, 5, 8), torch.randn(2, 2, shared_heads, 9, 8)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
    prepare(attend := DotProductAttention(), CPU)
    torch.testing.assert_close(attend(q.bfloat16(), k.bfloat16(), v.bfloat16()).float(), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize(("side", "kernel", "stride"), [(1, 3, 2), (3, 7, 4), (5, 3, 2)])
def test_a_map_narrower_than_the_stride_gets_its_true_gradient_in_bf16(side, kernel, stride):
    torch.manual_seed(0)
    conv, x = torch.nn.Conv2d(48, 48, kernel, stride, kernel // 2), torch.randn(16, 48, side, side)
    (expected,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
    prepare(conv, CPU, precision="bf16")
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = torch.autograd.grad(conv(x).float().square().sum(), conv.weight)
    assert (found - expected).norm() < 0.02 * expected.norm()


@given(st.floats(1e-4, 0.999), st.integers(0, 1000))
def test_masks_drop_independently_at_the_exact_rate(rate, seed):
    torch.manual_seed(seed)
    dropped, again = (1 - masks.keep_mask(torch.Size([2_000_001]), rate).float() for _ in range(2))
    for events, chance in ((dropped, rate), (dropped[1:] * dropped[:-1], rate**2), (dropped * again, rate**2)):
        assert events.mean().item() == pytest.approx(chance, abs=6 * (chance * (1 - chance) / 2e6) ** 0.5 + 1e-6)
