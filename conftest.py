import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# One thread everywhere, as in a study's workers, so that results can be compared to the last bit.
os.environ["OMP_NUM_THREADS"] = "1"
# Ray would lower its workers' priority, which starves them on a busy machine.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# Downloaded weights stay in reach when the tests get a cache of their own.
os.environ.setdefault("HF_HOME", f"{os.environ.get('XDG_CACHE_HOME', Path.home() / '.cache')}/huggingface")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def one_core(monkeypatch):
    """For a study that needs no second worker, which would only import torch again."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "slow":
            item.add_marker(pytest.mark.slow)
