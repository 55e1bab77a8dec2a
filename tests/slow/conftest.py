import pandas as pd
import pytest

import bootvit
from bootvit.study.designs.fixed import planned_runs
from bootvit.study.spec.study import load_study
from helpers import LONG, outcome, study_file, trials


@pytest.fixture(scope="session")
def long_study(tmp_path_factory):
    """Four runs that last long enough to be hit, and checkpoint often."""
    return study_file(tmp_path_factory.mktemp("long"), recipe=LONG, seeds=2, space={"method.beta": [1, 10]})


@pytest.fixture(scope="session")
def assert_unbroken(long_study, tmp_path_factory):
    """Compares an output of `long_study` with the same runs, trained one by one without Ray or faults."""
    reference = tmp_path_factory.mktemp("reference")
    for run in planned_runs(load_study(long_study)):
        bootvit.train(run.recipe.flat(), out=reference)

    def check(out):
        assert trials(out)["status"].tolist() == ["completed"] * 4
        pd.testing.assert_frame_equal(outcome(out), outcome(reference), check_exact=True)

    return check
