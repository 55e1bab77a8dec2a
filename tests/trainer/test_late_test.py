"""A run that was completed with `train.tests=0`, and is then asked for with a test score."""

import pandas as pd
import pytest

import bootvit
from helpers import TINY, outcome, shades, trials


@pytest.mark.parametrize(
    "settings", [{"method.name": "joint", "optim.ema": 0.5}, {"method.name": "guided", "method.guide_width": 2}]
)
def test_it_ends_as_if_it_had_been_tested_and_trains_no_step(tmp_path, settings):
    shades(tmp_path / "data", test=30)
    recipe = TINY | settings | {"data.source": tmp_path / "data", "data.image_size": 8, "data.fraction": 1}
    direct = bootvit.train(recipe, out=tmp_path / "direct")
    untested = bootvit.train(recipe, ["train.tests=0"], out=(out := tmp_path / "late"))
    assert not any("test" in name for name in untested.scores)
    weights = {path: path.stat().st_mtime_ns for path in out.rglob("weights.safetensors")}

    steps = []
    late = bootvit.train(recipe, out=out, progress=steps.append)
    assert not steps and weights == {path: path.stat().st_mtime_ns for path in weights}
    assert late.scores == direct.scores and late.config == direct.config
    assert {"agent_test_accuracy", "guide_test_accuracy"} & late.scores.keys()
    pd.testing.assert_frame_equal(outcome(out), outcome(tmp_path / "direct"), check_like=True)
    assert trials(out)["test_accuracy"].item() == direct.scores["test_accuracy"]
    assert bootvit.train(recipe, ["train.tests=0"], out=out).scores == direct.scores
