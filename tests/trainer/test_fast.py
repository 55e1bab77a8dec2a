"""The `fast` preset: its values, and the guide that it trains first."""

import logging

import pandas as pd
import pytest
import timm
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import bootvit
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe, stored_recipe
from bootvit.tasks.presets import FAST as PRESET
from bootvit.tasks.sizing import Extent, fast_sizes
from bootvit.training.identity import run_name
from bootvit.training.learner import Learner
from bootvit.training.loading import load_run
from bootvit.training.process_group import ProcessGroup
from helpers import TINY, outcome, photos, trials, weights

FAST = TINY | {"train.preset": "fast", "method.guide_width": 4}


def learner(*words):
    recipe = load_recipe(FAST, words)
    return Learner(recipe, load_source(recipe.data), ProcessGroup())


def test_fast_is_the_default_on_ones_own_images_unless_a_model_is_named(tmp_path):
    own = {"data.source": photos(tmp_path)}
    choices = [own, own | {"model.name": "vit_xs"}, own | {"method.name": "mae"}, {"data.source": "cifar10"}, {}]
    assert [load_recipe(keys).train.preset for keys in choices] == ["fast", *["paper"] * 4]
    assert load_recipe(own, "train.preset=paper").data.image_size == 224
    assert not load_recipe(own).data.flip


def test_any_key_overrides_the_preset_which_is_no_part_of_a_runs_name():
    keys = {"optim.name": "adamw", "model.depth": 5, "data.image_size": 48, "train.batch_size": 7, "train.epochs": 3}
    recipe = load_recipe({"train.preset": "fast", "data.source": "cifar10"}, keys)
    assert keys.items() <= recipe.flat().items()
    assert (recipe.train.flops, recipe.model.patch) == (None, 6)
    assert load_recipe(recipe.flat()) == recipe
    assert run_name(load_recipe(recipe.flat(), "train.preset=paper"), "data") == run_name(recipe, "data")


@pytest.mark.parametrize("model", ["deit_ti_distilled", "vitx_ti", "mlit_xxs", "resnet50", "guide_cnn"])
def test_a_named_model_keeps_its_size(model):
    fast, paper = (load_recipe({"train.preset": name, "model.name": model}) for name in ("fast", "paper"))
    assert (fast.optim.name, fast.train.flops) == ("muon", None)
    assert getattr(fast.model, "width", None) == getattr(paper.model, "width", None)


@pytest.mark.parametrize("side", [5, 28, 64])
def test_the_sizes_hold_from_a_hundred_images_to_a_million(side):
    widths = []
    for images in (100, 1_000, 10_000, 100_000, 1_000_000):
        recipe = stored_recipe(PRESET | fast_sizes(PRESET, Extent(images, side)))
        run = Learner(recipe, load_source(recipe.data), ProcessGroup())
        assert side <= recipe.data.image_size < side + recipe.model.patch
        assert recipe.method.guide_share * recipe.train.flops == pytest.approx(run.spent)
        flops_an_image = run.image_flops + run.update_flops / recipe.train.batch_size
        assert (recipe.train.flops - run.spent) / flops_an_image / images > 2  # epochs
        widths.append(recipe.model.width)
    assert widths == sorted(widths) and widths[0] < widths[-1]


def test_randaugment_comes_in_where_the_guide_would_overfit():
    def policy(*words):
        return load_recipe({"train.preset": "fast", "data.source": "cifar10", "train.flops": 1.5e13}, words).data.policy

    assert policy("data.fraction=0.05") == "rand"
    assert policy() == policy("data.source=digits") == policy("data.fraction=0.05", "data.policy=none") == "none"


def test_both_stages_are_paid_for_and_only_the_vit_is_a_result(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "bootvit"):
        record = bootvit.train(FAST, "train.flops=2e9", out=tmp_path)
    (run,), (guide,) = (trials(out).to_dict("records") for out in (tmp_path, tmp_path / "guides"))
    assert "Training will take about" in caplog.text
    assert 0.9 < guide["train_flops"] / (PRESET["method.guide_share"] * 2e9) <= 1
    assert 0.9 < run["train_flops"] / 2e9 <= 1
    assert outcome(tmp_path)["train_flops"].min() > guide["train_flops"]
    assert run["guide_test_accuracy"] == guide["test_accuracy"]

    bootvit.export(tmp_path, out=tmp_path / "vit")
    stock, images = timm.create_model(f"local-dir:{tmp_path}/vit", pretrained=True).eval(), torch.randn(3, 3, 8, 8)
    torch.testing.assert_close(stock(images), load_run(tmp_path).network(images).logits)
    assert record.parameters == sum(weight.numel() for weight in stock.parameters())


def test_it_resumes_within_the_guide_which_then_serves_other_vits(tmp_path):
    recipe, seen = FAST | {"train.checkpoint_seconds": 0}, []
    bootvit.train(recipe, out=tmp_path / "whole")

    def crash(record):
        if record.step == 8:
            raise MemoryError("injected")

    def note(record):
        seen.append((record.arm, record.step))

    with pytest.raises(MemoryError):
        bootvit.train(recipe, out=tmp_path / "broken", progress=crash)
    bootvit.train(recipe, out=tmp_path / "broken", progress=note)
    assert seen[0] == ("guide", 8)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    pd.testing.assert_frame_equal(outcome(tmp_path / "broken"), outcome(tmp_path / "whole"), check_exact=True)

    seen.clear()
    bootvit.train(recipe, ["model.depth=1", "optim.lr=1e-3", "method.beta=1"], out=tmp_path / "broken", progress=note)
    assert seen[0] == ("default", 1) and len(trials(tmp_path / "broken/guides")) == 1


def test_a_diverged_guide_ends_the_run(tmp_path):
    record = bootvit.train(FAST, "method.guide_lr=1e30", out=tmp_path)
    assert record.status == "diverged" and "method.guide_lr" in record.error
    assert trials(tmp_path)["status"].tolist() == ["diverged"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.flops=1e6", "train.flops leaves no step"),
        ("method.guide=nowhere", "method.guide: .* holds no run"),
        ("method.name=guided model.name=resnet50", "resnet50 has none"),
        ("method.name=shared method.agent=cheap", "no weights that a ViT could share"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, words, message):
    with pytest.raises(bootvit.InputError, match=message):
        bootvit.train(FAST, words.split(), out=tmp_path, progress=pytest.fail)


@pytest.mark.parametrize("words", ["method.alpha=1", "method.beta=0", "method.name=joint method.guide=auto"])
def test_the_flops_are_what_a_step_does(words):
    run = learner(*words.split(), "model.width=48")
    shard = next(run.task.shards(0, 0))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        run.step(shard, 0)
    assert run.image_flops * shard.size + run.update_flops == pytest.approx(counter.get_total_flops(), rel=0.02)


def test_an_imagenet_cnn_guides_and_stays_frozen():
    try:
        timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    except OSError:
        pytest.skip("needs the weights of timm/resnet18.a1_in1k")
    run = learner("method.guide=timm/resnet18.a1_in1k", "method.guide_size=32", "method.alpha=1")
    shard = next(run.task.shards(0, 0))
    before = run.method.run_guide(shard.batch[0])
    first, *_, last = (run.step(shard, step) for step in range(5))
    assert last["guide_features"] < first["guide_features"]
    assert before.logits.shape[1] == 10 and torch.equal(before.logits, run.method.run_guide(shard.batch[0]).logits)
