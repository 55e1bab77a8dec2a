"""An output on a real S3-compatible server, behind a proxy that injects faults."""

import os
import random
import signal
import subprocess
import sys
import time
import uuid

import boto3
import psutil
import pytest
from pyarrow import fs

import bootvit
from bootvit.results import bucket as buckets
from bootvit.results import lease
from bootvit.results.folder import Folder
from bootvit.results.lock import hold
from helpers import BOOTVIT, LONG, cli, free_port, kill_driver, started, wait_for
from proxy import faulty_proxy


@pytest.fixture(scope="module")
def server():
    port = free_port()
    names = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in names.items():
            patch.setenv(f"AWS_{name}", value)
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
        with started(command, stderr=subprocess.DEVNULL) as moto:
            wait_for(lambda: psutil.Process(moto.pid).net_connections())
            boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="results")
            yield port


def address(port, name):
    return f"s3://results/{name}?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def proxy(server):
    with faulty_proxy(server) as running:
        yield running


@pytest.fixture
def bucket(proxy, name):
    return address(proxy.server_port, name)


@pytest.fixture
def direct(server, name):
    """The same folder, past the proxy."""
    return Folder.at(address(server, name))


def once(method, action):
    """A fault that acts on the first such request, before it goes on."""
    pending = [action]

    def fault(asked, path):
        if asked == method and pending:
            pending.pop()()

    return fault


@pytest.mark.parametrize("later", [b"a longer record", b"short", b"", b"same length"])
def test_a_read_during_a_rewrite_is_whole(proxy, bucket, direct, later):
    direct.write("record.json", b"older bytes")
    proxy.fault = once("GET", lambda: direct.write("record.json", later))
    folder = Folder(bucket)
    assert folder.read("record.json") == later


def test_ctrl_c_during_a_write_commits_the_whole_file(request, proxy, bucket, direct):
    # A shell's background jobs start with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)

    folder, proxy.fault = Folder.at(bucket), once("PUT", interrupt)
    with pytest.raises(KeyboardInterrupt):
        folder.write("study.json", b"{}")
    assert direct.read("study.json") == b"{}"


def test_requests_are_as_the_manual_counts_them(proxy, bucket):
    folder = Folder.at(bucket)
    proxy.requests.clear()
    folder.write("record.json", b"{}")
    folder.read("record.json")
    assert [method for method, _ in proxy.requests] == ["PUT", "HEAD", "GET", "HEAD"]


def test_ten_minutes_of_outage_are_waited_out_and_an_hour_is_not(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def request(outage):
        if clock.now < outage:
            raise OSError("AWS Error SLOW_DOWN during PutObject operation")
        return "done"

    monkeypatch.setattr(buckets, "time", clock := Clock())
    assert buckets.patiently(lambda: request(600)) == "done"
    with pytest.raises(OSError, match="SLOW_DOWN"):
        buckets.patiently(lambda: request(3600))


def test_a_run_rides_out_an_outage_and_a_lossy_link(tmp_path, proxy, bucket):
    chance, outages = random.Random(0), {}

    def fault(method, path):
        # Each outlasts pyarrow's own retries: one from the first checkpoint, and one from the final weights.
        if method == "PUT" and path.endswith(".safetensors"):
            outages.setdefault(path, time.monotonic() + 9)
        if time.monotonic() < max(outages.values(), default=0):
            return "throttle"
        time.sleep(0.02 * chance.random())
        return "drop" if chance.random() < 0.1 else None

    proxy.fault, recipe = fault, LONG | {"train.steps": 20, "train.checkpoint_seconds": 0}
    record = bootvit.train(recipe, out=bucket)
    assert len(outages) == 2
    assert record.scores == bootvit.train(recipe, out=tmp_path).scores
    assert bootvit.status(bucket).counts == {"completed": 1}


STALLING = """
import sys
from bootvit.results.folder import Folder
from bootvit.results import lease, lock
lease.LEASE_SECONDS, lease.RENEW_SECONDS = 4.0, 0.3
with lock.hold(out := Folder.at(sys.argv[1])):
    print("held", flush=True)
    input()
    out.write("study.json", b"stalled")
"""


@pytest.mark.parametrize("taken_over", [True, False])
def test_a_stalled_driver_goes_on_only_if_it_has_no_successor(monkeypatch, bucket, direct, taken_over):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 4.0)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with started([sys.executable, "-c", STALLING, bucket], text=True, **pipes) as first:
        assert first.stdout.readline() == "held\n"
        first.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # for a renewal that is on its way

        def wake():
            first.send_signal(signal.SIGCONT)
            return first.communicate("\n")[1]

        if taken_over:
            with hold(direct):
                direct.write("study.json", b"successor")
                assert "Another driver took over" in wake()
                assert f":{os.getpid()}:".encode() in direct.read(lease.DRIVER_FILE)
        else:
            time.sleep(lease.LEASE_SECONDS)
            assert wake() == ""
    assert direct.read("study.json") == (b"successor" if taken_over else b"stalled")
    assert direct.read(lease.DRIVER_FILE) is None


def test_a_killed_study_on_a_lossy_bucket_waits_out_the_lease(
    tmp_path, proxy, bucket, direct, long_study, assert_unbroken, one_core
):
    chance = random.Random(0)
    proxy.fault = lambda method, path: chance.choices(["drop", "throttle", None], [1, 1, 38])[0]
    with started([*BOOTVIT, "study", long_study, "--out", bucket]) as driver:
        wait_for(lambda: (direct / "runs").names())
        with pytest.raises(bootvit.InputError, match="another driver"), hold(direct):
            pass
        kill_driver(driver)
    assert f"Report: {direct}/report/report.html" in cli("study", long_study, "--out", bucket).stdout
    status = bootvit.status(bucket)
    assert (status.ended, status.active) == (4, False)
    system, path = direct.locate()
    for name in ("trials.parquet", "epochs.parquet", "report/summary.json"):
        fs.copy_files(f"{path}/{name}", str(tmp_path / name.rpartition("/")[2]), source_filesystem=system)
    assert_unbroken(tmp_path)


def test_a_missing_bucket_and_a_missing_server_are_named_at_once(bucket):
    with pytest.raises(bootvit.InputError, match=r"s3://absent/\w+ cannot be written"):
        bootvit.train(LONG, out=bucket.replace("results", "absent"))
    with pytest.raises(bootvit.InputError, match="s3://results/study cannot be reached"):
        bootvit.status(address(free_port(), "study"))
