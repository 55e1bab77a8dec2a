"""The two Parquet tables, kept up with the records."""

import threading
import time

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
