"""The two Parquet tables, kept up with the records."""

import threading
import time

import pytest

from bootvit import InputError
from bootvit.results import tables as tables_module
from bootvit.results.bucket import open_bucket
from bootvit.results.folder import Folder
from bootvit.results.record import Record
from bootvit.results.tables import Tables
from helpers import trials


def test_a_slow_refresh_does_not_overwrite_a_later_one(tmp_path, monkeypatch):
    out, writing, write = Folder.at(tmp_path), threading.Event(), Folder.write
    record = Record(trial_id="a", config={"train.seed": 0}, data_fingerprint="")
    record.save(out)
    tables = Tables(out)
    tables.follow("a")
    background = threading.Thread(target=tables.refresh)

    def slow_in_the_background(folder, name, content, **options):
        if threading.current_thread() is background:
            writing.set()
            time.sleep(0.2)
        write(folder, name, content, **options)

    monkeypatch.setattr(Folder, "write", slow_in_the_background)
    background.start()
    writing.wait()
    record.model_copy(update={"status": "completed"}).save(out)
    tables.refresh()
    background.join()
    assert trials(tmp_path)["status"].tolist() == ["completed"]


def test_a_slow_read_does_not_undo_a_result_that_came_meanwhile(tmp_path, monkeypatch):
    untested = Record(trial_id="a", config={"train.seed": 0}, data_fingerprint="", status="completed")
    tables = Tables(Folder.at(tmp_path))
    tables.follow("a")

    def overtaken(out, trial_id):
        tables.unfollow("a")
        tables.add(untested.model_copy(update={"scores": {"test_accuracy": 90.0}}))
        return untested

    monkeypatch.setattr(tables_module, "load_record", overtaken)
    tables.refresh()
    assert trials(tmp_path)["test_accuracy"].tolist() == [90]


@pytest.mark.parametrize("secret", ["hunter2", "hunter2/with/slashes"])
def test_an_address_with_a_secret_is_refused_and_not_repeated(secret, monkeypatch):
    monkeypatch.setattr("bootvit.results.bucket.fs", None)  # nothing may be opened
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        open_bucket(f"s3://key:{secret}@bucket/study")
    assert "hunter2" not in str(refusal.value)
