"""A real Ray cluster of several nodes on this machine."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from helpers import (
    BOOTVIT,
    LONG,
    TINY,
    blocks,
    cli,
    descendants,
    free_port,
    in_namespace,
    shades,
    started,
    study_file,
    trials,
    under_way,
    wait_for,
)

RAY = str(Path(sys.executable).with_name("ray"))
NODE = Path(__file__).with_name("node.py")
SICK_GPUS = Path(__file__).with_name("sick_gpus.py")


class Cluster:
    def __init__(self, stack, home):
        self.stack, self.home, self.address = stack, home, f"127.0.0.1:{free_port()}"

    @contextmanager
    def _node(self, command):
        log = self.home / f"{secrets.token_hex(4)}.log"
        with log.open("w") as file, started(command, stdout=file, stderr=file, start_new_session=True) as node:
            try:
                wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll())
                assert node.poll() is None, log.read_text()
                yield node
            finally:
                self.kill(node)

    def add_head(self):
        options = [
            f"--port={self.address.partition(':')[2]}",
            "--num-cpus=0",
            "--num-gpus=0",
            "--include-dashboard=false",
        ]
        self.stack.enter_context(
            self._node([RAY, "start", "--head", "--block", "--object-store-memory=100000000", *options])
        )

    def add_worker(self, prefix=(), cpus=1, gpus=0):
        return self.stack.enter_context(self._node([*prefix, sys.executable, NODE, self.address, cpus, gpus]))

    def kill(self, node):
        if node.poll() is None:
            for process in descendants(node.pid):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            node.kill()


@pytest.fixture
def cluster(monkeypatch):
    """A head that trains nothing, as in cluster.yaml."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        private = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        quick = {
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_initial_delay_ms": "1000",
            "PYTHONUNBUFFERED": "1",
        }
        own = {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        for name, value in (private | quick | own).items():
            monkeypatch.setenv(name, value)
        cluster = Cluster(stack, home)
        cluster.add_head()
        yield cluster


def test_the_only_node_dies_and_two_others_join(tmp_path, cluster, long_study, assert_unbroken):
    first, out = cluster.add_worker(), tmp_path / "out"
    with started([*BOOTVIT, "study", long_study, "--address", cluster.address, "--out", out]) as driver:
        wait_for(lambda: under_way(out))
        cluster.kill(first)
        spares = [cluster.add_worker(), cluster.add_worker()]
        wait_for(lambda: all(descendants(node.pid, "ray::Trial") for node in spares))
        assert driver.wait(300) == 0
    assert_unbroken(out)


def test_nodes_that_cannot_see_the_data_or_the_output_are_named_early_or_late(tmp_path, cluster):
    data, out, log = shades(tmp_path / "data"), tmp_path / "out", tmp_path / "log"
    out.mkdir()
    without_data, without_output = (in_namespace("mount", f"mount -t tmpfs none {hidden}") for hidden in (data, out))
    impatient = "from bootvit.study.cluster import nodes; nodes.NFS_SECONDS = 1; import bootvit.cli.app as a; a.main()"
    path = study_file(tmp_path, recipe=LONG | {"train.steps": 10**6, "data.source": str(data), "data.fraction": 1})
    command = [sys.executable, "-c", impatient, "study", path, "--address", cluster.address, "--out", out]

    unfit = [cluster.add_worker(without_data), cluster.add_worker(without_output)]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert refused.returncode == 2 and not (out / "runs").exists()
    assert "cannot see the output" in refused.stderr and "has no class folders" in refused.stderr

    fit = cluster.add_worker()
    for node in unfit:
        cluster.kill(node)
    with log.open("w") as file, started(command, stderr=file) as driver:
        wait_for(lambda: under_way(out))
        cluster.kill(fit)
        wait_for(lambda: "Waiting for a worker with cpus=1" in log.read_text())
        cluster.add_worker(without_output)
        assert driver.wait(300) == 2
    assert "No fit worker is left" in log.read_text() and "cannot see the output" in log.read_text()
    assert trials(out)["status"].tolist() == ["running"]  # the node's fault is not held against the run


ON_SICK_GPUS = TINY | {"method.name": "on_sick_gpus", "train.device": "auto"}
DEAD_GPU = "GPU 0 was booked. The GPU cannot be used"


def test_sick_gpus_are_retired_and_their_runs_go_elsewhere(tmp_path, cluster):
    """The GPUs are only declared, and a plugin plays their faults."""
    cluster.add_worker(cpus=3, gpus=3)
    path, out, log = study_file(tmp_path, recipe=ON_SICK_GPUS, seeds=2), tmp_path / "out", tmp_path / "log"
    command = [*BOOTVIT, "study", path, "--plugin", SICK_GPUS, "--address", cluster.address, "--out", out]
    with log.open("w") as file, started(command, stderr=file) as driver:
        wait_for(lambda: log.read_text().count("Its run goes elsewhere") == 2 or driver.poll() is not None, 600)
        (cluster.home / "go").touch()
        assert driver.wait(300) == 0, log.read_text()
    assert trials(out)["status"].tolist() == ["completed"] * 2
    assert DEAD_GPU in log.read_text()
    assert "GPU 1 broke down 2 times in a row: CUDA error: uncorrectable ECC error" in log.read_text()


def test_a_run_on_two_workers_leaves_a_sick_gpu(tmp_path, cluster):
    cluster.add_worker(cpus=4, gpus=4)
    (cluster.home / "go").touch()
    path, out = study_file(tmp_path, recipe=ON_SICK_GPUS | {"train.workers": 2}), tmp_path / "out"
    assert DEAD_GPU in cli("study", path, "--plugin", SICK_GPUS, "--address", cluster.address, "--out", out).stderr
    assert trials(out)[["status", "world_size"]].to_numpy().tolist() == [["completed", 2]]


def test_two_nodes_train_the_manuals_plugin_as_one_without_seeing_its_file(tmp_path, cluster):
    (home := tmp_path / "home").mkdir()
    for name, language in (("waves.py", "python"), ("waves.yaml", "yaml")):
        (home / name).write_text(blocks("docs/plugins.md", language)[0])
    hidden = in_namespace("mount", f"mount -t tmpfs none {home}")
    cluster.add_worker(hidden), cluster.add_worker(hidden)
    command = ["study", home / "waves.yaml", "--plugin", home / "waves.py", "--address", cluster.address, "--out"]
    cli(*command, tmp_path / "one")
    summary = json.loads((tmp_path / "one/report/summary.json").read_text())
    assert (summary["metric"], summary["runs"]) == ("val_error", {"completed": 8})
    assert set(summary["sensitivity"]) == {"model.hidden", "data.noise"}
    assert summary["best"]["setting"] == {"model.hidden": 32, "data.noise": 0.05}

    for greedy in ("train.workers=3", "gpus=0.5"):
        assert "can hold at most" in cli(*command, tmp_path / "greedy", greedy, code=2).stderr
    cli(*command, tmp_path / "two", "train.workers=2", "seeds=1", "model.hidden=32", "data.noise=0.05")
    both = trials(tmp_path / "two").merge(trials(tmp_path / "one"), on="trial_id").iloc[0]
    assert both["world_size_x"] == 2 and both["val_error_x"] == pytest.approx(both["val_error_y"], rel=0.01)

    (home / "lacking.py").write_text("")
    (home / "waves.py").write_text(f"import lacking\n{(home / 'waves.py').read_text()}")
    refused = cli(*command, tmp_path / "three", code=2, env=os.environ | {"PYTHONPATH": str(home)})
    assert refused.stderr.count("No module named 'lacking'") == 2


def test_small_runs_share_a_gpu(tmp_path, cluster):
    """The GPU is only declared, so this tests the booking and the runs train on the CPU."""
    node = cluster.add_worker(cpus=4, gpus=1)
    path, most = study_file(tmp_path, seeds=6, gpus=0.5), 0
    with started([*BOOTVIT, "study", path, "--address", cluster.address, "--out", tmp_path / "out"]) as driver:

        def done():
            nonlocal most
            most = max(most, len(descendants(node.pid, "ray::Trial.train")))
            return driver.poll() is not None

        wait_for(done)
    assert (driver.returncode, most) == (0, 2)


def test_an_address_where_nothing_listens(tmp_path):
    arguments = [study_file(tmp_path), "--address", f"127.0.0.1:{free_port()}", "--out", tmp_path / "out"]
    assert "no Ray cluster" in cli("study", *arguments, code=2).stderr
