"""Plugins register for the life of a process, so these tests use the command line or a script."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch

import bootvit
from helpers import blocks, cli, outcome, records, trials

CLASSIFIER = """
import torch
from torch import nn
from bootvit.extend import ClassifierSettings, ImageSettings, MethodSettings, OneNetwork, register

class Linear(ClassifierSettings):
    bias: bool = True
    def build(self, image_size, classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, classes, self.bias))

class Shades(ImageSettings):
    count: int = 20
    def datasets(self):
        return [(torch.full((3, 4, 4), n % 2 / 2 + n / 1000 * 5), "ab"[n % 2]) for n in range(self.count)]

class HingeSettings(MethodSettings):
    margin: float = 1.0

class Hinge(OneNetwork, name="hinge"):
    Settings = HingeSettings
    def forward(self, batch, progress):
        logits = self.network(batch[0]).logits
        return {"hinge": nn.functional.multi_margin_loss(logits, batch[1], margin=self.settings.margin)}

register("linear", Linear)
register("shades", Shades, image_size=4)
"""


@pytest.fixture
def waves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "waves.py").write_text(blocks("docs/plugins.md", "python")[0])
    return path


def script(code):
    opening = "import bootvit, pytest\nbootvit.load_plugin('waves.py')\nfrom bootvit.extend import *\n"
    done = subprocess.run([sys.executable, "-c", opening + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_task_trains_and_its_score_is_the_plain_mean(waves, tmp_path):
    keys = ["task.name=regression", "optim.lr=0.03", "train.epochs=20", "train.batch_size=16", "data.noise=0"]
    cli("train", *keys, "--plugin", waves, "--out", "run")
    row = trials("run").iloc[0]
    assert row["val_error"] < 0.2 and row["config.model.hidden"] == 32 and "config.method.beta" not in row
    summary = json.loads((tmp_path / "run/report/summary.json").read_text())
    assert (summary["metric"], summary["direction"]) == ("val_error", "min")

    stored = safetensors.numpy.load_file(next(tmp_path.glob("run/runs/*/weights.safetensors")))
    x, chance = torch.randn(2, 500, 1, generator=torch.Generator().manual_seed(0)).numpy()
    hidden = np.tanh(x @ stored["network.0.weight"].T + stored["network.0.bias"])
    errors = hidden @ stored["network.2.weight"].T + stored["network.2.bias"] - np.sin(2 * x) - 0.3 * chance
    printed = cli("evaluate", "run", "data.noise=0.3", "--plugin", waves).stdout.split()
    assert float(printed[1]) == pytest.approx(np.abs(errors).mean(), abs=1e-3)
    assert "--plugin" in cli("evaluate", "run", code=2).stderr


def test_edited_code_is_a_new_run_and_a_comment_is_not(waves, tmp_path):
    counts = []
    for old, new in (("", ""), ("# the first one ranks runs", "# other words"), ("Tanh", "ReLU")):
        waves.write_text(waves.read_text().replace(old, new))
        script("bootvit.train({'model.name': 'mlp', 'train': {'steps': 1, 'report': False}}, out='run')")
        counts.append(len(records(tmp_path / "run")))
    assert counts == [1, 1, 2]


def test_a_classifier_a_method_and_images_from_a_package(waves, tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("from . import parts")
    (tmp_path / "lab/parts.py").write_text(CLASSIFIER)
    keys = ["data.source=shades", "data.count=40", "model.name=linear", "method.name=hinge", "method.margin=2"]
    cli("train", *keys, "optim.lr=0.1", "train.steps=20", "train.report=false", "--plugin", "lab", "--out", "run")
    assert trials("run").loc[0, ["val_accuracy", "parameters"]].tolist() == [100, 98] and "loss.hinge" in outcome("run")
    assert "On 4 images" in cli("evaluate", "run", "--plugin", "lab/").stdout


def test_stages_and_mistakes_in_a_plugin(waves):
    script("""
import torch
short = {'task.name': 'regression', 'optim.lr': 0.03, 'train': {'steps': 100, 'report': False}}
first = bootvit.train(short, out='first')
second = bootvit.train(short, {'model.init': 'first', 'optim.lr': 1e-9}, out='second')
assert second.scores == pytest.approx(first.scores) and second.train_flops == 2 * first.train_flops

class Taught(MethodSettings):
    teacher: str | None = None
class Copy(OneNetwork, name='copy', task='regression'):
    Settings = Taught
    def forward(self, batch, progress):
        return {'copy': (self.network(batch[0]) - self.teacher(batch[0])).square().mean()}
student = bootvit.train(short, {'method': {'name': 'copy', 'teacher': 'first'}, 'train.seed': 1}, out='student')
assert student.scores['val_error'] < 0.3 and student.parameters == first.parameters

class Listed(ModelSettings):
    sizes: list[int] = [1]
class Clashing(ModelSettings):
    depth: float = 0.5
register('listed', Listed, task='regression'), register('clashing', Clashing, task='regression')
refused = {
    'Make it one of': {'model.name': 'listed'},
    'another type elsewhere': {'model.name': 'clashing'},
    'greater than or equal to 1': {'model.hidden': 0},
    'serves the task classification': {'model.name': 'vit_s'},
    'cannot read digits': {'data.source': 'digits'},
    'no such setting': {'method.beta': 1},
    'would inflate': {'model.init': 'first', 'data.val_fraction': 0.5},
}
for message, keys in refused.items():
    with pytest.raises(bootvit.InputError, match=message):
        bootvit.train(short, keys, out='refused')
with pytest.raises(bootvit.InputError, match='exists already'):
    register('vit_s', Listed, task='regression')
with pytest.raises(bootvit.InputError, match='file of its own'):
    bootvit.run_study({'recipe': {'method.name': 'copy'}}, out='study')
""")


def test_no_file_of_settings_runs_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path), monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text("open('ran', 'w')")
    texts = ["plugins: [trap.py]", "recipe: {task.name: trap}", "recipe: {model.name: trap.Net}"]
    for text in [*texts, "recipe: {data.source: trap.py}", "recipe: !!python/module:trap ''"]:
        (tmp_path / "study.yaml").write_text(text)
        with pytest.raises(bootvit.InputError):
            bootvit.plan("study.yaml")
    assert not (tmp_path / "ran").exists()


def test_a_plugin_that_cannot_load_is_named(tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\nx.y")
    (tmp_path / "json.py").write_text("")
    cases = {"broken.py": "broken.py, line 2: AttributeError", "json.py": "another module's", "none.py": "is no .py"}
    for name, message in cases.items():
        with pytest.raises(bootvit.InputError, match=message):
            bootvit.load_plugin(tmp_path / name)
