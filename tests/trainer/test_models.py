import pytest
import timm
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from bootvit.models import MODELS
from bootvit.models.attention import Attention
from bootvit.models.conv import PrivateConv, SharedConv, offsets
from bootvit.models.vit import Vit
from bootvit.recipe.resolve import load_recipe
from bootvit.training.cost import count_macs, count_parameters
from bootvit.training.weights import build_method


def paper(classes, *overrides):
    with torch.device("meta"):
        return build_method(load_recipe({"data.source": "cifar10"}, overrides), {"classes": range(classes)})


@pytest.mark.parametrize(
    ("overrides", "ten", "hundred", "gmac"),
    [
        ("method.name=scratch", 6_276_394, 6_302_404, 1.35),
        ("method.name=scratch model.name=vit_b", 21_669_514, 21_704_164, 4.60),
        ("method.name=agent method.agent=base", 8_702_506, 8_728_516, 1.70),
        ("method.name=agent", 8_656_746, 8_682_756, 1.91),
        ("method.name=agent method.agent=base model.name=vit_b", 25_118_602, 25_153_252, None),
        ("method.name=agent model.name=vit_b", 25_054_410, 25_089_060, None),
    ],
)
def test_sizes_match_the_released_code(overrides, ten, hundred, gmac):
    small, large = (paper(classes, *overrides.split()).networks()[""] for classes in (10, 100))
    assert (count_parameters(small), count_parameters(large)) == (ten, hundred)
    if gmac:
        assert count_macs(small, torch.empty(1, 3, 224, 224, device="meta")) / 1e9 == pytest.approx(gmac, abs=0.005)


@pytest.mark.parametrize(("name", "expected"), [("joint", 14_985_160), ("shared", 6_514_504)])
def test_both_networks_together(name, expected):
    assert sum(weight.numel() for weight in paper(100, f"method.name={name}").parameters()) == expected


@pytest.mark.parametrize("name", ["vit_s", "vit_b"])
def test_the_vit_gives_timms_logits(name):
    torch.manual_seed(0)
    settings = MODELS[name](depth=2)
    ours = Vit(settings, 64, 7).eval()
    for weight in ours.parameters():  # so that zero biases and unit scales hide nothing
        weight.data += 0.02 * torch.randn_like(weight)
    shape = {"embed_dim": settings.width, "depth": 2, "num_heads": settings.heads}
    norm = lambda width, **_: torch.nn.LayerNorm(width, settings.norm_eps)  # noqa: E731
    theirs = timm.models.VisionTransformer(64, 16, num_classes=7, norm_layer=norm, **shape).eval()
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(3, 3, 64, 64)
    torch.testing.assert_close(ours(images).logits, theirs(images))


def shifted(x, row, column):
    """Φ_h X, written out."""
    side, reach = x.shape[1], 4
    return F.pad(x, (0, 0, *[reach] * 4))[:, reach + row : reach + row + side, reach + column : reach + column + side]


@pytest.mark.parametrize("heads", [1, 2, 4, 5, 6, 8, 9, 12])
def test_convolutions_follow_the_formula(heads):
    torch.manual_seed(0)
    width, window = 2 * heads, [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)]
    attention = Attention(torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width), heads, 0)
    private, x = PrivateConv(width, heads), torch.randn(2, 5, 5, width)
    for bias in (attention.qkv.bias, attention.proj.bias):
        bias.data.normal_()
    values, outputs = attention.qkv.weight[2 * width :].split(2), attention.proj.weight.split(2, 1)
    terms = [shifted(x, *offset) @ (o @ v).T for offset, v, o in zip(offsets(heads), values, outputs, strict=True)]
    torch.testing.assert_close(SharedConv(attention)(x), sum(terms) + attention.proj.bias)

    taps = window[:heads] if 5 <= heads <= 9 else window
    terms = [shifted(x, *offset) @ weight.T for offset, weight in zip(taps, private.weight.unbind(1), strict=True)]
    torch.testing.assert_close(private(x), sum(terms) + private.bias)


def test_offsets():
    assert offsets(6) == [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 0), (0, 1)]
    assert offsets(3) == [(0, 0), (-1, 0), (0, -1)]
    assert len(set(offsets(16))) == 16


@pytest.mark.parametrize(("name", "sides"), [("vit_s", [28, 14, 7, 7, 7, 7]), ("vit_b", [28] * 3 + [14] * 6 + [7] * 3)])
def test_the_res_like_agents_grids(name, sides):
    blocks = paper(10, f"model.name={name}").agent(torch.empty(2, 3, 224, 224, device="meta"), True).blocks
    assert [block.shape[1] for block in blocks] == sides
    assert paper(10, "model.depth=2").agent.pools == [0]


@given(
    depth=st.integers(1, 4),
    heads=st.integers(1, 12),
    patch=st.sampled_from([1, 2, 3, 4, 7, 16, 20]),
    side=st.integers(2, 5),
    method=st.sampled_from(["joint", "shared"]),
    agent=st.sampled_from(["base", "res-like"]),
    adaptation=st.sampled_from(["sequence", "pool2d"]),
    model=st.sampled_from(["vit_s", "vit_b", "vitx_ti", "deit_ti_distilled"]),
)
def test_an_agent_derives_from_any_vit(depth, heads, patch, side, method, agent, adaptation, model):
    recipe = {
        "data": {"image_size": patch * side},
        "model": {"name": model, "depth": depth, "heads": heads, "width": 2 * heads, "patch": patch},
        "method": {"name": method, "agent": agent, "adaptation": adaptation},
    }
    networks = build_method(load_recipe(recipe), {"classes": range(3)})
    sum(networks((torch.randn(2, 3, patch * side, patch * side), torch.tensor([0, 2])), 0.0).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in networks.parameters())
