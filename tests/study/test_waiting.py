"""What a study does while nodes or files are late. tests/slow has the same on real clusters."""

from types import SimpleNamespace

import pytest

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import Record
from bootvit.study.cluster import autoscaler, capacity, nodes, worker
from bootvit.study.cluster.channel import Unfit
from bootvit.study.cluster.internals import AutoscalerReport
from bootvit.study.cluster.job import Placement


class Clock:
    def __init__(self):
        self.now, self.alarms = 0.0, {}

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.alarms.pop(self.now, lambda: None)()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (autoscaler, capacity, nodes):
        monkeypatch.setattr(module, "time", clock)
    return clock


def report(version=0, seen=0, infeasible=False, coming=0, failure=None):
    return AutoscalerReport(version, seen, {"ours"}, {"ours"} if infeasible else set(), coming, failure)


def test_a_teachers_files_may_show_a_minute_late(tmp_path, clock):
    out = Folder.at(tmp_path)
    record, run = Record(trial_id="teacher", config={}, data_fingerprint=""), out / "runs" / "teacher"
    record.save(out)
    clock.alarms[30] = lambda: run.write("weights.safetensors", b"")
    clock.alarms[60] = lambda: record.model_copy(update={"status": "completed"}).save(out)
    worker._await_run(run, nodes.NFS_SECONDS)
    assert clock.now == 60
    assert not nodes.appears(out, lambda: False, 5) and clock.now == 65
    assert not nodes.appears(Folder("s3://bucket"), lambda: False, 5) and clock.now == 65


@pytest.mark.parametrize(
    ("reports", "answer"),
    [
        ([report(1, 0), report(2, 0), report(4, 3)], True),
        # Silence about a request that it has not seen yet is no yes.
        ([report(5, 4), report(6, 4), report(8, 7, True), report(9, 7, True), report(11, 10, True)], False),
        ([report(1, 0), report(3, 2, True), report(5, 4)], True),
        ([report(1, 0), report(3, 2, True, coming=1), report(5, 4, True, failure="no spot"), report(7, 6)], True),
    ],
)
def test_the_autoscalers_answer_is_fresh_and_settled(monkeypatch, clock, reports, answer):
    request, removed, left = SimpleNamespace(id=SimpleNamespace(hex=lambda: "ours"), wait=clock.sleep), [], [*reports]
    monkeypatch.setattr(autoscaler, "placement_group", lambda bundles: request)
    monkeypatch.setattr(autoscaler, "remove_placement_group", removed.append)
    monkeypatch.setattr(autoscaler, "autoscaler_report", lambda: left.pop(0))
    assert autoscaler.can_provide([{"GPU": 1}], deadline=100) is answer
    assert not left and removed == [request]
    monkeypatch.setattr(autoscaler, "autoscaler_report", report)
    with pytest.raises(InputError, match="does not answer"):
        autoscaler.can_provide([{"GPU": 1}], deadline=1000)


def test_the_queue_is_shown_whole_briefly_and_again_when_it_grows(monkeypatch, clock):
    standing, shown, demand = [], {}, autoscaler.Demand([{"GPU": 1}])
    monkeypatch.setattr(autoscaler, "placement_group", standing.append)
    monkeypatch.setattr(autoscaler, "remove_placement_group", lambda _: standing.pop())
    monkeypatch.setattr(autoscaler, "autoscaler_report", lambda: report(version=clock.now, seen=clock.now - 1))
    for second in range(500):
        demand.update(10 if second < 100 else 200)
        shown |= {second: len(standing)} if standing else {}
        clock.sleep(1)
    assert shown == {0: 10, 1: 10, 100: 200, 101: 200, 401: 200, 402: 200}


@pytest.fixture
def empty_cluster(monkeypatch, clock):
    def after(seconds, workers=0, **outlook):
        clock.sleep(seconds)
        monkeypatch.setattr(capacity, "workers_now", lambda placement: workers)
        monkeypatch.setattr(capacity, "autoscaler_report", lambda: report(**outlook))
        room.update()
        return room.problem

    room = capacity.Capacity(None, Placement(1, 1, 1), autoscales=True)
    return room, after


def test_launches_that_keep_failing_end_the_study_with_the_clouds_reason(empty_cluster):
    _, after = empty_cluster
    assert after(10, failure="no such image") is None and after(3000, coming=1) is None
    assert "no such image" in after(600)


def test_a_study_that_has_had_nodes_waits_out_a_shortage(empty_cluster):
    _, after = empty_cluster
    assert after(10, workers=1) is None and after(10_000, failure="no spot capacity") is None


def test_an_unfit_node_ends_the_study_only_if_no_other_is_coming(empty_cluster):
    room, after = empty_cluster
    after(1, workers=1)
    room.retire("first", Unfit("a", "GPU 0 is dead."))
    assert after(5, workers=1) is None and after(300, workers=1, coming=1) is None
    assert after(5, workers=2) is None and room.runs == 1
    room.retire("second", Unfit("b", "it cannot see the output."))
    assert "Node a: GPU 0 is dead.\nNode b: it cannot see the output." in after(30, workers=2)
