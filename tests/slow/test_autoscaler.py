"""Ray's real autoscaler on cluster.yaml's node types, scaled down. Its nodes are processes, and its GPUs only declared.

The cluster has namespaces of its own, so the manual's ports are free and every node ends with the test.
"""

import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE

from helpers import (
    ROOT,
    blocks,
    cli,
    descendants,
    in_namespace,
    records,
    require,
    started,
    study_file,
    trials,
    under_way,
    wait_for,
)

MOST_NODES = 3


def scaled_down(gate):
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    head, worker = (config["available_node_types"][name] | {"node_config": {}} for name in ("head", "gpu_spot"))
    worker["resources"] |= {"CPU": 1, "object_store_memory": 10**8}
    provider = {
        "type": "external",
        "module": "gated_provider.GatedProvider",
        "gate": str(gate),
        "head_node_id": FAKE_HEAD_NODE_ID,
        **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
        "launch_multiple": True,
    }
    return {
        **config,
        **{key: [] for key in [*config, "initialization_commands"] if key.endswith("_commands")},
        "provider": provider,
        "file_mounts": {},
        "cluster_synced_files": [],
        "max_workers": MOST_NODES,
        "idle_timeout_minutes": 0.1,
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {FAKE_HEAD_NODE_TYPE: head, "gpu_spot": worker | {"max_workers": MOST_NODES}},
    }


class Cluster:
    def __init__(self, keeper, gate):
        self.pid, self.gate = psutil.Process(keeper.pid).children()[0].pid, gate
        self.head = set(descendants(self.pid, "--raylet_socket_name"))
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--pid", "--mount", "--wd", *as_user]

    def run(self, *command):
        done = subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def workers(self):
        return set(descendants(self.pid, "--raylet_socket_name")) - self.head

    def study(self, *arguments, code=0):
        return cli("study", *arguments, "--address", "auto", code=code, prefix=self.enter).stderr


@pytest.fixture
def cluster(monkeypatch):
    require("ip", "nsenter")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "cluster.yaml").write_text(yaml.safe_dump(scaled_down(home / "gate")))
        shared = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        for name, value in shared.items():
            monkeypatch.setenv(name, value)
        on_head = {
            "PYTHONPATH": str(Path(__file__).parent),
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
            "RAY_health_check_period_ms": "1000",
        }
        head = (
            "ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --object-store-memory=100000000 "
            f"--dashboard-host=127.0.0.1 --autoscaling-config={home}/cluster.yaml && touch {home}/up && sleep 1800"
        )
        own_processes = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command = [*in_namespace("net", "ip link set lo up"), *own_processes, "sh", "-c", f"{head}; true"]
        with started(command, env=os.environ | on_head, cwd=home) as keeper:
            wait_for(lambda: (home / "up").exists() or keeper.poll() is not None, 300)
            assert keeper.poll() is None, "the head did not start"
            yield Cluster(keeper, home / "gate")


def submit(cluster, study, out):
    """The manual's own command, on another study."""
    block = next(block for block in blocks("docs/clusters.md", "sh") if "ray job submit" in block)
    line = block.replace("\\\n", "").splitlines()[0].replace("s3://BUCKET/sensitivity", shlex.quote(str(out)))
    said = cluster.run("sh", "-c", line.replace("study sensitivity", f"study {shlex.quote(str(study))} gpus=1"))
    return re.search(r"raysubmit_\w+", said)[0]


def test_studies_on_a_cluster_that_starts_empty(tmp_path, cluster, long_study, assert_unbroken):
    """One test, since the cluster is dear to start."""
    out = tmp_path / "job"
    job = submit(cluster, long_study, out)  # the client has ended by now

    def log():
        return "".join(path.read_text() for path in cluster.gate.parent.glob(f"ray/session_2*/logs/*{job}.log"))

    # All three nodes are asked for before the first has come.
    wait_for(lambda: f"Waiting for a worker with cpus=1 and gpus=1. Nodes starting: {MOST_NODES}." in log(), 300)
    assert not cluster.workers() and not records(out)
    cluster.gate.touch()

    wait_for(lambda: under_way(out), 300)
    training = wait_for(lambda: descendants(cluster.pid, "ray::Trial.train"))[0]
    training.parent().kill()  # its node's raylet
    assert "succeeded" in cluster.run("ray", "job", "logs", "--follow", "--address", "http://127.0.0.1:8265", job)
    assert_unbroken(out)
    wait_for(lambda: not cluster.workers(), 300)

    path = study_file(tmp_path)
    refused = cluster.study(path, f"train.workers={MOST_NODES + 1}", "gpus=1", "--out", tmp_path / "many", code=2)
    assert "its autoscaler cannot start enough" in refused and not cluster.workers()

    cluster.study(path, "train.workers=2", "gpus=1", "--out", tmp_path / "two")
    assert trials(tmp_path / "two")[["status", "world_size"]].to_numpy().tolist() == [["completed", 2]]
    wait_for(lambda: not cluster.workers(), 300)

    # Left to choose, a study waits for GPU nodes. Theirs do not compute, and their cores are no substitute.
    stopped = cluster.study(path, "train.device=auto", "--out", tmp_path / "auto", code=2)
    assert "GPU 0 was booked. The GPU cannot be used." in stopped and not records(tmp_path / "auto")
    wait_for(lambda: not cluster.workers(), 300)
