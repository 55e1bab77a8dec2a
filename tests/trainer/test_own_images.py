"""The third job from end to end: train on a folder, then predict, evaluate, export and read the report."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision.datasets import ImageFolder

import bootvit
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit.run.api import announce
from bootvit.tasks import Classification
from bootvit.tasks.inspection import attention_distance
from bootvit.training.loading import load_run
from bootvit.training.weights import build_method
from bootvit_analysis.figures.samples import samples_figure
from helpers import TINY, awkward_photos, cli, load, noise, photos, scene, trials, weights, words, write_images

OWN = TINY | {"train.preset": "paper", "data.image_size": 16, "data.fraction": 1, "model.patch": 4}
CLASSES = ["<b>é&", "=1+1", "c, d"]


def three_classes(folder, first, count):
    """Unbalanced, of mixed sizes, and hard enough for mistakes."""
    labels = {n: min(n % 5, 2) for n in range(first, first + count)}
    files = {f"{CLASSES[c]}/{n}.png": noise(n, (18 + n % 7, 25), light=(c + n % 3) / 4) for n, c in labels.items()}
    return write_images(folder, files)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    three_classes(folder / "photos/train", 0, 80), three_classes(folder / "photos/test", 100, 30)
    recipe = OWN | {"data.source": "photos", "train.steps": 40, "optim.lr": 1e-2, "train.tensorboard": True}
    cli("train", *words(recipe | {"train.report": True}), "--out", "run", cwd=folder)
    return folder


def test_predict_evaluate_and_the_run_agree_with_scikit_learn(home):
    rows = bootvit.predict(home / "run", home / "photos/test")
    true, taken = [row.path.split("/")[-2] for row in rows], [row.label for row in rows]
    result, run = bootvit.evaluate(home / "run"), trials(home / "run").iloc[0]
    assert 0 < result.scores["accuracy"] == run["test_accuracy"] == pytest.approx(100 * np.mean(np.equal(true, taken)))
    assert result.scores["balanced_accuracy"] == run["test_balanced_accuracy"]
    assert result.scores["balanced_accuracy"] == pytest.approx(100 * balanced_accuracy_score(true, taken))
    assert [c.recall for c in result.classes] == pytest.approx(100 * recall_score(true, taken, average=None))
    precisions = 100 * precision_score(true, taken, average=None, zero_division=0)
    assert [c.precision or 0 for c in result.classes] == pytest.approx(precisions)
    assert bootvit.evaluate(home / "run", home / "photos/test").scores["accuracy"] == result.scores["accuracy"]


def test_the_commands(home):
    rows = list(csv.reader(io.StringIO(cli("predict", "run", "photos/test", cwd=home).stdout)))
    assert rows[0] == ["path", "label", "probability"] and len(rows) == 31
    assert {row[1] for row in rows[1:]} <= {"<b>é&", "'=1+1", "c, d"}
    assert "On 30 images (test)" in cli("evaluate", "run", cwd=home).stdout


def test_evaluate_leaves_out_what_was_trained_on(home, tmp_path):
    result = bootvit.evaluate(home / "run", home / "photos/train")
    assert result.scores["accuracy"] == trials(home / "run")["val_accuracy"][0] and "71 of 80" in result.notes[0]
    one_class = bootvit.evaluate(home / "run", write_images(tmp_path / "one", {"c, d/a.png": noise(0)}))
    assert [score.label for score in one_class.classes] == ["c, d"]
    with pytest.raises(bootvit.InputError, match="class cow is unknown"):
        bootvit.evaluate(home / "run", write_images(tmp_path / "other", {"cow/a.png": noise(0)}))


def test_bad_requests_are_named(home, tmp_path):
    write_images(tmp_path, {"a.png": b"", "b.png": noise(0), "c.jpg": b"text"})
    with pytest.raises(bootvit.InputError, match=r"(?s)a\.png.*c\.jpg.*absent\.png"):
        bootvit.predict(home / "run", [tmp_path, tmp_path / "absent.png"])
    with pytest.raises(bootvit.InputError, match="holds no run"):
        bootvit.predict(tmp_path, tmp_path / "b.png")
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(bootvit.InputError, match="not bootvit's"):
        bootvit.export(home / "run", out=tmp_path)
    write_images(tmp_path, {"config.json": b'{"bootvit": {"stored_side": 16}}', "preprocess.py": b"# mine"})
    with pytest.raises(bootvit.InputError, match=r"preprocess\.py that is not bootvit's"):
        bootvit.export(home / "run", out=tmp_path)
    with pytest.raises(bootvit.InputError, match="inside the image folder"):
        bootvit.train(OWN, {"data.source": home / "photos"}, out=home / "photos/run")
    for seed in (0, 1):
        bootvit.train(TINY, {"train.seed": seed}, out=tmp_path / "two")
    with pytest.raises(bootvit.InputError, match=r"(?s)2 completed runs.*train\.seed=\d.*train\.seed=\d"):
        bootvit.evaluate(tmp_path / "two")


WITHOUT_BOOTVIT = """
import json, sys
sys.modules["bootvit"] = sys.modules["pi_heif"] = None
import timm, torch
from vit.preprocess import prepare
model = timm.create_model("local-dir:vit", pretrained=True).eval()
best = [model(torch.from_numpy(prepare(path))[None])[0].softmax(0).max(0) for path in sys.argv[1:]]
print(json.dumps([(model.pretrained_cfg["label_names"][at], chance.item()) for chance, at in best]))
"""


def test_an_export_predicts_as_bootvit_does_without_it(tmp_path):
    data = write_images(awkward_photos(tmp_path / "photos"), {"dark/large.jpg": noise(0, (14, 14))})
    recipe = OWN | {"data.source": data, "data.image_size": 20, "method.name": "scratch", "optim.lr": 1e-2}
    bootvit.train(recipe, out=tmp_path / "run")
    bootvit.export(tmp_path / "run", out=tmp_path / "vit")
    rows = bootvit.predict(tmp_path / "run", write_images(data, {"dark/large.jpg": scene(0, 200)}))
    command = [sys.executable, "-c", WITHOUT_BOOTVIT, *(row.path for row in rows)]
    labels, chances = zip(*json.loads(subprocess.check_output(command, cwd=tmp_path)), strict=True)
    assert list(labels) == [row.label for row in rows] and len(set(labels)) == 2
    assert chances == pytest.approx([row.probability for row in rows], abs=1e-5)


def test_timms_own_transform_keeps_the_whole_image_too(home, tmp_path):
    bootvit.export(home / "run", out=tmp_path)
    model = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    rows = bootvit.predict(home / "run", home / "photos/test")
    chances = model(torch.stack([transform(Image.open(row.path)) for row in rows])).softmax(1).amax(1)
    assert chances.tolist() == pytest.approx([row.probability for row in rows], abs=1e-3)


def test_data_that_has_moved_gives_the_runs_own_score(tmp_path):
    recipe = OWN | {"data.source": three_classes(tmp_path / "old/photos", 0, 60), "data.fraction": 0.5}
    expected = ("val", 6, bootvit.train(recipe, out=tmp_path / "old/run").scores["val_accuracy"])
    run = (tmp_path / "old").rename(tmp_path / "new") / "run"
    together = bootvit.evaluate(run)
    (tmp_path / "new/photos").rename(tmp_path / "elsewhere")
    for result in (together, bootvit.evaluate(run, tmp_path / "elsewhere")):
        assert (result.split, result.examples, result.scores["accuracy"]) == expected
    with pytest.raises(bootvit.InputError, match=r"no longer at .*old/photos\. Give its new place"):
        bootvit.evaluate(run)


def test_other_data_may_have_other_columns(tmp_path):
    names = [f"{['dark', 'light'][n % 2]}/{n}.png" for n in range(8)]
    lines = "".join(f"{name},{name.partition('/')[0]},1\n" for name in names)
    for table, header in {"a": "path,shade,take", "b": "path,label,take", "c": "path,tone,take"}.items():
        (photos(tmp_path / "p", 8) / f"{table}.csv").write_text(f"{header}\n{lines}")
    run = bootvit.train(OWN, {"data.source": tmp_path / "p/a.csv", "data.label_column": "shade"}, out=tmp_path / "run")
    for table, keys in (("b", []), ("c", ["data.label_column=tone"])):
        result = bootvit.evaluate(tmp_path / "run", tmp_path / f"p/{table}.csv", keys)
        assert result.scores["accuracy"] == run.scores["val_accuracy"]


def test_the_classes_and_the_splits_are_announced(tmp_path, caplog):
    recipe = load_recipe(OWN, {"data.source": photos(tmp_path, 21)})
    with caplog.at_level("INFO", "bootvit"):
        announce(Classification(recipe, load_source(recipe.data), torch.device("cpu")))
    assert "dark (10), light (9)" in caplog.text and "19 train, 2 val" in caplog.text


def test_the_report_is_given_training_images_as_the_network_sees_them(home):
    run, source = Inspection.load(Folder.at(next(home.glob("run/runs/*")))), load(home / "photos")
    stored = {source.pixels[at].tobytes(): source.labels[at] for at in source.splits["train"]}
    assert [stored[pixels.tobytes()] for pixels in run.training_pixels] == [0] * 10 + [1] * 10 + [2] * 10
    assert [title.get_text() for title in samples_figure(run).axes[0].texts] == CLASSES


@pytest.mark.parametrize(
    "settings",
    [
        "method.name=shared",
        "model.name=vit_b model.positions=false model.pool=mean",
        "model.name=deit_ti_distilled",
        "model.name=timm/test_vit data.image_size=32",
    ],
)
def test_an_export_gives_the_same_logits(tmp_path, settings):
    record = bootvit.train(TINY, settings.split(), out=tmp_path / "run")
    bootvit.export(tmp_path / "run", out=tmp_path / "vit")
    theirs, size = timm.create_model(f"local-dir:{tmp_path}/vit", pretrained=True), record.config["data.image_size"]
    images = torch.randn(3, 3, size, size)
    torch.testing.assert_close(theirs.eval()(images), load_run(tmp_path / "run").network(images).logits)


def test_the_report(home):
    report = home / "run/report"
    page, figures = (report / "report.html").read_text(), {path.stem for path in report.glob("figures/*.png")}
    assert figures >= {"samples", "training", "confusion", "mistakes", "attention", "attention_distance"}
    assert "&lt;b&gt;é&amp;" in page and "<b>é" not in page
    classes, run = pd.read_csv(report / "tables/classes.csv"), trials(home / "run").iloc[0]
    assert classes["recall"].mean() == pytest.approx(run["val_balanced_accuracy"], abs=1e-3)
    assert len(pd.read_csv(report / "tables/mistakes.csv")) == round(9 * (1 - run["val_accuracy"] / 100))


def test_attention_distance_has_its_closed_forms():
    weights = torch.stack([torch.eye(4), torch.ones(4, 4), torch.eye(4).flip(0)])[None]
    assert attention_distance(weights).tolist() == pytest.approx([0, (2 + 2**0.5) / 4, 2**0.5])


def test_tensorboard_reads_every_epoch(home):
    events, epochs = EventAccumulator(str(next(home.glob("run/runs/*/tensorboard")))), "run/epochs.parquet"
    logged = [event.value for event in events.Reload().Scalars("loss/vit_labels")]
    assert logged == pytest.approx(pd.read_parquet(home / epochs)["loss.vit_labels"].tolist())


def test_streaming_trains_the_same_weights(tmp_path):
    recipe = OWN | {"data.source": photos(tmp_path / "photos"), "train.batch_size": 8}
    held, streamed = (bootvit.train(recipe, {"data.memory_gib": gib}, out=tmp_path / str(gib)) for gib in (1, 0))
    assert (held.trial_id, held.scores) == (streamed.trial_id, streamed.scores)
    assert weights(tmp_path / "1")[-20_000:] == weights(tmp_path / "0")[-20_000:]


@pytest.mark.parametrize(("images", "batch"), [(4, 64), (7, 2), (5, 1)])
def test_tiny_sets_and_batches_of_one_train(tmp_path, images, batch):
    recipe = OWN | {"data.source": photos(tmp_path / "p", images), "train.batch_size": batch, "model.patch": 16}
    assert bootvit.train(recipe, "data.augment=deit", out=tmp_path / "run").status == "completed"


def test_ones_own_dataset_and_timm_model(tmp_path):
    torch.manual_seed(0)
    data = {"train": ImageFolder(photos(tmp_path / "a", 60)), "test": ImageFolder(photos(tmp_path / "b", 10, 100))}
    shape = {"embed_dim": 16, "depth": 2, "num_heads": 2, "reg_tokens": 2, "qk_norm": True}
    vit = timm.models.VisionTransformer(16, 4, num_classes=2, **shape)
    before = vit.head.weight.clone()
    record = bootvit.train({"train.steps": 40, "optim.lr": 1e-2}, data=data, model=vit, out=tmp_path / "run")
    assert record.scores["test_accuracy"] == 100 and record.task["classes"] == ["dark", "light"]
    assert not torch.equal(vit.head.weight, before)
    assert vit(torch.ones(1, 3, 16, 16)).argmax() == 1 != vit(-torch.ones(1, 3, 16, 16)).argmax()
    assert bootvit.evaluate(tmp_path / "run", data["test"], model=vit).scores["accuracy"] == 100
    with pytest.raises(bootvit.InputError, match="num_classes=2"):
        bootvit.train(data=data, model=timm.models.VisionTransformer(16, 4, **shape), out=tmp_path / "run")


def test_the_drop_in_loss_is_the_trainers():
    method = build_method(load_recipe(TINY | {"model.dropout": 0, "method.beta": 3}), {"classes": range(4)})
    config = method.vit.timm_config()
    vit = timm.create_model(config["architecture"], num_classes=4, **config["model_args"])
    vit.load_state_dict(method.vit.state_dict())
    both = bootvit.Bootstrap(vit, beta=3, agent_dropout=0)
    both.agent.load_state_dict(method.agent.state_dict())
    batch = torch.randn(6, 3, 8, 8), torch.arange(6) % 4
    torch.testing.assert_close(both(*batch, 0.25), method(batch, 0.25))


def test_a_moved_run_still_predicts(home, tmp_path):
    own = shutil.copytree(next(home.glob("run/runs/*")), tmp_path / "kept")
    assert bootvit.predict(own, home / "photos/test") == bootvit.predict(home / "run", home / "photos/test")
