"""DeiT, ViT-X, mLiT and the baselines, against their specs' check values and against timm."""

import pytest
import timm
import torch
from timm.layers import resample_abs_pos_embed
from timm.models.xcit import XCA
from timm.optim import param_groups_layer_decay
from torch import nn

from bootvit import InputError
from bootvit.methods.distil import DistilLoss, DistilSettings
from bootvit.methods.mae import reconstruction
from bootvit.models.attention import ChannelAttention, SparseAttention
from bootvit.models.base import Output
from bootvit.models.experts import Experts, gate, imbalance
from bootvit.models.vit import Shortcut
from bootvit.recipe.resolve import load_recipe
from bootvit.schema import OptimSettings
from bootvit.tasks.finetuning import resized_positions
from bootvit.training.average import Average
from bootvit.training.cost import count_macs, count_parameters
from bootvit.training.optim import build_optimisers, uphill
from bootvit.training.weights import build_method


def built(words, classes=10, device="meta"):
    recipe = load_recipe({"data.source": "cifar10", "method.name": "scratch"}, f"model.name={words}".split())
    with torch.device(device):
        return build_method(recipe, {"classes": range(classes)})


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), atol=2e-6, rtol=0)


@pytest.mark.parametrize(
    ("words", "classes", "parameters", "macs"),
    [
        ("deit_ti", 1000, 5_717_416, 1_253_683_200),
        ("deit_ti_distilled", 1000, 5_910_800, 1_261_003_776),
        ("deit_s", 1000, 22_050_664, 4_598_882_304),
        ("deit_s_distilled", 100, 21_743_432, None),
        ("deit_b", 10, 85_806_346, None),
        ("deit_b_distilled data.image_size=384", 1000, 87_630_032, 55_591_342_080),
        ("vitx_ti", 10, 5_554_030, 1_136_823_168),
        ("vitx_ti model.shortcut=0", 10, 5_526_382, 1_132_758_912),
        ("vitx_ti model.attention=softmax", 10, 5_553_994, 1_257_557_376),
        ("vitx_ti model.shortcut=3", 10, 5_535_598, None),
        ("vitx_s model.positions=false", 200, 21_722_384, None),
        ("vitx_s data.image_size=32", 10, 21_397_714, None),
        ("mlit_s", 100, 2_372_702, None),
        ("mlit_xs", 100, 1_215_244, None),
        ("mlit_xxs", 100, 662_245, None),
        ("resnet50", 10, 23_528_522, None),
        ("efficientnet_b2", 10, 7_715_084, None),
    ],
)
def test_sizes(words, classes, parameters, macs):
    network, side = built(words, classes).vit, 384 if "384" in words else 224
    assert count_parameters(network) == parameters
    if macs:
        assert count_macs(network, torch.empty(1, 3, side, side, device="meta")) == macs


@pytest.mark.parametrize(("size", "parameters"), [("s", 337_164), ("xs", 335_436), ("xxs", 333_276)])
def test_decoder_sizes(size, parameters):
    assert count_parameters(built(f"mlit_{size} method.name=mae").decoder) == parameters


def test_a_distilled_deit_gives_timms_heads():
    ours = built("deit_ti_distilled model.depth=2 data.image_size=32 model.patch=16", device="cpu").vit.eval()
    theirs = timm.create_model("deit_tiny_distilled_patch16_224", depth=2, img_size=32, num_classes=10)
    theirs.load_state_dict(ours.state_dict())
    theirs.set_distilled_training(True)
    output = ours(images := torch.randn(3, 3, 32, 32))
    torch.testing.assert_close([output.heads, output.logits], [theirs(images), theirs.eval()(images)])


@pytest.mark.parametrize(("fusion", "chosen"), [("logits", 2), ("softmax", 1)])
def test_fusion_check_values(fusion, chosen):
    vit = built(f"deit_ti_distilled model.depth=1 data.image_size=16 model.fusion={fusion}", 3, "cpu").vit
    for head, logits in ((vit.head, [3.0, 0, 2]), (vit.head_dist, [-3.0, 3, 2])):
        head.load_state_dict({"weight": torch.zeros(3, 192), "bias": torch.tensor(logits)})
    assert vit(torch.zeros(1, 3, 16, 16)).logits.argmax() == chosen


@pytest.mark.parametrize(
    ("settings", "two_heads", "total"),
    [
        ({}, True, 0.743566),
        ({}, False, 0.957606),
        ({"targets": "soft", "teacher_weight": 0.1}, True, 0.498449),
        ({"targets": "soft", "teacher_weight": 0.1, "per_class": True}, True, 0.470713),
    ],
)
def test_distillation_check_values(settings, two_heads, total):
    z_c, z_d, z_t = torch.tensor([[[2.0, 1, 0], [0, 1, -1]], [[1, 2, 0], [0, 0, 1]], [[0, 3, 1], [2, 0, 1]]])
    student, labels = Output(z_c, [], (z_c, z_d) if two_heads else None), 0.9 * torch.eye(3)[:2] + 0.1 / 3
    close(sum(DistilLoss(DistilSettings(**settings))(student, z_t, labels).values()), total)


def test_positions_are_resized_as_deit_does():
    table = torch.randn(1, 2 + 16, 5)
    expected = resample_abs_pos_embed(table, [7, 7], num_prefix_tokens=2, antialias=False)
    torch.testing.assert_close(resized_positions(table, 2 + 49), expected)


def test_cross_covariance_attention_is_timms():
    theirs, x = XCA(12, num_heads=3, qkv_bias=True), torch.randn(2, 7, 12)
    theirs.temperature.data.uniform_(0.5, 2)
    ours = ChannelAttention(nn.Linear(12, 36), nn.Linear(12, 12), 3, 0)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close([ours(x), ours(x, 1)], [theirs(x), theirs(x)[:, :1]])


def test_shortcut_check_values():
    shortcut, x = Shortcut(1, 2), torch.tensor([[[5.0], [1], [2], [-1], [0]]])
    shortcut.conv.load_state_dict(
        {"weight": torch.tensor([[[[0.0, 0, 0], [0, 1, 2], [0, 3, 0]]]]), "bias": torch.zeros(1)}
    )
    close(shortcut.eval()(x).flatten(), [0, 4.274357, 1.954490, -0.158654, 0])
    close(shortcut.train()(x).flatten(), [0, 0.379815, -0.813873, -2.547098, -0.785985])


@pytest.mark.parametrize("span", [1, 2])
def test_a_shortcut_reads_the_raw_input_of_its_span(span):
    vit = built(f"vitx_ti model.depth=4 model.shortcut={span} data.image_size=8", device="cpu").vit.eval()
    images = torch.randn(2, 3, 8, 8)
    x = torch.cat([vit.cls_token.expand(2, -1, -1), vit.patch_embed["proj"](images).flatten(2).mT], 1) + vit.pos_embed
    for index, shortcut in enumerate(vit.shortcuts):
        x = nn.Sequential(*vit.blocks[span * index : span * (index + 1)])(x) + shortcut(x)
    torch.testing.assert_close(vit(images).logits, vit.head(vit.norm(x[:, 0])))


def test_entmax_follows_its_closed_form():
    # Two live scores s and 0 give (s/2 − τ)² + τ² = 1; the third is cut to zero.
    weights = SparseAttention(None, None, 1, 0).weights(torch.ones(1, 1), torch.tensor([[0.4], [0], [-5]]))
    close(weights, [[0.64, 0.36, 0]])


@pytest.mark.parametrize(
    ("noise", "load", "loss", "squared"),
    [
        ([0.0, 0, 0], [1.135905, 1.682689, 1.157305], 0.005001, 0.001321),
        ([0, -1.5, 0.5], [1.152446, 1.532807, 1.690113], 0.007546, 0.003838),
    ],
)
def test_gate_check_values(noise, load, loss, squared):
    z = torch.tensor([[2.0, 1, 0], [0, 1, 3]])
    weights, usage = gate(z, torch.ones(2, 3), z + torch.tensor([noise, [0, 0, 0]]), 2)
    close(weights[1], [0, 0.119203, 0.880797])
    close(usage[1], load)
    close(0.01 * torch.stack([imbalance(usage, 1), imbalance(usage, 2)]), [loss, squared])


def test_expert_and_pretraining_check_values():
    experts = Experts(1, 1, 3, 2).eval()
    values = {"own": ([1, -1, 9], [0] * 3), "value": ([2], [0]), "out": ([3], [0.5]), "gate": ([2, 1, 0] * 2, [0] * 6)}
    for name, (weight, bias) in values.items():
        getattr(experts, name).load_state_dict({"weight": torch.tensor(weight)[:, None], "bias": torch.tensor(bias)})
    close(experts(torch.ones(1, 1, 1))[0].flatten(), [3.272703])
    errors = torch.tensor([1.0, 1, 2, 1]).view(1, 4, 1)
    close(sum(reconstruction(errors, 0 * errors, torch.tensor([[2, 0, 3, 1]]), 1, 0.1).values()), 1.4)


def test_the_encoder_never_sees_a_hidden_patch():
    method, images = built("mlit_xxs method.name=mae", device="cpu").eval(), torch.randn(1, 3, 36, 36).requires_grad_()
    seen = []
    method.decoder.register_forward_hook(lambda _, given, result: seen.append(result[0]))
    method((images, None), 0.0)
    slopes = method.vit.patches(torch.autograd.grad(seen[0].square().sum(), images)[0])
    assert (slopes != 0).any(2).sum() == 36


def test_sam_steps_with_the_gradient_from_uphill():
    line = nn.Linear(2, 1, bias=False)
    line.weight.data = torch.tensor([[3.0, 4]])

    (line.weight.square().sum() / 2).backward()
    with uphill(line, 0.5):
        (line.weight.square().sum() / 2).backward()
    close(torch.cat([line.weight, line.weight.grad]), [[3, 4], [3.3, 4.4]])


def test_the_average_follows_its_recurrence():
    weight = torch.zeros(())
    average = Average({"w": weight}, 0.5)
    for step in (100, 101):
        weight += 4
        average.update(step)
    with average.applied():
        assert weight == 5
    assert weight == 8


def test_rates_and_decay_by_layer_are_timms():
    method = built("deit_ti_distilled model.depth=3")
    settings, names = OptimSettings(layer_decay=0.5, decay_all=False), {w: n for n, w in method.vit.named_parameters()}
    groups = build_optimisers(settings, method)[0].param_groups
    ours = {names[w]: (g["share"], g["weight_decay"]) for g in groups for w in g["params"]}
    model = timm.create_model("deit_tiny_distilled_patch16_224", depth=3)
    groups = param_groups_layer_decay(model, 0.05, model.no_weight_decay(), layer_decay=0.5)
    names = {w: n for n, w in model.named_parameters()}
    theirs = {names[w]: (g["lr_scale"], g["weight_decay"]) for g in groups for w in g["params"]}
    for name in ours:  # timm counts the final norm with the last block, and the position table with the patches
        assert name.startswith("norm.") or ours[name] == theirs[name], name


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("resnet50 method.name=joint", "an agent derives from a ViT"),
        ("mlit_xs method.name=shared", "no attention and MLP that an agent could use"),
        ("vit_s method.name=mae", "Use an mlit size"),
        ("vit_s method.name=distil", "needs a teacher"),
        ("mlit_xs model.attention=xca", "mlit_xs has no such part"),
        ("vitx_ti model.shortcut=5", "a span that divides"),
        ("timm/resnet19", "Did you mean resnet"),
        ("timm/vit_tiny_patch16_224 data.image_size=8", "does not take 8 px"),
    ],
)
def test_what_cannot_combine_is_refused_with_the_reason(words, reason):
    with pytest.raises(InputError, match=reason):
        built(words)
