"""An output on a real S3-compatible server."""

import sys

import boto3
import psutil
import pytest
from pyarrow import fs

import bootvit
from bootvit.results.folder import Folder
from bootvit.results.lock import hold
from helpers import BOOTVIT, cli, free_port, kill_driver, started, wait_for


@pytest.fixture
def bucket(monkeypatch):
    port = free_port()
    names = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in names.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with started([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]) as server:
        wait_for(lambda: psutil.Process(server.pid).net_connections())
        boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="results")
        yield f"s3://results/study?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"


def test_a_killed_study_on_a_bucket_waits_out_the_lease(tmp_path, bucket, long_study, assert_unbroken):
    with started([*BOOTVIT, "study", long_study, "--out", bucket]) as driver:
        wait_for(lambda: (Folder.at(bucket) / "runs").names())
        with pytest.raises(bootvit.InputError, match="another driver"), hold(Folder.at(bucket)):
            pass
        kill_driver(driver)
    assert "Report: s3://results/study/report/report.html" in cli("study", long_study, "--out", bucket).stdout
    status = bootvit.status(bucket)
    assert (status.ended, status.active) == (4, False)
    system, path = Folder.at(bucket).locate()
    for name in ("trials.parquet", "epochs.parquet", "report/summary.json"):
        fs.copy_files(f"{path}/{name}", str(tmp_path / name.rpartition("/")[2]), source_filesystem=system)
    assert_unbroken(tmp_path)


def test_a_missing_bucket_is_named(bucket):
    assert (
        "s3://absent/study cannot be written"
        in cli("train", "--out", bucket.replace("results", "absent"), code=2).stderr
    )
