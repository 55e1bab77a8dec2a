import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bootvit.methods.losses import distillation, fade, feature_distance
from bootvit.methods.shared import align
from bootvit.recipe.resolve import load_recipe
from bootvit.training.weights import build_method
from helpers import TINY


def method_and_batch(**settings):
    torch.manual_seed(0)
    method = build_method(load_recipe(TINY | {"model.dropout": 0, "method": settings}), {"classes": range(4)})
    return method, (torch.randn(6, 3, 8, 8), torch.arange(6) % 4)


def test_distillation_check_values():
    s, t = torch.tensor([[2.0, 0, -1], [0, 1, 0]]), torch.tensor([[0.0, 1, 0], [0, 3, -2]])
    assert distillation(s, t, 4).item() == pytest.approx(1.132916, abs=2e-6)
    assert distillation(t, s, 4).item() == pytest.approx(1.202875, abs=2e-6)


@pytest.mark.parametrize(("adaptation", "expected"), [("sequence", 2.319875), ("pool2d", 1.747737)])
def test_feature_check_values(adaptation, expected):
    vit = torch.arange(15.0).sin().view(5, 3)[1:].view(1, 2, 2, 3)
    agent = torch.arange(48.0).cos().view(1, 3, 4, 4).permute(0, 2, 3, 1)
    assert feature_distance(vit, agent, adaptation).item() == pytest.approx(expected, abs=2e-6)
    assert feature_distance(agent, vit, adaptation).item() == pytest.approx(expected, abs=2e-6)


def test_decay():
    assert [fade(decay, 0.25) for decay in ("linear", "cosine", "none")] == pytest.approx([0.75, 0.853553, 1])


def test_the_objective_weighs_its_terms():
    method, batch = method_and_batch(alpha=0.5, beta=3, temperature=2)
    losses, vit, agent = method(batch, 0.25), method.vit(batch[0], True), method.agent(batch[0], True)
    mutual = distillation(vit.logits, agent.logits, 2) + distillation(agent.logits, vit.logits, 2)
    features = sum(feature_distance(v, a, "sequence") for v, a in zip(vit.blocks, agent.blocks, strict=True))
    torch.testing.assert_close([losses["mutual"], losses["features"]], [0.5 * mutual, 3 * 0.75 * features])
    losses["features"].backward()
    assert all(weight.grad is None for weight in method.agent.parameters())


@pytest.mark.parametrize(("agent", "step"), [([-1.0, 1], [0.5, 0.5]), ([1.0, 1], [1, 0.5])])
def test_align_check_values(agent, step):
    vit = torch.tensor([1.0, 0])
    assert ((vit + align(torch.tensor(agent), vit)) / 2).tolist() == step


@given(st.integers(0, 1000), st.sampled_from([0, 1e-6, 1, 1e3]))
def test_an_aligned_gradient_never_opposes(seed, scale):
    agent, vit = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(seed))
    assert (align(agent, scale * vit) * scale * vit).sum() >= -1e-5 * scale


@pytest.mark.parametrize("mode", ["tensor", "none"])
def test_one_backward_pass_gives_algorithm_1(mode):
    method, batch = method_and_batch(name="shared", align=mode)
    names, weights = zip(*method.named_parameters(), strict=True)
    losses, vit, agent = method(batch, 0.0), method.vit(batch[0]), method.agent(batch[0])
    own = (
        losses["vit_labels"] + losses["features"] + distillation(vit.logits, agent.logits, 4),
        losses["agent_labels"] + distillation(agent.logits, vit.logits, 4),
    )
    from_vit, from_agent = (torch.autograd.grad(loss, weights, materialize_grads=True) for loss in own)

    method.leaves()
    sum(method(batch, 0.0).values()).backward()
    method.adjust_gradients()
    conflicts = 0
    for name, weight, v, a in zip(names, weights, from_vit, from_agent, strict=True):
        expected = v + a
        if name.startswith("vit.") and a.any():
            rows = slice(32, None) if "qkv" in name else slice(None)  # queries and keys are the ViT's own
            v, a = v[rows], a[rows]
            conflicts += (v * a).sum() < 0
            if mode == "tensor" and (v * a).sum() < 0:
                a = a - (v * a).sum() / (v * v).sum() * v
            expected[rows] = (v + a) / 2
        torch.testing.assert_close(weight.grad, expected, atol=1e-5, rtol=1e-4)
    assert conflicts
