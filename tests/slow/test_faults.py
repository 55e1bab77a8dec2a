"""Each test injects a real fault, then holds the study to the results of an unbroken one."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from helpers import (
    BOOTVIT,
    LONG,
    TINY,
    cli,
    descendants,
    in_namespace,
    kill_driver,
    records,
    started,
    study_file,
    trials,
    under_way,
    wait_for,
)


def finished(out):
    return {record["trial_id"]: record for record in records(out) if record["status"] == "completed"}


def test_the_driver_is_killed_again_and_again(tmp_path, long_study, assert_unbroken, one_core):
    out, kept = tmp_path / "out", {}
    for moment in ("start-up", "mid-run", "after a run"):
        with started([*BOOTVIT, "study", long_study, "--out", out]) as driver:
            if moment == "start-up":
                wait_for(lambda: descendants(driver.pid, "DashboardAgent"))
            else:
                wait_for(lambda moment=moment: under_way(out) if moment == "mid-run" else finished(out))
            kill_driver(driver)
        kept |= finished(out)
    for name in ("trials.parquet", "optuna.journal"):  # all but the records is disposable
        (out / name).write_bytes(b"PAR1")
    cli("study", long_study, "--out", out)
    assert_unbroken(out)
    assert kept.items() <= finished(out).items()


def test_a_worker_is_killed_and_rays_state_is_truncated(tmp_path, long_study, assert_unbroken):
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    temporary.mkdir()
    with started([*BOOTVIT, "study", long_study, "--out", out], env=os.environ | {"TMPDIR": str(temporary)}) as driver:
        wait_for(lambda: under_way(out))
        worker = wait_for(lambda: descendants(driver.pid, "ray::Trial.train"))[0]
        # A worker's folder lies inside the session folder of the Ray that this driver started.
        artifacts = next(path for path in Path(worker.cwd()).parents if path.name == "artifacts")
        state = [path for root in (artifacts, temporary) for path in root.rglob("*") if path.is_file()]
        assert state
        for path in state:
            os.truncate(path, path.stat().st_size // 2)
        worker.kill()
        assert driver.wait(300) == 0
    assert_unbroken(out)


def test_ctrl_c_a_second_driver_and_status(tmp_path, long_study, assert_unbroken, one_core):
    out = tmp_path / "out"
    with started(
        [*BOOTVIT, "study", long_study, "--out", out], stderr=subprocess.PIPE, start_new_session=True
    ) as driver:
        wait_for(lambda: under_way(out))
        driver.send_signal(signal.SIGSTOP)  # keeps it from finishing while the others start
        assert "another driver" in cli("study", long_study, "--out", out, code=2).stderr
        assert "A driver is at work" in cli("status", out).stdout
        driver.send_signal(signal.SIGCONT)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        message = driver.communicate(timeout=60)[1].decode()
    assert driver.returncode == 130
    assert "same command to resume" in message and "Traceback" not in message
    assert "No driver is at work" in cli("status", out).stdout
    cli("study", long_study, "--out", out)
    assert_unbroken(out)


def test_a_full_disk(tmp_path, long_study, assert_unbroken):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = f"mount -t tmpfs -o size=50m none {disk} && touch {tmp_path}/mounted"
    with started([*in_namespace("mount", script), "sleep", "900"]) as keeper:
        wait_for((tmp_path / "mounted").exists)
        enter = [
            "nsenter",
            f"--target={keeper.pid}",
            "--mount",
            *(["--user", "--preserve-credentials"] * bool(os.geteuid())),
        ]
        seen = Path(f"/proc/{keeper.pid}/root{disk}")
        with started([*enter, *BOOTVIT, "study", long_study, "--out", disk / "out"], stderr=subprocess.PIPE) as driver:
            wait_for(lambda: under_way(seen / "out"))
            with (seen / "ballast").open("wb", buffering=0) as ballast:
                while driver.poll() is None:  # takes whatever is freed, too
                    with pytest.raises(OSError, match="No space"):
                        while True:
                            ballast.write(bytes(4096))
                    time.sleep(0.01)
            message = driver.stderr.read().decode()
        assert driver.returncode == 1
        assert "No space left" in message and "Traceback" not in message
        (seen / "ballast").unlink()
        cli("study", long_study, "--out", disk / "out", prefix=enter)
        assert_unbroken(seen / "out")


def test_a_time_budget_pauses_the_study(tmp_path, one_core):
    path = study_file(tmp_path, recipe=LONG | {"train.steps": 10**6, "train.checkpoint_seconds": 1000}, seeds=5)
    assert "run the same command" in " ".join(
        cli("study", path, "hours=0.01", "--out", tmp_path / "out").stdout.split()
    )
    paused = records(tmp_path / "out")
    assert 0 < len(paused) < 5
    assert all(record["status"] == "running" and record["checkpoint_step"] == record["step"] > 0 for record in paused)


# A position table of 16 million tokens by 2**22 channels is larger than the address space.
TOO_LARGE = {"data.image_size": 4096, "model.patch": 1, "model.width": 2**22}


def test_out_of_memory_fails_the_run_and_the_study_goes_on(tmp_path, one_core):
    path = study_file(tmp_path, seeds=2, arms={"huge": TOO_LARGE, "small": {}})
    assert "2 failed" in cli("study", path, "--out", tmp_path / "out").stdout
    runs = trials(tmp_path / "out").set_index("arm")
    assert runs.loc["small", "status"].tolist() == ["completed"] * 2
    assert runs.loc["huge", "error"].str.contains("allocate").all()


@pytest.mark.parametrize(("seeds", "workers"), [(50, 1), (1, 2)])
def test_runs_that_all_fail_stop_the_study(tmp_path, seeds, workers):
    path = study_file(tmp_path, recipe=TINY | TOO_LARGE | {"train.workers": workers}, seeds=seeds)
    assert "allocate" in cli("study", path, "--out", tmp_path / "out", code=1).stderr
    assert len(trials(tmp_path / "out")) < 50


def test_each_process_of_a_spread_run_is_killed(tmp_path):
    path, out = study_file(tmp_path, recipe=LONG | {"train.workers": 2}), tmp_path / "out"
    with started([*BOOTVIT, "study", path, "--out", out]) as driver:
        wait_for(lambda: under_way(out))
        first = descendants(driver.pid, "ray::RayTrainWorker")
        first[-1].kill()
        wait_for(lambda: set(descendants(driver.pid, "ray::RayTrainWorker")) - set(first))
        (checkpoint,) = out.glob("runs/*/checkpoint.safetensors")
        saved = checkpoint.stat().st_mtime_ns
        wait_for(lambda: checkpoint.stat().st_mtime_ns > saved)  # the new workers train
        descendants(driver.pid, "ray::TrainController")[-1].kill()
        assert driver.wait(300) == 0
    assert trials(out)[["status", "step"]].to_numpy().tolist() == [["completed", 200]]
