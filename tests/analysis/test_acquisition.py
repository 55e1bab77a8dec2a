"""The choice of the next settings, against what the theory of optimal design gives."""

import numpy as np
import pandas as pd

from bootvit_analysis import load
from bootvit_analysis.acquisition import next_settings


def results_of(settings, scores, space):
    results = load(settings.add_prefix("config.").assign(seed=0, val_accuracy=scores))
    results.space = space
    return results


def test_slopes_are_measured_at_the_ends_and_not_beside_runs_under_way():
    random = np.random.default_rng(0)
    settings = pd.DataFrame(random.random((16, 2)), columns=["a", "b"])
    space = {key: {"low": 0, "high": 1} for key in settings}
    results = results_of(settings, 70 + 10 * settings["a"] + random.normal(0, 1, 16), space)
    chosen = pd.DataFrame(next_settings(results, "default", [], 8))
    assert (chosen["a"] - 0.5).abs().mean() > 1 / 3  # even draws give 1/4

    crowd = [{"a": a, "b": b} for a in (0.0, 0.1, 0.2, 0.3) for b in np.linspace(0, 1, 10)]
    assert all(setting["a"] > 0.5 for setting in next_settings(results, "default", crowd, 3))


def test_no_setting_is_asked_for_twice():
    settings = pd.DataFrame({"a": [1, 1, 2], "b": ["x", "y", "x"]})
    space = {"a": {"choices": [1, 2, 3], "ordered": True}, "b": {"choices": ["x", "y"]}}
    chosen = next_settings(results_of(settings, [70, 71, 72], space), "default", [{"a": 3, "b": "x"}], 8)
    assert sorted((setting["a"], setting["b"]) for setting in chosen) == [(2, "y"), (3, "y")]
