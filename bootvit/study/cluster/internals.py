"""Every use of Ray's private parts, each with its reason.

tests/study/test_ray_internals.py fails when Ray changes one of them, or when another module takes one up.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ray
from ray._private import ray_constants
from ray._private.state import state
from ray._raylet import AuthenticationTokenLoader
from ray.autoscaler._private.util import format_readonly_node_type
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.placement_group import PlacementGroup

TRAIN_CONTROLLER = "TrainController"
RPC_SECONDS = 60


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER once, on import. Without it, Ray replaces a loopback address."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def forget_token() -> None:
    """Ray keeps the first token that it reads, but a private Ray's must neither be nor outlive the user's."""
    AuthenticationTokenLoader.instance().reset_cache()


def stop_cloud_probes(home: Path) -> None:
    """Ray probes the clouds' metadata addresses unless it finds this file in its home folder. No option stops it."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")


def has_autoscaler() -> bool:
    """Whether the second autoscaler, the one that reports what it can and cannot start, runs. No public call says."""
    return is_autoscaler_v2(fetch_from_server=True)


def has_old_autoscaler() -> bool:
    """The first autoscaler also watches a fixed cluster, where it makes up the nodes' types."""
    status = internal_kv_get_gcs_client().internal_kv_get(
        ray_constants.DEBUG_AUTOSCALING_STATUS.encode(), None, timeout=RPC_SECONDS
    )
    types = json.loads(status or "{}").get("autoscaler_report", {}).get("active_nodes", {})
    return any(not name.startswith(format_readonly_node_type("")) for name in types)


@dataclass(frozen=True)
class AutoscalerReport:
    version: int  # of the cluster's state, which counts up
    seen: int  # the version that the autoscaler last acted on
    pending: set[str]  # ids of the placement groups that wait at `version`
    infeasible: set[str]  # ids of those for which it could start no node at `seen`
    coming: int  # nodes on their way
    failure: str | None  # why the cloud has just refused a node


def autoscaler_report() -> AutoscalerReport:
    """What `ray status` reads. Its parser drops the infeasible requests, and Ray never stores the node types."""
    reply = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status(timeout_s=RPC_SECONDS))
    cluster, plans = reply.cluster_resource_state, reply.autoscaling_state
    return AutoscalerReport(
        version=cluster.cluster_resource_state_version,
        seen=plans.last_seen_cluster_resource_state_version,
        pending={gang.details.partition(":")[0] for gang in cluster.pending_gang_resource_requests},
        infeasible={gang.details.partition(":")[0] for gang in plans.infeasible_gang_resource_requests},
        coming=len(plans.pending_instances) + sum(request.count for request in plans.pending_instance_requests),
        failure=next((request.reason for request in plans.failed_instance_requests), None),
    )


def abandoned_reservations() -> list[PlacementGroup]:
    """This job's placement groups whose Ray Train controller has died.

    Train frees them only where the dashboard runs, and the public table does not say who made a group.
    """
    job, abandoned = ray.get_runtime_context().get_job_id(), []
    for row in state._connect_and_get_accessor().get_placement_group_table():
        group = PlacementGroupTableData.FromString(row)
        if group.state != group.REMOVED and group.creator_job_id.hex() == job:
            creator = state.actor_table(group.creator_actor_id.hex())
            if creator.get("ActorClassName") == TRAIN_CONTROLLER and creator["State"] == "DEAD":
                abandoned.append(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))
    return abandoned
