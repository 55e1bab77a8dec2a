"""Each test fails when Ray changes a private part that `cluster/internals.py` relies on.

tests/slow adds what needs a cluster: the autoscaler's answers, a killed Train controller, and the system calls.
"""

import ast
import inspect
import json
import re
from types import SimpleNamespace

import pytest
from ray._common.usage import usage_lib
from ray._private import services
from ray._raylet import AuthenticationTokenLoader
from ray.autoscaler._private.autoscaler import AutoscalerSummary
from ray.autoscaler._private.util import format_readonly_node_type
from ray.core.generated import autoscaler_pb2, gcs_pb2

from bootvit.study.cluster import internals
from helpers import ROOT

PRIVATE = re.compile(r"ray\b.*(\._|\.core\.|\.autoscaler|\.experimental|\.v2)")


def test_no_other_module_reaches_into_ray():
    users = set()
    for path in (ROOT / "bootvit").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            else:
                names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
            users |= {path.name for name in names if PRIVATE.match(name)}
    assert users == {"internals.py"}


def test_the_patch_keeps_a_loopback_address(monkeypatch):
    monkeypatch.setattr(internals.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "192.0.2.1")
    with internals.loopback_only():
        assert services.resolve_ip_for_localhost("127.0.0.1") == "127.0.0.1"
    assert services.resolve_ip_for_localhost("127.0.0.1") == "192.0.2.1"


def test_a_token_is_kept_until_it_is_forgotten(monkeypatch):
    def token(value):
        monkeypatch.setenv("RAY_AUTH_TOKEN", value)
        return AuthenticationTokenLoader.instance().get_raw_token(ignore_auth_mode=True)

    internals.forget_token()
    assert (token("first"), token("second")) == ("first", "first")
    internals.forget_token()
    assert token("second") == "second"
    internals.forget_token()


def test_a_file_stops_the_cloud_probes(tmp_path, monkeypatch):
    probes = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: probes.append(1))
    path = tmp_path / "ray_bootstrap_config.yaml"
    usage_lib.get_cluster_config_to_report(str(path))
    internals.stop_cloud_probes(tmp_path)
    usage_lib.get_cluster_config_to_report(str(path))
    assert probes == [1]


def test_the_autoscalers_report(monkeypatch):
    reply = autoscaler_pb2.GetClusterStatusReply(
        cluster_resource_state={
            "cluster_resource_state_version": 9,
            "pending_gang_resource_requests": [{"details": "a1:PACK|PENDING"}, {"details": "b2:PACK|PENDING"}],
        },
        autoscaling_state={
            "last_seen_cluster_resource_state_version": 7,
            "infeasible_gang_resource_requests": [{"details": "b2:PACK|PENDING"}],
            "pending_instance_requests": [{"count": 2}],
            "pending_instances": [{}],
            "failed_instance_requests": [{"reason": "no spot capacity"}],
        },
    )
    gcs = SimpleNamespace(get_cluster_status=lambda timeout_s: reply.SerializeToString())
    monkeypatch.setattr(internals, "internal_kv_get_gcs_client", lambda: gcs)
    expected = internals.AutoscalerReport(9, 7, {"a1", "b2"}, {"b2"}, 3, "no spot capacity")
    assert internals.autoscaler_report() == expected


@pytest.mark.parametrize(("node_type", "expected"), [("head", True), (format_readonly_node_type("ab12"), False)])
def test_the_old_autoscaler_is_told_from_a_fixed_cluster(monkeypatch, node_type, expected):
    assert "active_nodes" in inspect.signature(AutoscalerSummary).parameters
    status = json.dumps({"autoscaler_report": {"active_nodes": {node_type: 1}}})
    gcs = SimpleNamespace(internal_kv_get=lambda *_, timeout: status)
    monkeypatch.setattr(internals, "internal_kv_get_gcs_client", lambda: gcs)
    assert internals.has_old_autoscaler() is expected


def test_a_reservation_names_its_maker():
    from ray.train.v2._internal.execution.controller import TrainController

    assert TrainController.__name__ == internals.TRAIN_CONTROLLER
    fields = internals.PlacementGroupTableData.DESCRIPTOR.fields_by_name
    assert {"placement_group_id", "state", "creator_job_id", "creator_actor_id"} <= set(fields)
    actor = internals.state._gen_actor_info(gcs_pb2.ActorTableData(class_name="Maker", state="DEAD"))
    assert (actor["ActorClassName"], actor["State"]) == ("Maker", "DEAD")
