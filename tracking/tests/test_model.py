"""The network against the spec's check values, and against plain statements of its formulas."""

import math

import pytest
import torch
import torch.nn.functional as F

from bootvit import InputError
from bootvit.recipe.resolve import load_recipe
from bootvit_tracking.model.deformable import Deformable, shift
from bootvit_tracking.model.parts import bilinear, stepped
from bootvit_tracking.model.tracker import window_starts


def settings(name="taptr_v2_tiny", **keys):
    return load_recipe({"model": {"name": name, "handover": "rationed", **keys}}).model


def shaken(module):
    """Many layers start at zero, which would hide them from a test."""
    torch.manual_seed(0)
    for weight in module.parameters():
        weight.data += 0.03 * torch.randn_like(weight)
    return module.eval()


def problem(frames, asked):
    torch.manual_seed(1)
    return torch.rand(1, frames, 3, 32, 32) * 2 - 1, torch.tensor([asked]), torch.rand(1, len(asked), 2)


@pytest.mark.parametrize(
    ("name", "count"),
    [("taptr", 41_896_269), ("taptr_v2", 39_189_835), ("taptr_tiny", 352_775), ("taptr_v2_tiny", 317_927)],
)
def test_parameter_counts(name, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in settings(name).build().parameters()) == count


def test_check_values():
    places = torch.tensor([[[[0.5, 0.5], [0.25, 0.25], [0.625, 0.25], [0, 0]]]])
    assert bilinear(torch.tensor([[[[1.0, 2], [3, 4]]]]), places).flatten().tolist() == [2.5, 1, 1.75, 0.25]
    assert stepped(torch.tensor(0.25), torch.tensor(1.0)).item() == pytest.approx(0.4754, abs=1e-4)
    offsets = torch.tensor([[2.0, 0], [-2, 0], [0, 2], [0, -2]])
    assert shift(torch.tensor([2.0, 0, 0, 0]), offsets).tolist() == pytest.approx([1.23, 0], abs=1e-4)
    assert [[*window_starts(frames, 8)] for frames in (1, 8, 9, 24)] == [[0], [0], [0, 4], [0, 4, 8, 12, 16]]


@pytest.mark.parametrize("key_aware", [False, True])
@torch.no_grad()
def test_deformable_attention_sample_by_sample(key_aware):
    layer = shaken(Deformable(settings(width=16, heads=2, samples=3), key_aware))
    f, at, maps = torch.randn(2, 3, 16), torch.rand(2, 3, 2), [torch.randn(2, 16, 4, 6), torch.randn(2, 16, 2, 3)]
    frame, query, heads = 1, 2, []
    own, offsets = f[frame, query], layer.offsets(f[frame, query]).view(2, 2, 3, 2)
    for head in range(2):
        scores, values = [], []
        for scale, sample in ((scale, sample) for scale in range(2) for sample in range(3)):
            keys = maps[scale][frame]
            place = at[frame, query] + offsets[head, scale, sample] / torch.tensor([keys.shape[2], keys.shape[1]])
            key, value = (
                F.grid_sample(image[None], 2 * place.view(1, 1, 1, 2) - 1, align_corners=False).flatten()
                for image in (keys, layer.values(keys.permute(1, 2, 0)).permute(2, 0, 1))
            )
            scores.append(
                own @ key / math.sqrt(16) if key_aware else layer.weights(own).view(2, 2, 3)[head, scale, sample]
            )
            values.append(value.view(2, 8)[head])
        heads.append(torch.stack(scores).softmax(0) @ torch.stack(values))
    torch.testing.assert_close(layer(f, at, maps).content[frame, query], layer.output(torch.cat(heads)))


@pytest.mark.parametrize("name", ["taptr_tiny", "taptr_v2_tiny"])
@torch.no_grad()
def test_windows_masks_and_the_way_back(name):
    tracker, (video, frames, places) = shaken(settings(name).build()), problem(18, [0, 2, 13])
    whole = tracker(video, frames, places, earlier=True)
    assert whole.positions.shape[1:] == (1, 18, 3, 2) and whole.visibility.shape == (1, 18, 3)

    # The third point joins in the window from frame 8, which overwrites frames 8 on.
    forward, without = tracker(video, frames, places), tracker(video, frames[:, :2], places[:, :2])
    torch.testing.assert_close(forward.positions[:, :, :8, :2], without.positions[:, :, :8])
    assert not torch.allclose(forward.positions[:, :, 8:, :2], without.positions[:, :, 8:], atol=1e-5)

    mirrored = tracker(video.flip(1), 17 - frames, places)
    torch.testing.assert_close(whole.positions[:, :, :13, 2], mirrored.positions.flip(2)[:, :, :13, 2])
    torch.testing.assert_close(whole.positions[:, :, 13:], forward.positions[:, :, 13:])

    apart = tracker(video, frames, places, together=False)
    torch.testing.assert_close(apart.positions[..., 1:2, :], tracker(video, frames[:, 1:2], places[:, 1:2]).positions)


@pytest.mark.parametrize(
    "switch",
    [
        {"name": "taptr_tiny", "cost_volume": False},
        {"name": "taptr_tiny", "cross_attention": False},
        {"name": "taptr_tiny", "cost_refresh": "layer"},
        {"name": "taptr_tiny", "cost_refresh": "never"},
        {"encoder_depth": 1},
        {"self_attention": False},
        {"temporal_attention": False},
        {"content_update": False},
        {"key_aware": False},
        {"position_update": False},
        {"separate_weights": False},
        {"tau": 10000},
        {"handover": "always"},
        {"handover": "never"},
    ],
    ids=str,
)
def test_each_switch_changes_the_tracks_and_leaves_no_weight_unused(switch):
    usual, changed = shaken(settings(switch.get("name", "taptr_v2_tiny")).build()), shaken(settings(**switch).build())
    changed.load_state_dict(usual.state_dict(), strict=False)
    given = problem(28, [0, 0, 1])
    tracks = changed(*given)
    assert not torch.allclose(tracks.positions[-1], usual(*given).positions[-1], atol=1e-6)
    (tracks.positions.sum() + tracks.visibility.sum()).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in changed.parameters())


def test_the_full_size_runs_in_bf16_too():
    tracker = settings("taptr_v2", depth=1, encoder_depth=1, width=32, ffn_width=16, window=2).build()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        tracks = tracker.eval()(*problem(2, [0, 1]))
    assert tracks.positions.dtype == torch.float32 and tracks.positions.isfinite().all()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"model.name": "taptr", "model.heads": 7}, "multiple of the heads"),
        ({"model.name": "taptr_v2", "model.cross_attention": False}, "Turn off model.key_aware"),
        ({"model.name": "taptr", "method.name": "joint"}, "serves the task"),
        ({"model.name": "taptr", "data.mixup": 1}, "tracking has no such setting"),
    ],
)
def test_what_has_no_meaning_is_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        load_recipe(recipe)


def test_decoding_windows_again_saves_memory_and_changes_no_gradient(monkeypatch):
    tracker = shaken(settings().build()).train()

    def backward():
        kept, given = [], problem(12, [0, 5])
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            tracks = tracker(*given)
        loss = tracks.positions.sum() + tracks.visibility.sum()
        return sum(kept), torch.autograd.grad(loss, list(tracker.parameters()), allow_unused=True)

    less, gradients = backward()
    monkeypatch.setattr("bootvit_tracking.model.tracker.checkpoint", lambda decode, *inputs, **_: decode(*inputs))
    more, plain = backward()
    assert less < more
    torch.testing.assert_close(gradients, plain)
