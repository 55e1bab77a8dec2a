"""Runs that start from, or learn from, trained networks."""

import shutil

import pytest
import timm
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import bootvit
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.learner import Learner
from bootvit.training.loading import load_run
from bootvit.training.process_group import ProcessGroup
from helpers import TINY, photos, scene, write_images


def learner(settings):
    recipe = load_recipe(TINY, settings)
    return Learner(recipe, load_source(recipe.data), ProcessGroup())


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    bootvit.train(TINY, "method.name=scratch", out=(out := tmp_path_factory.mktemp("first")))
    return out


def test_a_run_or_its_export_is_the_start(first, tmp_path):
    bootvit.export(first, out=tmp_path)
    trained, images = load_run(first), torch.randint(256, (3, 8, 8, 3)).byte()
    for link in (first, tmp_path):
        started = learner({"model.init": link, "train.seed": 5})
        logits = started.method.vit.eval()(started.task.preprocess(images)).logits
        torch.testing.assert_close(logits, trained.network(trained.preprocess(images)).logits)


def test_a_higher_resolution_and_other_classes(first, tmp_path):
    settings = {"model.init": first, "data.source": photos(tmp_path), "data.image_size": 16, "model.patch": 2}
    vit, before = learner(settings | {"model.name": "vit_s"}).method.vit, load_run(first).network
    assert (vit.pos_embed.shape[1], vit.head.out_features) == (65, 2)
    assert torch.equal(vit.blocks[1].mlp.fc1.weight, before.blocks[1].mlp.fc1.weight)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.depth": 1}, "which this model lacks"),
        ({"model.depth": 3}, "is missing"),
        ({"model.heads": 4}, "has 2 heads"),
        ({"model.patch": 4}, "model.patch"),
        ({"data.val_fraction": 0.5}, "of this run's val images"),
        ({"model.init": "arm:first"}, "only a study has arms"),
        ({"model.init": "nowhere"}, "model.init: .* holds no run"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(first, tmp_path, settings, message):
    with pytest.raises(bootvit.InputError, match=message):
        bootvit.train(TINY, {"model.init": first} | settings, out=tmp_path)


@pytest.mark.parametrize("through", ["run", "export"])
def test_what_a_grandparent_saw_is_not_validated_on(tmp_path, through):
    other = write_images(tmp_path / "other", {f"{'ab'[n % 2]}/{n}.png": scene(n) for n in range(4)})
    small = TINY | {"model.name": "vit_s", "method.name": "scratch", "model.patch": 4, "data.image_size": 8}
    small |= {"data.fraction": 1, "train.steps": 1}
    ours = {"data.source": photos(tmp_path / "ours", 20)}
    bootvit.train(small, ours | {"data.val_fraction": 0}, out=tmp_path / "first")
    bootvit.train(small, {"data.source": other, "model.init": tmp_path / "first"}, out=tmp_path / "run")
    bootvit.export(tmp_path / "run", out=tmp_path / "export")
    shutil.rmtree(tmp_path / "first")
    with pytest.raises(bootvit.InputError, match="trained on 2 of this run's val images"):
        bootvit.train(small, ours | {"model.init": tmp_path / through, "data.image_size": 12}, out=tmp_path / "third")


def test_a_run_is_named_by_what_it_starts_from_and_not_by_where_that_lies(first, tmp_path):
    other = bootvit.train(TINY, ["train.seed=1"], out=tmp_path / "other")
    links = [first, shutil.copytree(first, tmp_path / "moved"), tmp_path / "other"]
    runs = [bootvit.train(TINY, {"model.init": link}, out=tmp_path / "out") for link in links]
    assert runs[0].trial_id == runs[1].trial_id != runs[2].trial_id
    assert runs[2].train_flops == pytest.approx(2 * other.train_flops)


def test_a_teacher_sees_the_students_images_in_its_own_terms(first):
    student = learner({"method": {"name": "distil", "teacher": first}, "train.seed": 3})
    teacher, images = load_run(first), torch.randint(256, (3, 8, 8, 3)).byte()
    taught = student.method.teacher(student.task.preprocess(images))
    torch.testing.assert_close(taught, teacher.network(teacher.preprocess(images)).logits)


def test_an_imagenet_teacher_is_fitted_to_the_classes():
    try:
        timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    except OSError:
        pytest.skip("needs the weights of timm/resnet18.a1_in1k")
    student = learner({"method": {"name": "distil", "teacher": "timm/resnet18.a1_in1k", "teacher_size": 64}})
    task, val = student.task, student.task.positions["val"]
    taught = student.method.teacher(task.preprocess(torch.from_numpy(task.source.pixels[val]))).argmax(1)
    assert (taught.numpy() == task.source.labels[val]).mean() > 0.5  # chance is 0.1


@pytest.mark.parametrize(
    "settings", ["method.name=scratch", "method.name=joint", "optim.sam=0.1", "method.name=distil"]
)
def test_the_flops_are_what_a_step_does(first, settings):
    run = learner([settings, f"method.teacher={first}", "model.width=48"])
    shard = next(run.task.shards(0, 0))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        run.step(shard, 0)
    assert run.image_flops * shard.size == pytest.approx(counter.get_total_flops(), rel=0.02)


def test_networks_with_equal_weights_are_counted_apart():
    fine, coarse = (learner({"method.name": "agent", "model.patch": patch}) for patch in (2, 4))
    assert fine.sizes["parameters"] == coarse.sizes["parameters"] and fine.sizes["macs"] > 2 * coarse.sizes["macs"]
