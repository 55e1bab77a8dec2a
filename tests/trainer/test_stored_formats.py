"""Results and checkpoints from every released format still open. `stored/` is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import bootvit
import bootvit_analysis
from helpers import trials

STORED = Path(__file__).parent.with_name("stored")


@pytest.fixture
def first_format(tmp_path):
    return shutil.copytree(STORED / "format_1", tmp_path / "stored")


def test_a_checkpoint_resumes(first_format):
    steps = []
    record = bootvit.train(
        first_format / "recipe.yaml", out=first_format / "run", progress=lambda r: steps.append(r.step)
    )
    expected = json.loads((first_format / "last_epoch.json").read_text())
    assert steps[0] == 8
    assert {key: record.history[-1][key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert len(trials(first_format / "run")) == 1


def test_a_study_opens_whole_and_trains_nothing(first_format):
    out = first_format / "study"
    before = trials(out)
    assert len(bootvit_analysis.load(out).completed()) == len(before) == 3
    assert bootvit.run_study(first_format / "study.yaml", out=out).counts == {"completed": 3}
    assert trials(out)[before.columns].equals(before)


def test_a_later_format_is_refused(first_format):
    path = next(first_format.glob("run/runs/*/record.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(bootvit.InputError, match="Upgrade bootvit"):
        bootvit.train(first_format / "recipe.yaml", out=first_format / "run")
