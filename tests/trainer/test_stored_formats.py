"""Results and checkpoints from every released format still open. `stored/` is never regenerated."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

import bootvit
import bootvit_analysis
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.identity import run_name
from helpers import awkward_photos, trials

STORED = Path(__file__).parent.with_name("stored")
BY_EPOCH = ["method.decay_by=epoch"]  # the stored runs have a budget in steps, and their β fell epoch by epoch


@pytest.fixture
def first_format(tmp_path):
    return shutil.copytree(STORED / "format_1", tmp_path / "stored")


def test_a_checkpoint_resumes(first_format):
    steps = []
    record = bootvit.train(
        first_format / "recipe.yaml", BY_EPOCH, out=first_format / "run", progress=lambda r: steps.append(r.step)
    )
    expected = json.loads((first_format / "last_epoch.json").read_text())
    assert steps[0] == 8
    assert {key: record.history[-1][key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert len(trials(first_format / "run")) == 1


def test_runs_that_decayed_by_epoch_are_not_mixed_with_those_that_decay_by_step(first_format):
    (checkpoint,) = first_format.glob("run/runs/*/checkpoint.safetensors")
    before, steps = checkpoint.read_bytes(), []
    keys = ["train.report=false"]
    bootvit.train(first_format / "recipe.yaml", keys, out=first_format / "run", progress=lambda r: steps.append(r.step))
    assert (steps[0], len(trials(first_format / "run")), checkpoint.read_bytes()) == (1, 2, before)


def test_a_study_opens_whole_and_trains_nothing(first_format):
    out = first_format / "study"
    before = trials(out)
    assert len(bootvit_analysis.load(out).completed()) == len(before) == 3
    assert bootvit.run_study(first_format / "study.yaml", BY_EPOCH, out=out).counts == {"completed": 3}
    assert trials(out)[before.columns].equals(before)


def test_a_later_format_is_refused(first_format):
    path = next(first_format.glob("run/runs/*/record.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(bootvit.InputError, match="Upgrade bootvit"):
        bootvit.train(first_format / "recipe.yaml", BY_EPOCH, out=first_format / "run")


@pytest.fixture
def image_run(tmp_path):
    """Trained on the centre squares of these images, over white and on a 16-bit scale."""
    awkward_photos(tmp_path / "photos")
    return shutil.copytree(STORED / "format_1_images", tmp_path / "stored")


def test_a_stored_run_keeps_its_predictions_and_its_score(image_run):
    expected = json.loads((image_run / "predictions.json").read_text())
    rows = bootvit.predict(image_run / "run", image_run.parent / "photos")
    assert [row.label for row in rows] == expected["labels"]
    assert [row.probability for row in rows] == pytest.approx(expected["probabilities"], abs=1e-5)
    result = bootvit.evaluate(image_run / "run")
    assert (result.split, result.scores["accuracy"]) == ("val", expected["val_accuracy"])


def test_a_stored_run_has_its_name_only_with_its_own_pixels(image_run):
    (name,) = (folder.name for folder in image_run.glob("run/runs/*"))

    def name_with(*keys):
        recipe = load_recipe(image_run / "recipe.yaml", [f"data.source={image_run.parent}/photos", *keys])
        return run_name(recipe, load_source(recipe.data).fingerprint)

    keys = ["data.fit=centre", "data.background=white", "data.bits=16"]
    assert name_with(*keys) == name
    assert len({name, *(name_with(*others) for others in itertools.combinations(keys, 2))}) == 4


def test_what_a_stored_run_saw_is_recognised_in_other_pixels(image_run):
    keys = {"data.source": image_run.parent / "photos", "model.init": image_run / "run", "data.val_fraction": 0.75}
    with pytest.raises(bootvit.InputError, match="trained on 12 of this run's val images"):
        bootvit.train(image_run / "recipe.yaml", keys, out=image_run / "next")
